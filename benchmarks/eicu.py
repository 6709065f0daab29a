"""The eICU demo as its three experiments use it, and the figures that they share."""

import os
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from coverwatch.datasets.cohort import Cohort
from coverwatch.datasets.read import read_cohort
from coverwatch.evaluation.replay import Run
from coverwatch.schema.tasks import Task

DATA = Path(os.environ["COVERWATCH_DATA"])

ADMISSIONS_PER_HOUR = 1
"""At the usual 10, most of so small a cohort would have left before the first labels came."""


def eicu_demo(task: Task | str, site_by: str | None = None) -> Cohort:
    """YAIB's hourly values, with labels and hospitals from the raw tables."""
    return read_cohort(DATA / "yaib-demo/los/eicu_demo", task, eicu=DATA / "eicu-demo", site_by=site_by)


def auroc_within(run: Run) -> str:
    """Of the last class, with a 95% interval from a bootstrap over stays."""
    rows, name = run.predictions.drop_nulls("label"), run.model.task.classes[-1]
    area = partial(roc_auc_score, (rows["label"] == name).to_numpy(), rows[f"p_{name}"].to_numpy())
    stays, rng = rows["stay_id"].rank("dense").to_numpy() - 1, np.random.default_rng(0)
    whole, draws = (
        area(),
        [area(sample_weight=rng.exponential(size=stays.max() + 1)[stays]) for _ in range(200)],
    )
    return "{:.3f} ({:.3f} to {:.3f})".format(whole, *np.quantile(draws, [0.025, 0.975]))


def fired(run: Run) -> str:
    alerts = [alert for alert in run.alerts if alert.status == "firing"]
    return ", ".join(f"`{alert.kind}` {alert.class_name or ''}".strip() for alert in alerts) or "none"
