"""Hourly AUROC, with an uncertainty that counts stays."""

from __future__ import annotations

import numpy as np

from coverwatch.conformal.scores import normalised_distance
from coverwatch.schema.arrays import Floats, Ints


def auroc(distances: Floats, classes: Ints, stays: Ints, weights: Floats) -> Floats:
    """The mean over classes of each one's AUROC against the rest, for each row of stay ``weights``.

    A row of ones gives the plain figure, and rows of random weights a bootstrap over stays.

    >>> distances = np.array([[0.0, 3], [0, 2], [0, 2], [0, 1]])
    >>> auroc(distances, np.array([0, 0, 1, 1]), np.arange(4), np.ones((1, 4))).tolist()
    [0.875]
    """
    scores, present = normalised_distance(distances), np.unique(classes)
    areas = []
    for k in present[-1:] if distances.shape[1] == 2 else present:  # Two classes have the same area.
        levels, level = np.unique(scores[:, k], return_inverse=True)
        bins = 2 * level + (classes == k)
        for weight in weights:
            others, own = np.bincount(bins, weight[stays], 2 * len(levels)).reshape(-1, 2).T
            areas.append(others @ (own.cumsum() - own / 2) / (own.sum() * others.sum()))
    mean: Floats = np.reshape(areas, (-1, len(weights))).mean(axis=0)
    return mean
