"""What a classifier's outputs must be like."""

from __future__ import annotations

from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from coverwatch.conformal.scores import OutputKind
from coverwatch.errors import CoverwatchError
from coverwatch.schema.arrays import Bools, Floats

SUM_TOLERANCE = 0.02
"""How far from 1 probabilities may add up, which allows for rounding to two digits."""

LARGEST = 1e30


def faults(outputs: Floats, kind: OutputKind) -> dict[str, Bools]:
    """The rows that cannot be used, by reason. A row has one reason at most.

    >>> for reason, rows in faults(np.array([[0.5, 0.5], [np.nan, 1], [0.2, 0.2]]), "probabilities").items():
    ...     print(reason, rows)
    an output is missing, NaN or infinite [False  True False]
    the probabilities do not add up to 1 [False False  True]
    """
    low, high = (0, 1) if kind == "probabilities" else (-LARGEST, LARGEST)
    found: dict[str, Bools] = {}
    sound: Bools = np.ones(len(outputs), bool)
    if not low <= outputs.min(initial=0) <= outputs.max(initial=0) <= high:
        finite = np.all(np.isfinite(outputs), axis=1)
        sound = np.all((outputs >= low) & (outputs <= high), axis=1)
        found["an output is missing, NaN or infinite"] = ~finite
        found[f"the {kind} are not between {low:g} and {high:g}"] = finite & ~sound
        outputs = np.where(sound[:, None], outputs, 0)
    if kind == "probabilities":
        sums = outputs @ np.ones(outputs.shape[1], outputs.dtype)
        found["the probabilities do not add up to 1"] = sound & (np.abs(sums - 1) > SUM_TOLERANCE)
    return {reason: rows for reason, rows in found.items() if rows.any()}


def checked(outputs: ArrayLike, kind: OutputKind) -> Floats:
    """The outputs as a matrix with a row for each example and a column for each class."""
    if kind not in get_args(OutputKind):
        raise CoverwatchError(f"unknown kind {kind!r}; the kinds are {', '.join(get_args(OutputKind))}")
    try:
        matrix = np.asarray(outputs)
        matrix = matrix if matrix.dtype == np.float32 else matrix.astype(np.float64, copy=False)
    except (TypeError, ValueError, RuntimeError) as error:
        raise CoverwatchError(f"the {kind} are not a matrix of numbers: {error}") from None
    if matrix.ndim != 2 or matrix.shape[1] < 2:
        raise CoverwatchError(f"the {kind} need a row an example and a column a class, not {matrix.shape}")
    for reason, rows in faults(matrix, kind).items():
        hint = "; for logits or distances, give kind=" if kind == "probabilities" and rows.all() else ""
        raise CoverwatchError(f"row {rows.argmax()}: {reason} ({rows.sum():,} of {len(rows):,} rows){hint}")
    return matrix
