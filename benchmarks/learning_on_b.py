"""The shipped model on hospital B, frozen and learning, each prediction made before its label is seen.

COVERWATCH_DATA=... python -m benchmarks.learning_on_b
"""

import os
import time
from datetime import timedelta
from pathlib import Path

import polars as pl
from sklearn.metrics import roc_auc_score

from coverwatch.datasets.read import read_cohort
from coverwatch.evaluation.replay import replay
from coverwatch.model.folder import Model
from coverwatch.simulation.schedule import Schedule
from coverwatch.simulation.timeline import Timeline
from coverwatch.streaming.policy import Policy

POLICIES = {
    "default": Policy(),
    "without refresh": Policy(refresh="off"),
    "frozen": Policy(frozen=True),
    "paper preset": Policy(preset="paper"),
}


def after_swaps(rows):
    """Coverage in the three days after each promotion, before many labels can have corrected it."""
    swapped = rows.filter(pl.col("model_version") != rows["model_version"][0])
    since = pl.col("time") - pl.col("time").min().over("model_version")
    for (label,), own in swapped.filter(since < timedelta(days=3)).group_by("label"):
        stays = own["stay_id"].n_unique()
        print(f"  After a promotion, {label}: {own['covered'].mean():.1%}, {stays:,} stays")


def main():
    model = Model.load()
    cohort = read_cohort(
        Path(os.environ["COVERWATCH_DATA"], "physionet2019/training_setB.tar.xz"), model.task
    )
    later = cohort.stays["stay_id"][len(cohort) // 2 :].implode()
    print(f"Model {model.version}, {len(cohort):,} stays, {len(cohort.hours):,} hours")
    print(
        "| Policy | no_sepsis | sepsis | Set size | Empty | Second half: AUROC | Set size | Models | CPU s |"
    )
    for name, policy in POLICIES.items():
        began = time.process_time()
        run = replay(Timeline(cohort, model.variables, Schedule()), model, policy)
        rows, seconds = run.predictions, time.process_time() - began
        assert len(rows) == len(cohort.hours)
        half = rows.filter(pl.col("stay_id").is_in(later))
        cells = [
            *(f"{rows.filter(label=each)['covered'].mean():.2%}" for each in model.task.classes),
            f"{rows['set_size'].mean():.2f}",
            f"{(rows['set_size'] == 0).mean():.0%}",
            f"{roc_auc_score(half['label'] == 'sepsis', half['p_sepsis']):.3f}",
            f"{half['set_size'].mean():.2f}",
            str(rows["model_version"].n_unique()),
            f"{seconds:.0f}",
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        if name == "default":
            after_swaps(rows)
            print(*(f"  {alert.time:%m-%d} {alert.message}" for alert in run.alerts), sep="\n")


if __name__ == "__main__":
    main()
