"""Ragged batches, and the ring buffers that carry a stay's past from one batch to the next."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from coverwatch.schema.arrays import Ints


class Runs:
    """Where the rows of a batch belong: each stay has one run of consecutive steps.

    >>> runs = Runs(np.array([2, 3]), starts=np.array([7, 0]))
    >>> runs.run.tolist(), runs.position.tolist(), runs.step.tolist()
    ([0, 0, 1, 1, 1], [0, 1, 0, 1, 2], [7, 8, 0, 1, 2])
    """

    def __init__(self, lengths: Ints, starts: Ints | None = None, slots: Ints | None = None) -> None:
        self.lengths = lengths
        self.starts = np.zeros_like(lengths) if starts is None else starts
        self.slots = np.arange(len(lengths)) if slots is None else slots
        self.first_rows = np.cumsum(lengths) - lengths
        self.run = np.repeat(np.arange(len(lengths)), lengths)
        self.position = np.arange(len(self.run)) - self.first_rows[self.run]
        self.step = self.position + self.starts[self.run]

    def __len__(self) -> int:
        return len(self.run)

    def running_sum(self, rows: Ints, carried: Ints) -> Ints:
        """Sums along each run, from what it carried in. Integers keep them exact in any batch."""
        if len(self) == len(self.lengths):
            return rows + carried
        sums = np.cumsum(rows, axis=0, dtype=np.int64)
        before: Ints = sums[self.first_rows] - rows[self.first_rows]
        return sums + (carried - before).take(self.run, axis=0)

    def running_max(self, rows: Ints, carried: Ints) -> Ints:
        """Maxima along each run, of numbers from 0 to 2**31."""
        if len(self) == len(self.lengths):
            return np.maximum(rows, carried)
        lift = self.run[:, None] << 32  # Each run stands above all before it, so one scan serves.
        peaks: Ints = np.maximum.accumulate(rows + lift) - lift
        return np.maximum(peaks, carried.take(self.run, axis=0))


class Ring:
    """The latest ``reach + 1`` rows of every slot, indexed by step.

    The row beyond ``reach`` lets the latest step be written again. Steps before a stay's first read
    as zeros, so a reused slot needs no clearing.
    """

    def __init__(self, reach: int, width: int, dtype: DTypeLike, slots: int = 0) -> None:
        self._depth = reach + 1
        self._table = np.zeros((1 + slots * self._depth, width), dtype)  # Row 0 stays zero.

    def grow(self, slots: int) -> None:
        self._table = np.pad(self._table, ((0, 1 + slots * self._depth - len(self._table)), (0, 0)))

    def carried(self, runs: Runs) -> NDArray[Any]:
        """For each run, the row of the step before it."""
        return self._table.take(self._index(runs.slots, runs.starts - 1), axis=0)

    def advance(self, runs: Runs, rows: NDArray[Any], lags: Ints) -> NDArray[Any]:
        """Return ``[rows, lags, width]``, each row's predecessors at these lags, and remember the rows.

        Rows beyond those of the runs are padding, and get zeros.
        """
        slots = runs.slots[runs.run]
        places = np.zeros((len(rows), len(lags)), np.int64)
        places[: len(runs)] = self._index(slots[:, None], runs.step[:, None] - lags)
        if len(runs) == len(runs.lengths):  # One row a stay overwrites nothing that is still in reach.
            self._table[self._index(slots, runs.step)] = rows[: len(runs)]
            return self._table.take(places, axis=0)
        past = self._table.take(places, axis=0)
        row, lag = np.nonzero(lags <= runs.position[:, None])
        past[row, lag] = rows[row - lags[lag]]
        kept = np.flatnonzero(runs.position >= runs.lengths[runs.run] - self._depth)
        self._table[self._index(slots, runs.step)[kept]] = rows[kept]
        return past

    def _index(self, slots: Ints, steps: Ints) -> Ints:
        return np.where(steps >= 0, 1 + slots * self._depth + steps % self._depth, 0)
