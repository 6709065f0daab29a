"""Several readings in one stay-hour become one row of values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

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
        measured = np.flatnonzero(~np.isnan(row))
        new = np.empty(len(measured), _READING)
        new["variable"], new["second"], new["value"] = measured, min(second, HOUR - 1), row[measured]
        every = np.frombuffer(readings + new.tobytes(), _READING)
        every = every[np.lexsort((every["second"], every["variable"]))]  # stable: a later arrival wins a tie
        slot = every["variable"].astype(np.int64) * 64 + np.maximum(every["second"] // MINUTE, -1)
        kept: bytes = every[np.diff(slot, append=-2) != 0].tobytes()
        return kept

    def remove(self, readings: bytes, columns: Sequence[int], second: int) -> bytes:
        every = np.frombuffer(readings, _READING)
        return bytes(every[(every["second"] != second) | ~np.isin(every["variable"], columns)].tobytes())

    def reduce(self, readings: bytes) -> bytes:
        every = np.frombuffer(readings, _READING)
        is_last = np.diff(every["variable"].astype(np.int64), append=-1) != 0
        every = every[is_last | ((every["second"] >= 0) & ~self._takes_last[every["variable"]])]
        ranked = every["value"][np.lexsort((every["value"], every["variable"]))]
        variables, first, count = np.unique(every["variable"], return_index=True, return_counts=True)
        row = np.frombuffer(self.blank, np.float32).copy()
        row[variables] = (ranked[first + (count - 1) // 2] + ranked[first + count // 2]) / 2
        return row.tobytes()


def without(values: bytes, columns: Sequence[int]) -> bytes:
    row = np.frombuffer(values, np.float32).copy()
    row[list(columns)] = np.nan
    return row.tobytes()


def fill_gaps(values: bytes, other: bytes) -> bytes:
    """``values``, with those of ``other`` where it has none."""
    row, filler = np.frombuffer(values, np.float32), np.frombuffer(other, np.float32)
    return np.where(np.isnan(row), filler, row).tobytes()
