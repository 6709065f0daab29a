"""What keeps a fine-tuned model close to the original on the original's patients, without their data.

The mean squared change that new input weights make to the input layer's output, over the training hours,
depends on those hours only through their features' second moments. A model stores these, and fine-tuning
pays for that change. It is left free in the directions in which a site differs from the training data.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from coverwatch.model.encoder import Dense
from coverwatch.model.features import Features
from coverwatch.model.stays import LabelledStay, batches, stack
from coverwatch.schema.arrays import Floats

_RIDGE = 1e-2
"""No direction is wholly free, not even that of a feature which training never saw."""


def second_moments(features: Features, stays: Sequence[LabelledStay]) -> Floats:
    """The mean outer product of an hour's features and a constant 1, as its lower triangle."""
    sums = np.zeros((features.width + 1,) * 2)
    for runs, values, hours, _ in map(stack, batches(stays)):
        rows = np.pad(features(runs, features.levels(values), hours), ((0, 0), (0, 1)), constant_values=1)
        sums += rows.T @ rows
    triangle: Floats = (sums / sums[-1, -1])[np.tril_indices(len(sums))].astype(np.float32)
    return triangle


def anchor(layer: Dense, moments: Floats, strength: float) -> Callable[[], Tensor]:
    """A penalty on how far the layer's output will have moved from now on, relative to its size."""

    def weights() -> Tensor:
        return torch.cat([layer.weight, layer.bias[None]])

    start = weights().detach()
    lower = torch.zeros(len(start), len(start))
    lower[np.tril_indices(len(start))] = torch.tensor(moments)
    metric = lower + lower.tril(-1).T + _RIDGE * torch.eye(len(start))

    def size(matrix: Tensor) -> Tensor:
        return (metric @ matrix * matrix).sum()

    scale = strength / size(start)
    return lambda: scale * size(weights() - start)
