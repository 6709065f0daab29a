"""Causal features: raw hourly values, mostly missing, to the dense rows that the network reads.

A value becomes its rank among the training values, so neither units nor outliers matter. All that
a stay carries is running sums and maxima of integers, which are exact however the stay is cut into
batches. A variable that has not been measured yet gives zeros.
"""

from __future__ import annotations

from typing import Self

import numpy as np

from coverwatch.model.runs import Ring, Runs
from coverwatch.schema.arrays import Floats, Ints

KNOTS = 33
MIDDLE = 256
"""A rank is a level from 1 to ``2 * MIDDLE - 1``. Level 0 is "not measured"."""
RECENT_HOURS = 6
CHANGE_HOURS = np.array([6, 24])
CHANNELS = 11 + len(CHANGE_HOURS)
HOUR_EDGES = np.array([0, 2, 4, 8, 12, 24, 36, 48, 54, 60, 72, 120, 336], np.float32)

_LEVEL_BITS = 9


class Features:
    def __init__(self, knots: Floats) -> None:
        """``knots`` holds evenly spaced quantiles of each variable, a row each."""
        self.knots = knots
        self.width = CHANNELS * len(knots) + len(HOUR_EDGES) - 1
        self.sources = np.concatenate(
            [np.tile(np.arange(len(knots)), CHANNELS), np.full(len(HOUR_EDGES) - 1, len(knots))]
        )
        """The variable behind each feature. One past the last variable is the clock."""
        # The variables lie end to end on one axis, so that one interpolation ranks them all.
        self._low, self._high = knots[:, 0].astype(np.float64), knots[:, -1].astype(np.float64)
        self._shift = np.cumsum(self._high - self._low + 1) - self._high
        self._axis = (knots + self._shift[:, None]).ravel()
        tied = knots[:, :, None] == knots[:, None, :]
        self._levels = (tied @ np.linspace(1, 2 * MIDDLE - 1, knots.shape[1]) / tied.sum(axis=2)).ravel()

    @classmethod
    def fit(cls, values: Floats) -> Self:
        return cls(np.nanquantile(values, np.linspace(0, 1, KNOTS), axis=0).T.astype(np.float32, order="C"))

    def rings(self, slots: int = 0) -> tuple[Ring, Ring]:
        """What stays carry: their running summaries, and their latest levels."""
        variables = len(self.knots)
        return Ring(RECENT_HOURS, 5 * variables, np.int32, slots), Ring(
            CHANGE_HOURS[-1], variables, np.int16, slots
        )

    def levels(self, values: Floats) -> Ints:
        cells = np.flatnonzero(np.isfinite(values))
        column = cells % values.shape[1]
        places = values.take(cells).clip(self._low[column], self._high[column]) + self._shift[column]
        levels = np.zeros(values.shape, np.int32)
        levels.put(cells, np.rint(np.interp(places, self._axis, self._levels)))
        return levels

    def __call__(
        self, runs: Runs, levels: Ints, hours: Ints, rings: tuple[Ring, Ring] | None = None
    ) -> Floats:
        """The features of each row. Without rings, the runs are stays from their first hour."""
        ring, history = rings or self.rings(len(runs.lengths))
        variables = len(self.knots)
        steps = runs.step.astype(np.int32)[:, None] + 1
        measured = np.minimum(levels, 1)
        # With the step in its high bits, the running maximum of a level is the latest one.
        peaks = np.hstack([steps << _LEVEL_BITS | levels, levels, 2 * MIDDLE - levels]) * np.tile(measured, 3)
        sums = np.hstack([measured, (levels - MIDDLE) * measured])
        carried = ring.carried(runs)
        state = np.empty((len(runs), 5 * variables), np.int32)
        state[:, : 3 * variables] = runs.running_max(peaks, carried[:, : 3 * variables])
        state[:, 3 * variables :] = runs.running_sum(sums, carried[:, 3 * variables :])
        earlier = ring.advance(runs, state, np.array([RECENT_HOURS]))[:, 0]

        latest, highest, lowest, count, total = _blocks(state, variables)
        recent_count, recent_total = _blocks((state - earlier)[:, 3 * variables :], variables)
        seen = _real(count > 0)
        unit = seen * np.float32(1 / MIDDLE)
        level = (latest & (2 * MIDDLE - 1)).astype(np.int16)
        rank = _real(level - MIDDLE) * unit
        former = history.advance(runs, level, CHANGE_HOURS).swapaxes(0, 1)
        age = _real(steps - (latest >> _LEVEL_BITS))
        channels = (
            rank,
            np.maximum(rank - 0.5, 0) * 3,
            np.maximum(-rank - 0.5, 0) * 3,
            _real(highest - MIDDLE) * unit,
            _real(MIDDLE - lowest) * unit,
            _real(total) / _real(np.maximum(count, 1)) * unit,
            _real(recent_total) / _real(np.maximum(recent_count, 1)) * unit,
            seen * 2 / (age + 2),
            seen * 12 / (age + 12),
            np.sqrt(_real(count) / _real(steps + 3)),
            np.sqrt(_real(recent_count) / RECENT_HOURS),
            *(_real((level - former) * (former > 0)) * np.float32(2 / MIDDLE)),
        )
        stay_so_far = ((_real(hours)[:, None] - HOUR_EDGES[:-1]) / np.diff(HOUR_EDGES)).clip(0, 1)
        return np.hstack([*channels, stay_so_far])


def _blocks(state: Ints, variables: int) -> Ints:
    """Side-by-side blocks of columns as contiguous matrices, on which numpy is several times faster."""
    return np.ascontiguousarray(state.reshape(len(state), -1, variables).swapaxes(0, 1))


def _real(numbers: np.ndarray) -> Floats:
    return numbers.astype(np.float32)
