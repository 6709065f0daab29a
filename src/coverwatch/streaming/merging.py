"""Several readings in one stay-hour become one row of values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from coverwatch.schema.arrays import Bools, Ints
from coverwatch.schema.catalogue import CATALOGUE
from coverwatch.schema.times import HOUR, MINUTE

_READING = np.dtype([("variable", "<u2"), ("second", "<i4"), ("value", "<f4")])


class Merger:
    """Keeps an hour's readings, and reduces them by each variable's rule.

    The latest reading of a variable in each minute is kept. That bounds the memory, and makes the result
    the same for any order of arrival and any number of duplicates. Readings from before the hour began,
    which only hour 0 has, are history: the latest stands in until the hour has a reading of its own.
    """

    def __init__(self, variables: Sequence[str]) -> None:
        self._takes_last = np.array(
            [name not in CATALOGUE or CATALOGUE[name].hourly == "last" for name in variables]
        )
        self._variables = variables
        self.blank = np.full(len(variables), np.nan, np.float32).tobytes()

    def statics(self, age: float | None, sex: str | None) -> bytes | None:
        """A row with what an admission tells the model, if anything."""
        told = {"age": age, "male": {"female": 0.0, "male": 1.0}.get(sex or "")}
        row = [told.get(name) for name in self._variables]
        return np.array(row, np.float32).tobytes() if row.count(None) < len(row) else None

    def add(self, readings: bytes, values: bytes, second: int) -> bytes:
        """``readings`` with a row of values that was taken this many seconds into the hour."""
        row = np.frombuffer(values, np.float32)
        (measured,) = (row == row).nonzero()
        new = np.empty(len(measured), _READING)
        new["variable"], new["second"], new["value"] = measured, min(second, HOUR - 1), row[measured]
        every = np.frombuffer(readings + new.tobytes(), _READING)
        variables, seconds = every["variable"].astype(np.int64), every["second"]
        order = ((variables << 32) + seconds).argsort(kind="stable")  # A later arrival wins a tie.
        slots = (variables << 6) + np.maximum(seconds // MINUTE, -1)
        kept: bytes = every.take(order[_ends(slots[order])]).tobytes()
        return kept

    def remove(self, readings: bytes, columns: Sequence[int], second: int) -> bytes:
        every = np.frombuffer(readings, _READING)
        return bytes(every[(every["second"] != second) | ~np.isin(every["variable"], columns)].tobytes())

    def reduce(self, readings: bytes) -> bytes:
        every = np.frombuffer(readings, _READING)
        variables = every["variable"]
        counted = _ends(variables) | ((every["second"] >= 0) & ~self._takes_last[variables])
        variables, values = variables[counted], every["value"][counted]
        ranked = values[np.lexsort((values, variables))]
        (last,) = _ends(variables).nonzero()
        middle = variables.searchsorted(variables[last]) + last  # Twice the middle position.
        row = np.frombuffer(self.blank, np.float32).copy()
        row[variables[last]] = (ranked[middle // 2] + ranked[(middle + 1) // 2]) / 2
        return row.tobytes()


def _ends(keys: Ints) -> Bools:
    """Which of these sorted keys is the last of its kind."""
    ends = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=ends[:-1])
    return ends


def without(values: bytes, columns: Sequence[int]) -> bytes:
    row = np.frombuffer(values, np.float32).copy()
    row[list(columns)] = np.nan
    return row.tobytes()


def fill_gaps(values: bytes, other: bytes) -> bytes:
    """``values``, with those of ``other`` where it has none."""
    row, filler = np.frombuffer(values, np.float32), np.frombuffer(other, np.float32)
    return np.where(np.isnan(row), filler, row).tobytes()
