"""What a cohort holds, in figures that name no patient."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from coverwatch.datasets.cohort import TRAITS, Cohort
from coverwatch.schema.catalogue import CATALOGUE


class Measured(NamedTuple):
    unit: str
    values: int
    stays: int
    """With at least one value."""
    p1: float
    median: float
    p99: float


def measured(cohort: Cohort) -> dict[str, Measured]:
    """For each variable that has a value."""
    found = {}
    for name, column in zip(cohort.variables, cohort.values.T, strict=True):
        present = ~np.isnan(column)
        if present.any():
            stays = int(np.logical_or.reduceat(present, cohort.offsets[:-1]).sum())
            spread = (float(f"{value:.6g}") for value in np.percentile(column[present], [1, 50, 99]))
            unit = CATALOGUE[name].unit if name in CATALOGUE else ""
            found[name] = Measured(unit, int(present.sum()), stays, *spread)
    return found


def groups(cohort: Cohort) -> dict[str, dict[str, int]]:
    """The number of stays with each label, site and trait, commonest first."""
    found = {}
    for name in ("label", "site", *TRAITS):
        if name != "age" and name in cohort.stays.columns and cohort.stays[name].count():
            counts = cohort.stays[name].drop_nulls().cast(str).value_counts()
            found[name] = dict(counts.sort("count", name, descending=[True, False]).iter_rows())
    return found
