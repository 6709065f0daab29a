"""A run's figures, as ``summary.json`` holds them."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any, get_args

import polars as pl

from coverwatch.conformal.metrics import Figures, Metrics, Worst
from coverwatch.evaluation.periods import FEW_CLASSES, Periods
from coverwatch.evaluation.replay import Run
from coverwatch.evaluation.response import alerts_before_shift, responses
from coverwatch.schema.messages import AlertKind

FORMAT = 1
SUBGROUP_STAYS = 10
NOTICE = "Coverwatch is research software, not a medical device."


def auroc(rows: pl.DataFrame, class_name: str) -> float | None:
    """How well the class's probability ranks its hours above the others (Mann and Whitney's U)."""
    judged = rows.select("label", f"p_{class_name}").drop_nulls("label")
    own = judged["label"] == class_name
    positive, negative = int(own.sum()), int((~own).sum())
    if not (positive and negative):
        return None
    ranks = judged[f"p_{class_name}"].rank().filter(own)
    return (float(ranks.sum()) - positive * (positive + 1) / 2) / (positive * negative)


def worst_subgroups(metrics: Metrics) -> list[Worst]:
    """With each class apart, if they are few. Of many cells some tiny one is always low, so those go last."""
    apart = len(metrics.classes) <= FEW_CLASSES
    cells = [
        Worst(**figures.model_dump(include=set(Figures.model_fields)), subgroup=name, class_name=class_name)
        for name, subgroup in metrics.subgroups.items()
        if subgroup.hours < metrics.overall.hours
        for class_name, figures in (subgroup.classes.items() if apart else [(None, subgroup)])
    ]
    return sorted(
        cells, key=lambda cell: (cell.stays < SUBGROUP_STAYS, (cell.coverage_interval or (0, 1))[1])
    )


def summarise(run: Run) -> dict[str, Any]:
    rows, timeline, cohort, model = run.predictions, run.timeline, run.timeline.cohort, run.model
    metrics = run.metrics.model_dump(mode="json")
    for name, figures in metrics["classes"].items():
        figures["auroc"] = auroc(rows, name)
    fired = [alert.kind for alert in run.alerts if alert.status == "firing"]
    return {
        "format": FORMAT,
        "notice": NOTICE,
        "synthetic": cohort.synthetic,
        "data": {
            "name": cohort.name,
            "stays": len(cohort),
            "stays_left_out": timeline.left_out,
            "unlabelled_stays": cohort.stays["label"].null_count(),
            "impossible_values": dict(cohort.dropped.most_common()),
            "impossible_injected_values": dict(timeline.impossible.most_common()),
            "unknown_columns": list(cohort.unknown),
            "missing_variables": run.missing_variables,
            "rejected_events": dict(run.rejected),
            "notes": list(cohort.notes),
        },
        "model": {
            "task": model.task.name,
            "version": model.version,
            "synthetic": model.synthetic,
            "calibration_hours": len(model.calibration.classes),
        },
        "policy": run.policy.model_dump(),
        "schedule": asdict(timeline.schedule),
        "target": run.target,
        **metrics,
        "worst_subgroup": next((cell.model_dump() for cell in worst_subgroups(run.metrics)), None),
        "poor_fit_share": rows["poor_fit"].mean(),
        "incidents": len(fired),
        "incidents_by_kind": {kind: fired.count(kind) for kind in get_args(AlertKind)},
        "scenario": [episode.as_json() for episode in timeline.episodes],
        "alerts_before_shift": alerts_before_shift(run),
        "shifts": [each.model_dump(mode="json") for each in responses(Periods(run))]
        if timeline.episodes
        else [],
        "sites_on_shared_calibration": run.sites_on_shared_calibration,
        "sites": {name: status.model_dump(mode="json") for name, status in run.sites.items()},
    }
