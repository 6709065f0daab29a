"""The onset of sepsis by Sepsis-3 (Singer et al. 2016), with YAIB's rule for a database without cultures.

Infection is suspected from the start of the first course of antibiotics that covers 72 hours, or the time
to death in the unit, with no gap above 24 hours. SOFA sums each organ's worst points of the past 24 hours.
The onset is the first hour, from 48 before the suspicion to 24 after it, in which SOFA is 2 or more above
its lowest so far in that window.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from coverwatch.datasets.eicu import sofa
from coverwatch.datasets.labels import Labels, binary
from coverwatch.errors import CoverwatchError
from coverwatch.schema.tasks import SEPSIS
from coverwatch.schema.times import HOUR

COLUMNS = ("sepsis_hour", "has_drugs", *sofa.ORGANS)
"""What ``derive`` adds to the table of stays."""

_COURSE, _GAP = 72 * HOUR, 24 * HOUR
_BEFORE, _AFTER, _WORST_OF = 48, 24, 24
_RISE = 2
_FROM_THE_LAB = ("respiration", "coagulation", "liver", "kidney")


def derive(readings: pl.DataFrame, deaths: pl.Series) -> pl.DataFrame:
    """For each ``stay`` of these readings: its onset, and whether it has drugs and each organ recorded."""
    points = sofa.points(readings)
    drugs = pl.col("variable").is_in(["drug_orders", "antibiotic_hours"])
    stays = readings.group_by("stay").agg(has_drugs=drugs.any())
    organs = points.group_by("stay").agg(
        (pl.col("organ") == place).any().alias(organ) for place, organ in enumerate(sofa.ORGANS)
    )
    onsets = _onsets(_suspicions(readings, deaths), points)
    return stays.join(organs, "stay", "left").join(onsets, "stay", "left")


def _suspicions(readings: pl.DataFrame, deaths: pl.Series) -> pl.DataFrame:
    doses = readings.filter(pl.col("variable") == "antibiotic_hours").sort("stay", "taken")
    doses = doses.with_columns(
        stop=pl.col("taken") + pl.col("value").cast(pl.Float64) * HOUR, death=deaths.gather(doses["stay"])
    )
    doses = doses.filter(pl.col("death").is_null() | (pl.col("taken") <= pl.col("death")))
    gap = pl.col("taken") - pl.col("stop").cum_max().shift()
    courses = doses.with_columns(course=(gap > _GAP).fill_null(True).cum_sum().over("stay"))
    courses = courses.group_by("stay", "course").agg(pl.col("taken", "death").min(), pl.col("stop").max())
    covered = pl.col("stop") + _GAP >= pl.min_horizontal(pl.col("taken") + _COURSE, "death")
    return courses.filter(covered).group_by("stay").agg(suspected=pl.col("taken").min() // HOUR)


def _onsets(suspicions: pl.DataFrame, points: pl.DataFrame) -> pl.DataFrame:
    lead = _BEFORE + _WORST_OF - 1
    points = points.join(suspicions.with_row_index("row"), "stay")
    row, organ, score = (points[name].to_numpy() for name in ("row", "organ", "points"))
    step = (points["hour"] - points["suspected"] + lead).to_numpy()
    inside = (step >= 0) & (step <= lead + _AFTER)
    grid = np.zeros((len(suspicions), len(sofa.ORGANS), lead + _AFTER + 1), np.int8)
    grid[row[inside], organ[inside], step[inside]] = score[inside]
    totals = sliding_window_view(grid, _WORST_OF, axis=2).max(axis=3).sum(axis=1).astype(float)
    # Before anything has been measured, SOFA is unknown and not 0: the first sight of a patient is no rise.
    first_seen = np.full(len(suspicions), np.inf)
    np.minimum.at(first_seen, row, step - (_WORST_OF - 1))
    totals[np.arange(totals.shape[1]) < first_seen[:, None]] = np.nan
    risen = totals - np.fmin.accumulate(totals, axis=1) >= _RISE
    hour = pl.col("suspected").cast(pl.Int64) - _BEFORE + pl.Series(risen.argmax(axis=1))
    return suspicions.select("stay", sepsis_hour=hour).filter(risen.any(axis=1))


def labels(stays: pl.DataFrame, tables: Collection[str]) -> Labels:
    """A stay without drug records, or without labs, has no label: sepsis could hardly have shown."""
    if "medication" not in tables:
        raise CoverwatchError(
            "the onset of sepsis needs eICU's table medication; the task coded_sepsis needs no onset"
        )
    judged = stays["has_drugs"] & stays.select(pl.any_horizontal(_FROM_THE_LAB)).to_series()
    septic = stays["sepsis_hour"].is_not_null().set(~judged.fill_null(False), None)
    counts = {organ: int(stays[organ].sum()) for organ in sofa.ORGANS}
    missing = [f"{organ} (needs {sofa.ORGANS[organ]})" for organ, count in counts.items() if not count]
    notes = [
        "Sepsis-3 labels are derived by a rule, for the stays that have drug records and labs",
        "Stays with data for each SOFA component: "
        + ", ".join(f"{organ} {count:,}" for organ, count in counts.items()),
        *[f"SOFA components that are missing, and count as 0: {'; '.join(missing)}"] * bool(missing),
    ]
    task, found, _ = binary(SEPSIS, stays["stay_id"], septic)
    return Labels(task, found.with_columns(onset_hour=stays["sepsis_hour"]), tuple(notes))
