"""The gradients behind an explanation: integrated gradients over variables, Grad-CAM over hours."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from coverwatch.model.encoder import WholeStays
from coverwatch.model.folder import Model
from coverwatch.model.memory import Memory, attend
from coverwatch.model.runs import Runs
from coverwatch.schema.arrays import Floats, Ints
from coverwatch.schema.catalogue import CATALOGUE

STEPS = 64
"""Points on the path from an empty stay to this one."""

HOURS = 24
"""How far back the map over hours goes."""

_ROWS_PER_PASS = 4096


class Attribution(NamedTuple):
    log_odds: float
    baseline: float
    variables: Floats
    """One for each of the model's variables, then one for the hours in the ICU."""
    hours: Floats
    """One for the readings of each of the last ``HOURS``."""


@torch.inference_mode(False)
@torch.enable_grad()
def attribute(model: Model, memory: Memory, values: Floats, hours: Ints, target: int) -> Attribution:
    """Share out the last hour's log-odds of the class ``target``."""
    features, encoder = model.features, model.encoder
    shape = encoder.architecture
    reach = len(values) if shape.pooling == "stay" else shape.reach
    rows = torch.from_numpy(features(Runs(np.array([len(values)])), features.levels(values), hours)[-reach:])

    def log_odds(entered: Tensor) -> Tensor:
        """For copies of the stay laid end to end, from the activations of the input layer."""
        past = WholeStays(Runs(np.full(len(entered) // len(rows), len(rows))))
        embeddings = encoder.pool(encoder.convolve(entered, past), past)[len(rows) - 1 :: len(rows)]
        logits = -attend(embeddings, *memory.operands)[0]
        return logits[:, target] - logits[:, torch.arange(logits.shape[1]) != target].logsumexp(1)

    # Unmeasured variables and hour 0 give zeros, so the straight path from zero starts at an empty stay.
    slopes = torch.zeros_like(rows)
    for points in torch.split((torch.arange(STEPS) + 0.5) / STEPS, max(1, _ROWS_PER_PASS // len(rows))):
        path = (points[:, None, None] * rows).requires_grad_()
        slopes += torch.autograd.grad(log_odds(encoder.enter(path.flatten(0, 1))).sum(), path)[0].sum(0)
    by_variable = np.bincount(features.sources, (rows * slopes / STEPS).sum(0).numpy())

    # Earlier readings reach the network mostly through the latest hour's features, so plain Grad-CAM puts
    # nearly all its weight there. Each hour is credited instead with the activation that its readings add.
    entered = encoder.enter(rows).detach().requires_grad_()
    score = log_odds(entered)
    gradient = torch.autograd.grad(score, entered)[0][-HOURS:]
    by_hour = [
        (gradient * (entered[-HOURS:] - encoder.enter(altered[-len(gradient) :]))).sum().item()
        for altered in _without_each_hour(model, values, hours)
    ]
    baseline = log_odds(encoder.enter(torch.zeros_like(rows)))
    return Attribution(score.item(), baseline.item(), by_variable.astype(float), np.array(by_hour))


def _without_each_hour(model: Model, values: Floats, hours: Ints) -> Iterator[Tensor]:
    """The features of the last ``HOURS``, with one of those hours' readings left out at a time."""
    features, start = model.features, max(len(values) - HOURS, 0)
    levels, rings = features.levels(values), features.rings(1)
    if start:
        features(Runs(np.array([start])), levels[:start], hours[:start], rings)
    static = np.array([CATALOGUE[name].static for name in model.variables])
    runs = Runs(np.array([len(values) - start]), starts=np.array([start]))
    for hour in range(len(runs)):
        altered = levels[start:].copy()
        altered[hour] *= static
        yield torch.from_numpy(features(runs, altered, hours[start:], deepcopy(rings)))
