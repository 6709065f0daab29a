"""What training minimises."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from coverwatch.model.encoder import WholeStays
from coverwatch.model.network import HORIZONS, Network
from coverwatch.model.recipe import Recipe
from coverwatch.model.runs import Runs
from coverwatch.schema.arrays import Floats, Ints
from coverwatch.schema.tasks import UNJUDGED

FORECAST_HOURS = 6


@dataclass(frozen=True)
class Objective:
    network: Network
    recipe: Recipe
    boost: Tensor
    """Rare classes weigh this much more. Adding its log to the logits keeps the probabilities natural."""

    def __call__(
        self, runs: Runs, rows: Floats, classes: Ints, weights: Floats, taught: Floats | None
    ) -> Tensor:
        """The loss on whole stays, from each hour's features, class, weight and teacher's probabilities."""
        network, recipe = self.network, self.recipe
        inputs, targets = self._tensor(rows), self._tensor(_targets(classes, runs))
        embeddings = network.encoder(inputs, WholeStays(runs))
        distances, _ = network.attend(embeddings)
        losses = self._surprise(-distances, targets[:, 0])
        if recipe.horizons:
            ahead = network.ahead(embeddings).view(len(rows) * len(HORIZONS), -1)
            later = self._surprise(ahead, targets[:, 1:].flatten()).view(len(rows), -1)
            losses = losses + recipe.horizons * later.mean(1)
        if taught is not None:
            losses = losses.lerp(self._surprise(-distances, self._tensor(taught)), recipe.teacher)
        losses = losses + recipe.pull * distances.gather(1, targets[:, :1])[:, 0]
        shares = self._tensor((weights * (classes != UNJUDGED)).astype(np.float32))
        loss = losses @ shares / shares.sum()

        sampled = np.flatnonzero(runs.position + FORECAST_HOURS < runs.lengths[runs.run])[::3]
        if recipe.forecast and len(sampled):
            errors = network.forecast(embeddings[sampled]) - inputs[sampled + FORECAST_HOURS]
            loss = loss + recipe.forecast * errors.square().mean()
        if recipe.spread:  # Detached: bending the embedding to the prototypes costs accuracy.
            loss = loss - recipe.spread * _information(network.attend(embeddings.detach())[1], targets[:, 0])
        return loss

    def _surprise(self, logits: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(logits + self.boost.log(), targets, self.boost, reduction="none")

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.boost.device)


def _targets(classes: Ints, runs: Runs) -> Ints:
    """Each hour's class, now and at each horizon. The latest judged hour speaks for those after it."""
    rows = np.arange(len(classes))
    latest = np.maximum.accumulate(np.where(classes != UNJUDGED, rows, 0))
    last_rows = (runs.first_rows + runs.lengths - 1)[runs.run]
    later = np.minimum(rows[:, None] + np.array([0, *HORIZONS]), last_rows[:, None])
    targets: Ints = np.maximum(classes[latest[later]], 0)
    return targets


def _information(attention: Tensor, classes: Tensor) -> Tensor:
    """High when each hour attends to few of its class's prototypes, and every prototype is in use."""
    own = attention[torch.arange(len(classes)), classes]
    members = functional.one_hot(torch.unique(classes, return_inverse=True)[1]).T.float()
    means = members / members.sum(1, keepdim=True)
    information: Tensor = means @ (own * own.log()).sum(1) + (means @ own).log().mean(1)
    return 2 * information.mean()
