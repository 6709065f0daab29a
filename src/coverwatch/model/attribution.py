"""The gradients behind an explanation: integrated gradients over variables, Grad-CAM over hours."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from coverwatch.model.encoder import WholeStays
from coverwatch.model.folder import Model
from coverwatch.model.memory import Memory, attend
from coverwatch.model.runs import Runs
from coverwatch.schema.arrays import Floats, Ints

STEPS = 64
"""Points on the path from an empty stay to this one."""

_ROWS_PER_PASS = 4096


class Attribution(NamedTuple):
    log_odds: float
    baseline: float
    variables: Floats
    """One for each of the model's variables, then one for the hours in the ICU."""
    hours: Floats
    """One for each of the last hours, as far back as the encoder looks."""


@torch.inference_mode(False)
@torch.enable_grad()  # type: ignore[no-untyped-call]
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
    for points in ((torch.arange(STEPS) + 0.5) / STEPS).split(max(1, _ROWS_PER_PASS // len(rows))):
        path = (points[:, None, None] * rows).requires_grad_()
        slopes += torch.autograd.grad(log_odds(encoder.enter(path.flatten(0, 1))).sum(), path)[0].sum(0)
    by_variable = np.bincount(features.sources, (rows * slopes / STEPS).sum(0).numpy())

    # Grad-CAM averages the gradient over time, which would credit hours that the output cannot see.
    # Taken hour by hour (HiResCAM), it is exact to first order.
    entered = encoder.enter(rows).detach().requires_grad_()
    score = log_odds(entered)
    by_hour = (entered.detach() * torch.autograd.grad(score, entered)[0]).sum(1).numpy()
    baseline = log_odds(encoder.enter(torch.zeros_like(rows)))
    return Attribution(score.item(), baseline.item(), by_variable, by_hour)
