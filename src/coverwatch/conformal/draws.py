"""Uniform numbers for APS and RAPS that are the same on every worker and run, however rows are batched."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coverwatch.errors import CoverwatchError
from coverwatch.schema.arrays import Floats


def draws_for_hours(stay_ids: Sequence[str], hours: ArrayLike) -> Floats:
    """One for each stay-hour."""
    state = np.array([zlib.crc32(id_.encode()) for id_ in stay_ids], np.uint64) << np.uint64(32)
    return _mix(state + np.asarray(hours, np.int64).astype(np.uint64)) / 2.0**64


def draws_for_calibration(rows: int) -> Floats:
    """For the rows of a model's calibration data."""
    return np.random.default_rng(0).random(rows)


def draws_for_outputs(outputs: Floats) -> Floats:
    """One for each row, from its own digits: a seed would give the same one to every call with one row."""
    digits = outputs.astype(np.float32, copy=False).view(np.uint32)
    return _mix(digits @ _mix(np.arange(1, outputs.shape[1] + 1, dtype=np.uint64))) / 2.0**64


def checked_draws(draws: ArrayLike | None, rows: int) -> Floats | None:
    """A caller's own."""
    if draws is None:
        return None
    given = np.asarray(draws)
    if given.shape != (rows,) or given.dtype.kind not in "iuf" or not ((given >= 0) & (given <= 1)).all():
        raise CoverwatchError("draws must have a number from 0 to 1 for each row")
    return given.astype(np.float64)


def _mix(state: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's mixer."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return state
