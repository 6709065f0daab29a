"""Nonconformity scores: the lower a class scores, the better it fits."""

from __future__ import annotations

import numpy as np

from coverwatch.schema.arrays import Floats


def normalised_distance(distances: Floats) -> Floats:
    """Minus the log of the softmax of minus the distances, so that ``exp(-score)`` is a probability.

    A raw distance is large for every class when the patient is merely unusual; this one only says which
    class is nearer. It ranks hours as one minus the probability does, without the ties that rounding
    gives that score near zero and one.

    >>> np.exp(-normalised_distance(np.array([[5.0, 5.0]]))).round(3).tolist()
    [[0.5, 0.5]]
    """
    excess = distances.astype(np.float64) - distances.min(axis=1, keepdims=True)
    scores: Floats = excess + np.log(np.exp(-excess).sum(axis=1, keepdims=True))
    return scores.astype(np.float32)
