"""A run's figures, as ``summary.json`` holds them."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import polars as pl

from coverwatch.conformal.coverage import Coverage
from coverwatch.evaluation.replay import Run

FORMAT = 1
NOTICE = "Coverwatch is research software, not a medical device."


def coverage_of(rows: pl.DataFrame) -> dict[str, Any]:
    """Coverage over those of these predictions that have a label."""
    coverage = Coverage()
    judged = rows.filter(pl.col("label").is_not_null())
    for _, hours, misses in judged.group_by("stay_id").agg(pl.len(), (~pl.col("covered")).sum()).iter_rows():
        coverage.add(hours, misses)
    return {
        "stays": coverage.stays,
        "hours": coverage.hours,
        "coverage": coverage.rate,
        "coverage_interval": coverage.interval,
        "mean_set_size": judged["set_size"].mean(),
    }


def auroc(rows: pl.DataFrame, class_name: str) -> float | None:
    """How well the class's probability ranks its hours above the others (Mann and Whitney's U)."""
    judged = rows.filter(pl.col("label").is_not_null())
    ranks = judged[f"p_{class_name}"].rank().filter(judged["label"] == class_name)
    positive, negative = len(ranks), len(judged) - len(ranks)
    if not (positive and negative):
        return None
    return (float(ranks.sum()) - positive * (positive + 1) / 2) / (positive * negative)


def summarise(run: Run) -> dict[str, Any]:
    rows, cohort, model = run.predictions, run.timeline.cohort, run.model
    return {
        "format": FORMAT,
        "notice": NOTICE,
        "synthetic": cohort.synthetic,
        "data": {
            "name": cohort.name,
            "stays": len(cohort),
            "unlabelled_stays": cohort.stays["label"].null_count(),
            "impossible_values": dict(cohort.dropped.most_common()),
            "unknown_columns": list(cohort.unknown),
            "missing_variables": [name for name in model.variables if name not in cohort.variables],
            "rejected_events": dict(run.rejected),
        },
        "model": {"task": model.task.name, "version": model.version, "synthetic": model.synthetic},
        "policy": run.policy.model_dump(),
        "schedule": asdict(run.timeline.schedule),
        "target": 1 - run.policy.alpha,
        "predictions": len(rows),
        "mean_set_size": rows["set_size"].mean(),
        "empty_share": (rows["set_size"] == 0).mean(),
        "singleton_share": (rows["set_size"] == 1).mean(),
        "poor_fit_share": rows["poor_fit"].mean(),
        "overall": coverage_of(rows),
        "classes": {
            name: {**coverage_of(rows.filter(pl.col("label") == name)), "auroc": auroc(rows, name)}
            for name in model.task.classes
        },
        "sites": {name: status.model_dump(mode="json") for name, status in run.sites.items()},
        "incidents": sum(alert.status == "firing" for alert in run.alerts),
    }
