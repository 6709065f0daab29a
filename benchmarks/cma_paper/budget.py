"""One training budget for every model."""

import sys
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from benchmarks.cma_paper.inputs import PaperInputs
from benchmarks.model_data import Stays
from coverwatch.model.fitting import draw_steps
from coverwatch.model.recipe import Recipe
from coverwatch.model.stays import batches, class_shares, stack


def trained(
    make: Callable[[int], nn.Module], inputs: PaperInputs, stays: Stays, epochs: int, seed: int
) -> nn.Module:
    """Adam on the hourly cross-entropy, with the rare class weighted up and the logits corrected for it."""
    torch.manual_seed(seed)
    start, network, prior = time.process_time(), make(inputs.width), class_shares(stays, 2)
    outcomes = np.array([stay.outcome for stay in stays])
    steps, weights = draw_steps(
        outcomes, Recipe(epochs=epochs, stays_per_step=64), np.random.default_rng(seed)
    )
    optimiser = torch.optim.Adam(network.parameters(), 1e-3)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(np.exp(-10 / len(steps))))
    boost = torch.tensor((prior.max() / prior) ** 0.5, dtype=torch.float32)
    for chosen in steps:
        runs, values, hours, classes = stack([stays[i] for i in chosen])
        logits = network(torch.from_numpy(inputs(runs, inputs.levels(values), hours)), runs)
        losses = functional.cross_entropy(
            logits + boost.log(), torch.from_numpy(classes), boost, reduction="none"
        )
        shares = torch.tensor(weights[chosen][runs.run], dtype=torch.float32)
        optimiser.zero_grad()
        (losses @ shares / shares.sum()).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        average.update_parameters(network)
    seconds = time.process_time() - start
    print(f"{type(network).__name__}: {len(steps)} steps, {seconds:.0f} s of CPU", file=sys.stderr)
    return average.module.eval().requires_grad_(False)


def logits_of(network: nn.Module, inputs: PaperInputs, stays: Stays) -> np.ndarray:
    parts = []
    for runs, values, hours, _ in map(stack, batches(stays)):
        parts.append(network(torch.from_numpy(inputs(runs, inputs.levels(values), hours)), runs).numpy())
    return np.concatenate(parts)
