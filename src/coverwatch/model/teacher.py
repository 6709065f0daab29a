"""Boosted trees as a teacher. On sparse tables they beat a network that learns from the labels alone."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from coverwatch.model.features import Features
from coverwatch.model.stays import LabelledStay, batches, stack
from coverwatch.schema.arrays import Floats, Ints
from coverwatch.schema.tasks import UNJUDGED

MIN_STAYS = 500
"""Of each of the two outcomes. The trees' settings were chosen on more than that."""
FOLDS = 4
TREES = {
    "objective": "binary",
    "learning_rate": 0.05,
    "num_iterations": 300,
    "num_leaves": 16,
    "min_data_in_leaf": 200,
    "feature_fraction": 0.1,
    "bagging_fraction": 0.7,
    "bagging_freq": 1,
    "lambda_l2": 100,
    "max_bin": 63,
    "force_col_wise": True,
    "deterministic": True,
    "verbose": -1,
}
FORESTS = (TREES, TREES | {"extra_trees": True, "num_iterations": 500, "num_leaves": 24})

_HOURS = np.array([65_000, 15_000])
"""How many hours of the commoner and of the rarer class a forest sees, at most."""


def can_teach(outcomes: Ints, classes: int) -> bool:
    return classes == 2 and bool(np.bincount(outcomes, minlength=classes).min() >= MIN_STAYS)


def teach(stays: Sequence[LabelledStay], features: Features, rng: np.random.Generator) -> list[Floats]:
    """For each stay, its hours' probabilities of the two classes, from trees that have not seen it."""
    import lightgbm  # Only training needs it, and it is slow to import.

    lengths = [len(stay.classes) for stay in stays]
    classes = np.concatenate([stay.classes for stay in stays])
    folds = np.repeat(rng.permutation(len(stays)) % FOLDS, lengths)
    counts = np.bincount(classes[classes != UNJUDGED])
    rates = np.minimum(1, _HOURS[np.argsort(-counts)] / counts)
    rows = feature_rows(features, stays)
    log_odds = np.zeros(len(classes))
    for fold in range(FOLDS):
        unseen = folds == fold
        for settings in FORESTS:
            drawn = ~unseen & (classes != UNJUDGED) & (rng.random(len(classes)) < rates[classes])
            examples = lightgbm.Dataset(rows[drawn].astype(np.float32), classes[drawn])
            forest = lightgbm.train(settings | {"seed": int(rng.integers(2**31))}, examples)
            log_odds[unseen] += np.asarray(forest.predict(rows[unseen].astype(np.float32), raw_score=True))
    second = 1 / (1 + np.exp(-log_odds / len(FORESTS)) * rates[1] / rates[0])
    return np.split(np.column_stack([1 - second, second]).astype(np.float32), np.cumsum(lengths)[:-1])


def feature_rows(features: Features, stays: Sequence[LabelledStay]) -> Floats:
    """The features of every hour. Half precision is finer than the trees' bins, and halves the memory."""
    rows, start = np.empty((sum(len(stay.classes) for stay in stays), features.width), np.float16), 0
    for runs, values, hours, _ in map(stack, batches(stays)):
        rows[start : start + len(runs)] = features(runs, features.levels(values), hours)
        start += len(runs)
    return rows
