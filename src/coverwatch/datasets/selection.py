"""Some of a cohort's stays, and the sites that they are monitored under."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from coverwatch.datasets.cohort import Cohort
from coverwatch.errors import CoverwatchError
from coverwatch.schema.catalogue import fold
from coverwatch.schema.subgroups import UNKNOWN


def select(cohort: Cohort, **wanted: Sequence[str]) -> Cohort:
    """The stays that have, for each trait, one of the wanted values. A value that no stay has is refused."""
    conditions = []
    for trait, values in wanted.items():
        if values:
            present = _trait(cohort, trait).drop_nulls().unique().sort().to_list()
            for value in values:
                if fold(value) not in map(fold, present):
                    known = ", ".join(present[:20]) + (", ..." if len(present) > 20 else "")
                    raise CoverwatchError(f"no stay has the {trait} {value!r}; there are {known}")
            conditions.append(pl.col(trait).is_in([v for v in present if fold(v) in map(fold, values)]))
    if conditions and not len(cohort := cohort.where(pl.all_horizontal(conditions))):
        raise CoverwatchError(f"no stay has both that {' and that '.join(wanted)}")
    return cohort


def set_sites(cohort: Cohort, trait: str | None) -> Cohort:
    """Make each value of a trait a site of its own, such as ``hospital-73``."""
    if trait is None:
        return cohort
    sites = f"{trait}-" + _trait(cohort, trait).fill_null(UNKNOWN)
    return replace(cohort, stays=cohort.stays.with_columns(site=sites))


def _trait(cohort: Cohort, trait: str) -> pl.Series:
    if trait not in cohort.stays.columns:
        raise CoverwatchError(
            f"{cohort.name} does not give each stay's {trait}; for a YAIB cohort of eICU, add --eicu FOLDER"
        )
    return cohort.stays[trait].cast(pl.String)
