"""Clustered conformal prediction (Ding et al., 2023): classes whose scores look alike share a threshold."""

from __future__ import annotations

import math

import numpy as np

from coverwatch.conformal.examples import Examples
from coverwatch.conformal.pools import EVERYONE, Pool, Pooling, stays_by_class
from coverwatch.conformal.split import fewest_stays
from coverwatch.schema.arrays import Bools, Floats, Ints

_LEVELS = (0.5, 0.6, 0.7, 0.8, 0.9)
_CLASSES_FOR_HALF = 75
"""With this many classes to cluster, the paper's rule gives half of the data to clustering."""


def cluster(
    examples: Examples, scores: Floats, alpha: float, rng: np.random.Generator
) -> tuple[Pooling, Bools]:
    """The pools, and the examples that are left to calibrate them: those that did not choose the clusters."""
    count = examples.outputs.shape[1]
    stays = stays_by_class(examples.classes, examples.stays, count)
    least = max(int(stays.min()), fewest_stays(alpha))
    eligible = int((stays >= least).sum())
    spent = least * eligible // (eligible + _CLASSES_FOR_HALF)
    if spent // 2 < 2:  # There is nothing to choose, so no example is spent on it.
        return pooling_of(np.full(count, -1), alpha), np.ones(len(scores), bool)
    chosen = examples.in_random_stays(spent / least, rng)
    clusters = assign(examples.take(chosen), scores[chosen], spent // 2, alpha)
    return pooling_of(clusters, alpha), ~chosen


def assign(examples: Examples, scores: Floats, clusters: int, alpha: float) -> Ints:
    """Each class's cluster by k-means on the quantiles of its scores, or -1 for a class that is too rare."""
    from sklearn.cluster import KMeans  # It takes a second to import.

    stays = stays_by_class(examples.classes, examples.stays, examples.outputs.shape[1])
    common = np.flatnonzero(stays >= fewest_stays(alpha))
    own = [np.sort(scores[examples.classes == k]) for k in common]
    points = np.array([each[[math.ceil(level * len(each)) - 1 for level in _LEVELS]] for each in own])
    assigned = np.full(len(stays), -1)
    if len(np.unique(points, axis=0)) > clusters:
        means = KMeans(clusters, n_init=10, random_state=0)
        assigned[common] = means.fit_predict(points, sample_weight=np.sqrt(stays[common]))
    return assigned


def pooling_of(clusters: Ints, alpha: float) -> Pooling:
    ladders = [(Pool("group", str(each)), EVERYONE) if each >= 0 else (EVERYONE,) for each in clusters]
    return Pooling.of_ladders(ladders, alpha)
