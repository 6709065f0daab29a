"""A synthetic ward, for the demo and for tests. No patient is behind any of its numbers."""

from __future__ import annotations

import numpy as np
import polars as pl

from coverwatch.datasets.cohort import Cohort
from coverwatch.schema.catalogue import drop_impossible

SITE = "synthetic-ward"
SEPTIC_SHARE = 0.2
"""Far above a real unit's, so that a few weeks hold enough septic stays to show something."""

MASKED_SIGNS = 0.15
"""How much of the signs of sepsis is left after the shift."""

_VARIABLES = {
    # usual value, spread between patients, spread between hours, change with sepsis, share of hours measured
    "heart_rate": (82, 9, 5, 28, 0.95),
    "temperature": (36.9, 0.3, 0.2, 1.7, 0.4),
    "respiratory_rate": (17, 2, 2, 8, 0.9),
    "mean_bp": (80, 7, 5, -14, 0.9),
    "spo2": (97, 1, 0.8, -3, 0.9),
    "lactate": (1.4, 0.3, 0.15, 2.0, 0.05),
    "wbc": (9.5, 2, 0.8, 7, 0.07),
}


def synthetic_ward(stays: int, seed: int = 0, shift_at: int | None = None) -> Cohort:
    """Stays of 12 to 60 hours, in which sepsis shows as fever, fast pulse and breath, and low pressure.

    From stay number ``shift_at`` on, those signs are mostly masked, as drugs can do. A model that relies
    on them then misses sepsis while every value still looks ordinary. The trait ``signs`` says which.
    """
    rng = np.random.default_rng(seed)
    lengths = rng.integers(12, 61, stays)
    septic = rng.random(stays) < SEPTIC_SHARE
    onsets = lengths - 4
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    stay = np.repeat(np.arange(stays), lengths)
    hours = np.arange(offsets[-1]) - offsets[stay]

    severity = septic * rng.uniform(0.5, 1.3, stays)
    if shift_at is not None:
        severity[shift_at:] *= MASKED_SIGNS
    illness = severity[stay] * np.clip((hours - onsets[stay] + 10) / 6, 0, 1)
    usual, between_patients, between_hours, change, measured = np.array(list(_VARIABLES.values())).T
    shape = len(stay), len(_VARIABLES)
    values = usual + between_patients * rng.standard_normal((stays, shape[1]))[stay]
    values += between_hours * rng.standard_normal(shape) + change * illness[:, None]
    values = np.where(rng.random(shape) < measured, values.round(1), np.nan).astype(np.float32)
    drop_impossible(values, tuple(_VARIABLES))

    table = pl.DataFrame({"septic": septic, "onset": onsets}).select(
        stay_id=pl.format(f"synthetic-{seed}-{{}}", pl.int_range(pl.len())),
        site=pl.lit(SITE),
        label=pl.when("septic").then(pl.lit("sepsis")).otherwise(pl.lit("no_sepsis")),
        onset_hour=pl.when("septic").then("onset"),
    )
    masked = np.arange(stays) >= (stays if shift_at is None else shift_at)
    table = table.with_columns(
        patient_id="stay_id",
        unit=pl.Series(rng.choice(["medical", "surgical"], stays)),
        signs=pl.Series(np.where(masked, "masked", "usual")),
    )
    return Cohort("synthetic ward", table, tuple(_VARIABLES), offsets, hours, values, synthetic=True)
