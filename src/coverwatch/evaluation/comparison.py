"""The policies that ``coverwatch compare`` runs one stream under."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from coverwatch.evaluation.response import Assessed
from coverwatch.evaluation.summary import FORMAT, NOTICE, summarise
from coverwatch.streaming.policy import Policy

MEANINGS = {
    "frozen": "keeps the thresholds that the model came with",
    "paper": "is the CMA paper as written, with one threshold for all classes",
    "default": "recalibrates on the site's own labels",
}


def policies(**settings: Any) -> dict[str, Policy]:
    """Each has those of a user's settings that it can take."""
    fixed = settings | {"calibrate_by": None}
    return {
        "frozen": Policy.of(**fixed, frozen=True),
        "paper": Policy.of(**fixed | {"score": None, "calibrator": None}, preset="paper"),
        "default": Policy.of(**settings),
    }


def summarise_all(runs: Sequence[Assessed]) -> dict[str, Any]:
    synthetic = runs[0].run.timeline.cohort.synthetic
    summaries = {each.name: summarise(each.run) for each in runs}
    return {"format": FORMAT, "notice": NOTICE, "synthetic": synthetic, "policies": summaries}
