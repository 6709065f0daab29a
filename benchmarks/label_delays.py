"""Coverage over a long stream of hospital B's scores, calibrated on A's, as labels come late or never.

COVERWATCH_DATA=... python -m benchmarks.label_delays [--stays 100000]
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import polars as pl

from benchmarks.sepsis_scores import calibrated_on_a, scores
from coverwatch.evaluation.replay import replay
from coverwatch.schema.times import DAY, HOUR
from coverwatch.simulation.schedule import Schedule
from coverwatch.simulation.timeline import Timeline
from coverwatch.streaming.policy import Policy

SCHEDULES = {
    "1 hour": Schedule(label_delay=HOUR),
    "3 days": Schedule(label_delay=3 * DAY),
    "30 days": Schedule(label_delay=30 * DAY),
    "weekly batches": Schedule(label_batch=7 * DAY),
    "30% missing": Schedule(label_loss=0.3),
}


def weekly_error(rows, until):
    """The RMS distance from 90%, in points, over the whole weeks in which stays were being admitted."""
    week = (pl.col("time") - rows["time"].min()).dt.total_days() // 7
    last = rows.filter(pl.col("time").dt.epoch("s") <= until).select(week.max()).item()
    weeks = rows.filter(week < last).group_by(week).agg(pl.col("covered").mean())
    return 100 * ((weeks["covered"] - 0.9) ** 2).mean() ** 0.5


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--stays", type=int, default=100_000)
    parser.add_argument("--hospital", default="b")
    options = parser.parse_args()
    model, cohort = calibrated_on_a(), scores(options.hospital)
    cohort = cohort.take(np.random.default_rng(0).integers(len(cohort), size=options.stays))
    cohort = replace(cohort, stays=cohort.stays.with_columns(stay_id=pl.int_range(pl.len()).cast(str)))
    print("| Labels | no_sepsis | Weekly error | sepsis | Weekly error | Set size | Late CPU / early |")
    for name, schedule in SCHEDULES.items():
        timeline, marks = Timeline(cohort, model.variables, schedule), []
        run = replay(timeline, model, Policy(), lambda _, marks=marks: marks.append(time.process_time()))
        cells = []
        for class_name in model.task.classes:
            rows = run.predictions.filter(pl.col("label") == class_name)
            cells += [f"{rows['covered'].mean():.1%}", f"{weekly_error(rows, timeline.admitted[-1]):.1f}"]
        tenths = np.diff(marks[: options.stays // 10 : options.stays // 100 - 1])
        size, growth = run.predictions["set_size"].mean(), tenths[-1] / tenths[1]
        print(f"| {name} | {' | '.join(cells)} | {size:.2f} | {growth:.2f} |", flush=True)


if __name__ == "__main__":
    main()
