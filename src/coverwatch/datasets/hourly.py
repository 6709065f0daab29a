"""Readings to hourly rows, by the rule that ``streaming.merging`` applies to live ones.

Of a variable's readings in one minute the latest counts, and the hour has their median. Readings from
before admission are history: the latest stands in hour 0, unless that hour has a reading of its own.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from coverwatch.datasets.cohort import Cohort
from coverwatch.datasets.readings import LAST_SECOND, NAMES, Tally
from coverwatch.datasets.stays import public
from coverwatch.errors import CoverwatchError
from coverwatch.schema.arrays import Bools, Floats, Ints
from coverwatch.schema.catalogue import CATALOGUE
from coverwatch.schema.times import HOUR, MINUTE

_HOUR_BITS, _SECOND_BITS, _VARIABLE_BITS = 15, 28, 8
_TAKES_LAST = np.array([variable.hourly == "last" for variable in CATALOGUE.values()])


class Rows(NamedTuple):
    stays: Ints
    """Each row's stay, as its position."""
    hours: Ints
    values: Floats


def hourly_cohort(name: str, stays: pl.DataFrame, readings: pl.DataFrame, tally: Tally) -> Cohort:
    """The cohort of readings that fit in memory."""
    variables = variables_of(stays, readings.filter(pl.col("value").is_not_nan())["variable"].unique())
    rows = to_hourly(stays, readings, variables, tally)
    return tally.onto(assemble(name, stays, variables, rows))


def variables_of(stays: pl.DataFrame, measured: Iterable[str]) -> tuple[str, ...]:
    """Those with a value, in the catalogue's order. Static ones are columns of ``stays``."""
    statics = (name for name in stays.columns if name in CATALOGUE and stays[name].count())
    present = {*measured, *statics}
    return tuple(name for name in CATALOGUE if name in present)


def to_hourly(stays: pl.DataFrame, readings: pl.DataFrame, variables: tuple[str, ...], tally: Tally) -> Rows:
    """A row for each hour with a reading. Readings after a stay's ``last_second``, if any, are left out."""
    stay, code, second, taken, value = (column.to_physical().to_numpy() for column in readings)
    ends = stays["last_second"].fill_null(LAST_SECOND) if "last_second" in stays.columns else None
    late = second > (LAST_SECOND if ends is None else np.minimum(ends.to_numpy(), LAST_SECOND)[stay])
    known = code < len(CATALOGUE)
    tally.left_out["known only after the stay ended"] += int((late & known).sum())
    blank = np.isnan(value)
    empty_rows = _row_keys(stay[blank & ~late], second[blank & ~late])

    kept = np.flatnonzero(known & ~late & ~blank)
    series = (stay.astype(np.int64) << _VARIABLE_BITS | code)[kept]
    # Of two readings that were entered together, the one that was measured later wins.
    recency = ~np.clip((second - taken)[kept] // MINUTE, 0, 0xFFFF).astype(np.uint16)
    order = np.lexsort((recency, (series << _SECOND_BITS) + second[kept]))
    series, kept = series[order], kept[order]
    for unit, floor in (MINUTE, -1), (HOUR, 0):
        last = _ends(series, np.maximum(second[kept] // unit, floor))
        stays_in = last if unit == MINUTE else last | ((second[kept] >= 0) & ~_TAKES_LAST[code[kept]])
        series, kept, last = series[stays_in], kept[stays_in], last[stays_in]
    cells = kept[last]

    keys = _row_keys(stay[cells], second[cells])
    row_keys = np.sort(np.concatenate([keys, empty_rows]))
    row_keys = row_keys[_firsts(row_keys)]
    values = np.full((len(row_keys), len(variables)), np.nan, np.float32)
    columns = np.array([variables.index(name) if name in variables else -1 for name in NAMES])
    values[np.searchsorted(row_keys, keys), columns[code[cells]]] = _medians(value[kept], last)
    rows = Rows(row_keys >> _HOUR_BITS, row_keys & ((1 << _HOUR_BITS) - 1), values)
    _place_statics(stays, variables, rows)
    return rows


def assemble(name: str, stays: pl.DataFrame, variables: tuple[str, ...], rows: Rows) -> Cohort:
    """The cohort of those stays that have a row."""
    if not (len(rows.hours) and variables):
        raise CoverwatchError(f"{name}: no stay has a usable value of a known variable")
    firsts = _firsts(rows.stays)
    offsets = np.append(firsts, len(rows.hours))
    cohort = Cohort(
        name, public(stays[rows.stays[firsts]], name), variables, offsets, rows.hours, rows.values
    )
    empty = len(stays) - len(firsts)
    return cohort.noting(f"Stays without any value, left out: {empty:,}") if empty else cohort


def _row_keys(stays: Ints, seconds: Ints) -> Ints:
    keys: Ints = stays.astype(np.int64) << _HOUR_BITS | np.maximum(seconds // HOUR, 0)
    return keys


def _ends(series: Ints, periods: Ints) -> Bools:
    """Which readings are the last of their series and period."""
    ends = np.ones(len(series), bool)
    ends[:-1] = (series[1:] != series[:-1]) | (periods[1:] != periods[:-1])
    return ends


def _firsts(rising: Ints) -> Ints:
    return np.flatnonzero(np.diff(rising, prepend=-1))


def _medians(values: Floats, last: Bools) -> Floats:
    """The median of each run. One sort of integers, a run's number above a value's bits, ranks them all."""
    bits = values.view(np.uint32)
    sign = np.uint32(1 << 31)
    rising = np.where(bits >= sign, ~bits, bits | sign)
    runs: Ints = (np.cumsum(last) - last).astype(np.uint64)
    rising = np.sort(runs << np.uint64(32) | rising).astype(np.uint32)
    ranked = np.where(rising >= sign, rising ^ sign, ~rising).view(np.float32)
    ends = np.flatnonzero(last)
    counts = np.diff(ends, prepend=-1)
    medians: Floats = (ranked[ends - counts // 2] + ranked[ends - (counts - 1) // 2]) / 2
    return medians


def _place_statics(stays: pl.DataFrame, variables: tuple[str, ...], rows: Rows) -> None:
    firsts = _firsts(rows.stays)
    for column, name in enumerate(variables):
        if CATALOGUE[name].static:
            rows.values[firsts, column] = stays[name].cast(pl.Float32).to_numpy()[rows.stays[firsts]]
