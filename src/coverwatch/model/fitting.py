"""Gradient descent on a network."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from coverwatch.model.features import MIDDLE, Features
from coverwatch.model.network import Network
from coverwatch.model.objective import Objective
from coverwatch.model.recipe import Recipe
from coverwatch.model.runs import Runs
from coverwatch.model.stays import LabelledStay, class_shares, stack
from coverwatch.schema.arrays import Floats, Ints

Progress = Callable[[int, int, float], None]
"""Called after each step with the steps done, the steps in all, and the step's loss."""


def fit(
    network: Network,
    stays: Sequence[LabelledStay],
    features: Features,
    recipe: Recipe,
    rng: np.random.Generator,
    *,
    taught: Sequence[Floats] | None = None,
    penalty: Callable[[], Tensor] | None = None,
    device: str = "cpu",
    progress: Progress | None = None,
) -> None:
    """Train the network, and leave it on the CPU with the moving average of its weights.

    ``taught`` holds a teacher's probabilities for each stay. No global random state is touched.
    """
    network.to(device).reserve_last_coordinate()
    schedule, stay_weights = draw_steps(np.array([stay.outcome for stay in stays]), recipe, rng)
    trained = [p for p in network.parameters() if p.requires_grad]
    decayed = [p for p in network.encoder.parameters() if p.ndim == 2]
    others = [p for p in trained if all(p is not weight for weight in decayed)]
    groups: list[dict[str, Any]] = [
        {"params": decayed, "weight_decay": recipe.weight_decay},
        {"params": others},
    ]
    optimiser = torch.optim.AdamW(groups, recipe.learning_rate, weight_decay=0, fused=True)
    averages = [p.detach().clone() for p in trained]
    novelty = 1 - math.exp(-3 / (recipe.averaging * len(schedule)))
    prior = class_shares(stays, len(network.prototypes))
    boost = torch.tensor((prior.max() / prior) ** 0.5, dtype=torch.float32, device=device)
    objective, entry = Objective(network, recipe, boost), network.encoder.entry.weight

    noise = torch.Generator(device).manual_seed(int(rng.integers(2**63)))
    with network.encoder.dropping(recipe.dropout, noise):
        for step, chosen in enumerate(schedule, start=1):
            runs, values, hours, classes = stack([stays[i] for i in chosen])
            rows = features(runs, _disturb(features.levels(values), runs, recipe, rng), hours)
            lesson = None if taught is None else np.concatenate([taught[i] for i in chosen])
            loss = objective(runs, rows, classes, stay_weights[chosen][runs.run], lesson)
            if penalty:
                loss = loss + penalty()
            rate = recipe.learning_rate * _rate(step / len(schedule))
            for group in optimiser.param_groups:
                group["lr"] = rate
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            nn.utils.clip_grad_norm_(trained, 1.0)
            optimiser.step()
            network.reserve_last_coordinate()
            entry.data = functional.softshrink(entry.data, recipe.sparsity * rate)
            for average, weight in zip(averages, trained, strict=True):
                average.lerp_(weight.data, novelty)
            if progress:
                progress(step, len(schedule), loss.item())
    for average, weight in zip(averages, trained, strict=True):
        weight.data = average
    network.cpu().requires_grad_(False).zero_grad()


def _rate(done: float) -> float:
    return min(done / 0.05, 1.05 - done)


def draw_steps(outcomes: Ints, recipe: Recipe, rng: np.random.Generator) -> tuple[list[Ints], Floats]:
    """The stays of each step, and the weights that make up for drawing only some of the commonest."""
    common = outcomes == np.bincount(outcomes).argmax()
    many, few = np.flatnonzero(common), np.flatnonzero(~common)
    drawn = min(len(many), max(round(recipe.majority_ratio * len(few)), recipe.stays_per_step))
    turns = np.resize(rng.permutation(many), (recipe.epochs, drawn))
    steps = math.ceil((drawn + len(few)) / recipe.stays_per_step)
    epochs = (rng.permutation(np.concatenate([turn, few])) for turn in turns)
    schedule = [chosen for epoch in epochs for chosen in np.array_split(epoch, steps)]
    return schedule, np.where(common, len(many) / drawn, 1)


def _disturb(levels: Ints, runs: Runs, recipe: Recipe, rng: np.random.Generator) -> Ints:
    """The same stays as another hospital might have charted them."""
    per_stay = (len(runs.lengths), levels.shape[1])
    offsets = rng.normal(0, recipe.jitter * MIDDLE, per_stay).astype(np.int32)
    kept = (levels > 0) & (rng.random(per_stay) >= recipe.variable_dropout)[runs.run]
    kept &= rng.random(levels.shape, np.float32) >= recipe.reading_dropout
    disturbed: Ints = (levels + offsets[runs.run]).clip(1, 2 * MIDDLE - 1) * kept
    return disturbed
