"""A SCORES table to a model that the engine can serve."""

from __future__ import annotations

import numpy as np

from coverwatch.conformal.draws import draws_for_outputs
from coverwatch.conformal.examples import Examples
from coverwatch.conformal.pools import Pooling
from coverwatch.conformal.scores import Score, ScoreName
from coverwatch.conformal.tuning import Criterion, score_from, tuned
from coverwatch.datasets.scores import Scores
from coverwatch.errors import CoverwatchError
from coverwatch.model.external import OutputsModel
from coverwatch.schema.arrays import Ints
from coverwatch.schema.tasks import UNJUDGED


def labelled_rows(scores: Scores) -> Ints:
    if not len(rows := np.flatnonzero(scores.classes != UNJUDGED)):
        raise CoverwatchError(f"{scores.name}: no row has a known class in a column called label")
    return rows


def calibrate_on(
    scores: Scores,
    *,
    score: ScoreName | Score | None = None,
    temperature: float | str | None = None,
    tune: Criterion | None = None,
    alpha: float = 0.1,
    seed: int = 0,
) -> OutputsModel:
    """``alpha`` matters to tuning alone: the model keeps its examples, so it can be served at any level."""
    chosen, task = score_from(score, temperature, tune), scores.task
    rows = labelled_rows(scores)
    scores.cohort()  # Refuses labels that the engine could not be given.
    rng = np.random.default_rng(seed)
    if temperature == "fit" or tune:
        outputs = scores.outputs[rows]
        # All the stays of one patient go to the same side of the split.
        patients = scores.rows["patient_id"].rank("dense").to_numpy().astype(np.int64)[rows]
        examples = Examples(scores.kind, outputs, scores.classes[rows], patients, draws_for_outputs(outputs))
        pooling = Pooling(task.classes, "dgcp" if task.taxonomy else "class", alpha, task.taxonomy)
        chosen, left = tuned(chosen, examples, pooling, rng, temperature == "fit", tune)
        rows = rows[left]
    kept = Examples(scores.kind, scores.outputs[rows], scores.classes[rows], scores.stays[rows], None)
    return OutputsModel.calibrated(task, kept, chosen, rng)
