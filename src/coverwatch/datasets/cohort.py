"""A cohort: stays and their hourly values, as every reader returns them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from coverwatch.schema.arrays import Floats, Ints
from coverwatch.schema.tasks import Task

TRAITS = ("hospital", "region", "teaching", "unit", "age", "sex")
"""The columns of ``Cohort.stays`` that only some sources have."""


@dataclass(frozen=True)
class Cohort:
    """Stays, each a run of rows in one matrix.

    ``stays`` has a row per stay, with ``stay_id``, ``patient_id``, ``site`` (text), ``label`` (a class
    name, or null) and ``onset_hour`` (or null). Stay ``i`` owns rows ``offsets[i]`` to ``offsets[i + 1]``
    of ``hours`` and ``values``: at least one, in rising order of hour. Hours may be skipped. Values are
    float32 in the catalogue's units and ranges, NaN where nothing was measured. A static variable stands
    in the stay's first row only.

    Where the source has them, ``stays`` also has ``hospital``, ``region`` and ``unit`` (text), ``teaching``
    (boolean), ``age`` (years) and ``sex`` (``female`` or ``male``). Any of them may hold nulls. A source
    with dates adds ``admitted``.
    """

    name: str
    stays: pl.DataFrame
    variables: tuple[str, ...]
    offsets: Ints
    hours: Ints
    values: Floats
    synthetic: bool = False
    dropped: Counter[str] = field(default_factory=Counter)
    """How many impossible values the reader dropped, by variable."""
    unknown: tuple[str, ...] = ()
    """Columns of the source that the catalogue does not know."""
    task: Task | None = None
    """What the labels are for. ``None`` if no task was asked for and the source has none."""
    converted: Counter[str] = field(default_factory=Counter)
    """How many values came in another unit, by variable and unit."""
    notes: tuple[str, ...] = ()
    """What else the reader left out or decided, a sentence each."""
    kind: str = ""
    """Which reader made it."""

    def __len__(self) -> int:
        return len(self.stays)

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def take(self, stays: Ints) -> Cohort:
        """The stays at these positions, in this order."""
        lengths = self.lengths[stays]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        rows = np.arange(offsets[-1]) + np.repeat(self.offsets[stays] - offsets[:-1], lengths)
        return replace(
            self, stays=self.stays[stays], offsets=offsets, hours=self.hours[rows], values=self.values[rows]
        )

    def where(self, condition: pl.Expr) -> Cohort:
        """The stays that meet a condition on ``stays``."""
        kept = self.stays.select(pl.arg_where(condition)).to_series().to_numpy().astype(np.int64)
        return self if len(kept) == len(self) else self.take(kept)

    def with_unknown(self, columns: Iterable[str]) -> Cohort:
        return replace(self, unknown=tuple(columns))

    def noting(self, *notes: str) -> Cohort:
        return replace(self, notes=(*self.notes, *notes))

    def columns(self, variables: Sequence[str]) -> Floats:
        """The values of these variables, in this order. One that the cohort lacks is all NaN."""
        if tuple(variables) == self.variables:
            return self.values
        values = np.full((len(self.values), len(variables)), np.nan, np.float32)
        for column, name in enumerate(variables):
            if name in self.variables:
                values[:, column] = self.values[:, self.variables.index(name)]
        return values
