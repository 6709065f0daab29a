"""Split conformal prediction: thresholds from calibration scores, and sets from thresholds."""

from __future__ import annotations

import math

import numpy as np

from coverwatch.schema.arrays import Bools, Floats, Ints

_SLACK = 1e-9  # 0.9 * 10 must not round up to 10


def _rank(size: int, alpha: float, stays: int) -> int:
    return math.ceil((1 - alpha) * (stays + 1) / stays * size - _SLACK)


def enough_stays(stays: int, alpha: float) -> bool:
    """Whether this many stays can give a finite threshold."""
    return stays > 0 and _rank(stays, alpha, stays) <= stays


def fewest_stays(alpha: float) -> int:
    """The fewest that are ``enough_stays``.

    >>> fewest_stays(0.1), fewest_stays(0.03)
    (9, 33)
    """
    return max(math.ceil((1 - alpha - _SLACK) / alpha), 1)


def conformal_quantile(scores: Floats, alpha: float, stays: int | None = None) -> float:
    """The threshold that covers a new score with probability ``1 - alpha``.

    The finite-sample correction counts stays, because the hours of one stay are far from independent.
    With one score a stay, the default, this is the usual ``ceil((n + 1)(1 - alpha))``-th smallest.

    >>> conformal_quantile(np.arange(9.0), 0.1), conformal_quantile(np.arange(8.0), 0.1)
    (8.0, inf)
    """
    stays = len(scores) if stays is None else stays
    if not enough_stays(stays, alpha):
        return math.inf
    rank = min(max(_rank(len(scores), alpha, stays), 1), len(scores))
    return float(np.partition(scores, rank - 1)[rank - 1])


def split_by_stay(scores: Floats, stays: Ints) -> list[Floats]:
    """The scores of each stay, given rows that are grouped by stay."""
    return np.split(scores, np.flatnonzero(np.diff(stays)) + 1) if len(scores) else []


def prediction_sets(scores: Floats, thresholds: Floats, fill: bool) -> tuple[Bools, Bools]:
    """Which classes are in each row's set, and which rows had no class within its threshold.

    With ``fill``, such a row gets its best-scoring class, which can only add coverage.
    """
    sets = scores <= thresholds
    poor_fit = np.logical_not(sets.any(axis=1))
    if fill:
        sets[poor_fit, scores[poor_fit].argmin(axis=1)] = True
    return sets, poor_fit
