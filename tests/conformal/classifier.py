"""A synthetic classifier whose later classes are rarer and harder."""

import numpy as np


def simulate(rows, classes=6, seed=0, tail=0.6, sharpness=1):
    """Probabilities and labels. With a sharpness of 1 the probabilities are the true ones."""
    rng = np.random.default_rng(seed)
    logits = 2 * rng.standard_normal((rows, classes)) + np.log(tail) * np.arange(classes)
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    weights = np.exp(sharpness * logits)
    return weights / weights.sum(axis=1, keepdims=True), labels
