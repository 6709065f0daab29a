"""Gives each prototype its own kind of hour, without changing what the network predicts.

Left to the classification loss, one prototype of each class ends up with nearly all the attention, and
explains nothing. So the banks are seeded anew from clusters of the embeddings, and then fitted both to attend
as the clusters do and to give the trained network's logits.
"""

from __future__ import annotations

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from coverwatch.model.network import Network
from coverwatch.schema.arrays import Floats, Ints

HOURS = 32_000
"""Shared evenly among the classes."""
HOURS_PER_STEP = 512
CLUSTERING = 0.003
"""The weight of attending as the clusters do, against the squared error of the logits."""
SHARPNESS = 8
"""Of the clusters' soft assignment, per mean squared distance to the nearest centre."""
MAX_SPREAD = 3
"""Of the attention's first logits. Beyond it one prototype takes all, and the others get no gradient."""
PACES = (1, 0.3, 0.1)
"""Of the learning rates. A fast fit is the closest, but can throw all the attention on one prototype."""
SHRINKAGE = 0.1
"""How much of its cluster's distance from the class's mean a prototype starts with."""


def reseed(network: Network, embeddings: Floats, classes: Ints, steps: int, rng: np.random.Generator) -> None:
    """Refit the memory of a trained network to these hours, or leave it as it was if every fit diverges."""
    members = [rng.permutation(np.flatnonzero(classes == k)) for k in range(len(network.prototypes))]
    groups = [torch.from_numpy(embeddings[rows[: HOURS // len(members)]]) for rows in members]
    rows, trained = torch.cat(groups), deepcopy(network.state_dict())
    distances, wanted = network.attend(rows)
    axes = torch.linalg.eigh(rows.T.cov())[1][:, -network.u.shape[1] :]
    for k, group in enumerate(groups):
        if len(group):
            centres, scale = _clusters(group @ axes, network.prototypes.shape[1])
            wanted[:, k] = (-torch.cdist(rows @ axes, centres).square() * SHARPNESS / scale).softmax(1)
            context = network.attend(group)[1][:, k].mean(0) @ network.prototypes[k]
            network.prototypes[k] = context + SHRINKAGE * (centres - centres.mean(0)) @ axes.T
    basis = axes / (rows @ axes).std(0).mean()
    spread = (rows @ basis @ (network.prototypes @ basis).transpose(1, 2)).std(2, correction=0).mean()
    for factor in (network.u, network.v):
        factor.copy_(basis / (spread / MAX_SPREAD).clamp(min=1).sqrt())
    seeded, schedule = deepcopy(network.state_dict()), rng.integers(len(rows), size=(steps, HOURS_PER_STEP))
    for pace in PACES:
        _fit(network, rows, distances, wanted, schedule, pace)
        if _surprise(wanted, network.attend(rows)[1]) < np.log(wanted.shape[2]):  # Beats even attention.
            return
        network.load_state_dict(seeded)
    network.load_state_dict(trained)


def _surprise(wanted: Tensor, attention: Tensor) -> Tensor:
    return -(wanted * attention.log()).sum(2).mean()


def _clusters(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """K-means from the first rows, and the mean squared distance to the nearest centre."""
    centres = rows[torch.arange(count) % len(rows)]
    for _ in range(15):
        gaps, nearest = torch.cdist(rows, centres).min(1)
        members = functional.one_hot(nearest, count).T.float()
        centres = (centres + members @ rows) / (1 + members.sum(1, keepdim=True))
    return centres, gaps.square().mean().clamp(min=1e-3 * rows.var(0, correction=0).sum().item() + 1e-9)


def _fit(
    network: Network, rows: Tensor, distances: Tensor, wanted: Tensor, schedule: Ints, pace: float
) -> None:
    weights = [weight.requires_grad_(True) for weight in (network.prototypes, network.u, network.v)]
    optimiser = torch.optim.Adam(
        [{"params": weights[:1], "lr": 3e-3 * pace}, {"params": weights[1:], "lr": 0.1 * pace}]
    )
    rates = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, len(schedule))
    for chosen in schedule:
        found, attention = network.attend(rows[chosen])
        errors = found - distances[chosen]
        surprise = _surprise(wanted[chosen], attention)
        optimiser.zero_grad()
        torch.autograd.backward(errors.var(1).mean() + CLUSTERING * surprise)
        optimiser.step()
        rates.step()
        network.reserve_last_coordinate()
    network.requires_grad_(False).zero_grad()
