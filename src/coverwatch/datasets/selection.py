"""Some of a cohort's stays, and the sites that they are monitored under."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import and_, or_

import polars as pl

from coverwatch.datasets.cohort import Cohort
from coverwatch.errors import CoverwatchError
from coverwatch.schema.arrays import Bools, Floats
from coverwatch.schema.subgroups import UNKNOWN

_YES_NO = {"true": "yes", "t": "yes", "false": "no", "f": "no"}


def select(cohort: Cohort, **wanted: Sequence[str]) -> Cohort:
    """The stays that have, for each trait, one of the wanted values. A value that no stay has is refused."""
    matches = [
        having(_trait(cohort, name).to_frame(), name, values) for name, values in wanted.items() if values
    ]
    if not matches:
        return cohort
    if not len(chosen := cohort.where(pl.lit(pl.Series(reduce(and_, matches))))):
        raise CoverwatchError(f"no stay has both that {' and that '.join(wanted)}")
    return chosen.noting(
        f"Selected {len(chosen):,} of {len(cohort):,} stays; the reader's counts are for them all"
    )


def having(stays: pl.DataFrame, column: str, values: Sequence[str]) -> Bools:
    """Which stays have one of these values, whatever the letter case. Each value must occur."""
    if column == "age":
        return reduce(or_, (_aged(stays["age"].to_numpy(), band) for band in values))
    spellings = _YES_NO if stays[column].dtype == pl.Boolean else {}
    found = stays[column].cast(pl.String).replace(spellings)
    folded, wanted = found.str.to_lowercase(), [spellings.get(v.lower(), v.lower()) for v in values]
    if absent := [v for v, spelt in zip(values, wanted, strict=True) if not (folded == spelt).any()]:
        raise CoverwatchError(f"no stay has the {column} {absent[0]!r}; {choices(found)}")
    return folded.is_in(wanted).fill_null(False).to_numpy()


def choices(values: pl.Series) -> str:
    counts = (
        values.drop_nulls().rename("value").value_counts().sort("count", "value", descending=[True, False])
    )
    more = f" and {len(counts) - 12:,} more" if len(counts) > 12 else ""
    listed = ", ".join(f"{value} ({count:,})" for value, count in counts.head(12).rows())
    return f"the data has {listed or 'none at all'}{more}"


def _aged(ages: Floats, band: str) -> Bools:
    bounds = re.fullmatch(r"(\d{1,3})\s*(?:\+|-\s*(\d{1,3}))", band)
    if not bounds:
        raise CoverwatchError(f"{band!r} is not an age band; write one like 18-64 or 80+")
    return (ages >= int(bounds[1])) & (ages < int(bounds[2] or 999) + 1)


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
