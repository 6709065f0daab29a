"""Readings, the form that every source passes through: a row for each value, in the catalogue's unit.

A frame of readings has these columns:

- ``stay``: the stay's position in the table of stays.
- ``variable``: one of ``VARIABLE``.
- ``second``: when the value became known, counted from admission.
- ``taken``: when it was measured, which may be earlier.
- ``value``: NaN only says that the hour exists.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from coverwatch.datasets.cohort import Cohort
from coverwatch.errors import CoverwatchError
from coverwatch.schema.arrays import Bools, Floats, Ints
from coverwatch.schema.catalogue import CATALOGUE
from coverwatch.schema.times import HOUR, MAX_HOUR
from coverwatch.schema.units import convert

FOR_LABELS = {
    "pao2": (10, 800),
    "gcs": (3, 15),
    "urine": (0, 10_000),
    "peep": (1, 50),
    "pressor_points": (2, 4),
    "antibiotic_hours": (0, MAX_HOUR),
    "drug_orders": (1, 1),
}
"""What only labels are derived from, with its plausible range. No model sees these."""

_RANGES = {name: (variable.low, variable.high) for name, variable in CATALOGUE.items()} | FOR_LABELS
_LOW, _HIGH = np.array(list(_RANGES.values()), np.float32).T
VARIABLE = pl.Enum(list(_RANGES))
NAMES = tuple(_RANGES)
SCHEMA = pl.Schema(
    {"stay": pl.UInt32, "variable": VARIABLE, "second": pl.Int32, "taken": pl.Int32, "value": pl.Float32}  # type: ignore[arg-type]
)
LAST_SECOND = (MAX_HOUR + 1) * HOUR - 1

_MIX_UPS = {"temperature": "[degF]", "fio2": "%"}
"""Units that some sources mix into a field. No plausible value in one is plausible in the other."""


@dataclass
class Tally:
    """What became of a source's values."""

    dropped: Counter[str] = field(default_factory=Counter)
    converted: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    """By reason."""

    def onto(self, cohort: Cohort) -> Cohort:
        notes = (f"Values left out, {reason}: {count:,}" for reason, count in self.left_out.items() if count)
        return replace(cohort, dropped=+self.dropped, converted=+self.converted).noting(*notes)


def named(names: pl.Expr, variables: Mapping[str, str] | Mapping[int, str]) -> pl.Expr:
    """The ``variable`` column for a source's own names or codes; null for those not listed."""
    return names.replace_strict(variables, default=None, return_dtype=VARIABLE).alias("variable")


def lengthen(wide: pl.DataFrame, variables: Mapping[str, str]) -> pl.DataFrame:
    """A row for each cell of the columns in ``variables`` that has a value. Other columns are repeated."""
    keys = [column for column in wide.columns if column not in variables]
    return pl.concat(
        wide.select(*keys, variable=pl.lit(name, VARIABLE), value=pl.col(column)).drop_nulls("value")
        for column, name in variables.items()
    )


def clean(raw: pl.DataFrame, tally: Tally, mixed_units: bool = False) -> pl.DataFrame:
    """Readings, from a frame that may lack ``taken`` and may have a ``unit``.

    A value that is no number, is in a unit that does not fit, or cannot be true is dropped and counted.
    ``mixed_units`` is for sources known to mix Fahrenheit with Celsius, and percentages with fractions.
    """
    raw = raw.drop_nulls(["stay", "variable", "value"])
    timeless = raw["second"].null_count()
    tally.left_out["without a time"] += timeless
    raw = raw.drop_nulls("second") if timeless else raw
    codes = raw["variable"].to_physical().to_numpy()
    values = raw["value"].cast(pl.Float64).to_numpy(writable=True)
    tally.left_out["not a number"] += int(np.isnan(values).sum())
    if "unit" in raw.columns:
        groups = raw.with_row_index().drop_nulls("unit").group_by("variable", "unit").agg("index")
        for (name, unit), rows in zip(groups.drop("index").iter_rows(), groups["index"], strict=True):
            _convert(values, rows.to_numpy(), name, unit, tally)
    for name, unit in _MIX_UPS.items() if mixed_units else ():
        rows = np.flatnonzero(codes == NAMES.index(name))
        if_other = convert(values[rows], unit, CATALOGUE[name])
        _convert(values, rows[_possible(if_other, codes[rows])], name, unit, tally)

    possible = _possible(values, codes)
    impossible = np.bincount(codes[~possible & ~np.isnan(values)]).tolist()
    tally.dropped.update(dict(zip(NAMES, impossible, strict=False)))
    taken = pl.coalesce("taken", "second") if "taken" in raw.columns else pl.col("second")
    readings = raw.select("stay", "variable", "second", taken=taken, value=values).filter(possible)
    times = pl.col("second", "taken").floor().clip(-LAST_SECOND, LAST_SECOND + 1)
    return readings.with_columns(times).cast(SCHEMA)


def _possible(values: Floats, codes: Ints) -> Bools:
    """Judged in the precision that a cohort has, as live readings are."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    possible: Bools = (narrow >= _LOW[codes]) & (narrow <= _HIGH[codes])
    return possible


def _convert(values: Floats, rows: Ints, name: str, unit: str, tally: Tally) -> None:
    if name not in CATALOGUE:
        return
    try:
        if convert(1.0, unit, CATALOGUE[name]) != 1:
            values[rows] = convert(values[rows], unit, CATALOGUE[name])
            tally.converted[f"{name} from {unit}"] += len(rows)
    except CoverwatchError:
        values[rows] = np.nan
        tally.left_out[f"{name} in {unit[:32]!r}"] += len(rows)


def blanks(hours: pl.DataFrame) -> pl.DataFrame:
    """Readings that make each ``stay`` and ``second`` of a frame an hour of the cohort, even an empty one."""
    blank = hours.select("stay", variable=pl.lit(NAMES[0]), second="second", taken="second", value=np.nan)
    return blank.cast(SCHEMA)
