"""The encoder and the memory as one trainable module."""

from __future__ import annotations

from copy import deepcopy
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from coverwatch.model.encoder import Architecture, Dense, Encoder
from coverwatch.model.memory import Memory, attend
from coverwatch.schema.arrays import Bools, Floats, Ints

HORIZONS = (6, 18, 48)
"""Auxiliary heads predict the class this many hours ahead."""


class Network(nn.Module):
    """The heads ``ahead`` and ``forecast`` only shape the embedding, and are thrown away after training."""

    def __init__(self, encoder: Encoder, prototypes: Tensor, u: Tensor, v: Tensor) -> None:
        super().__init__()
        self.encoder = encoder
        self.prototypes, self.u, self.v = nn.Parameter(prototypes), nn.Parameter(u), nn.Parameter(v)
        inputs, width = encoder.entry.weight.shape
        self.ahead = Dense(torch.zeros(width, len(HORIZONS) * len(prototypes)))
        self.forecast = Dense(torch.zeros(width, inputs))

    @classmethod
    def new(cls, inputs: int, prior: Floats, architecture: Architecture, generator: torch.Generator) -> Self:
        """Random weights, with the classes as likely as ``prior`` says."""
        width = architecture.width
        encoder = Encoder(inputs, architecture, generator)
        centres = torch.randn(len(prior), 1, width, generator=generator)
        scatter = torch.randn(len(prior), architecture.prototypes, width, generator=generator)
        prototypes = (centres + scatter) / width**0.5
        prototypes[..., -1] = 0
        u = torch.linalg.qr(torch.randn(width, architecture.rank, generator=generator))[0].contiguous()
        means = prototypes.mean(1)
        wanted = torch.tensor(np.log(prior), dtype=torch.float32) + means.square().sum(1)
        with torch.no_grad():
            encoder.exit.bias.copy_(torch.linalg.pinv(2 * means, rtol=0.2) @ (wanted - wanted.mean()))
        return cls(encoder, prototypes, u, u.clone())

    @classmethod
    def around(cls, encoder: Encoder, memory: Memory) -> Self:
        """A copy of a trained model in which only the input layer learns."""
        v = torch.eye(len(memory.u)) if memory.v is None else torch.tensor(memory.v)
        prototypes, u = (torch.tensor(array, dtype=torch.float32) for array in (memory.prototypes, memory.u))
        network = cls(deepcopy(encoder), prototypes, u, v).requires_grad_(False)
        network.encoder.entry.requires_grad_(True)
        return network

    def attend(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        return attend(embeddings, self.u @ (self.prototypes.flatten(0, 1) @ self.v).T, self.prototypes)

    @torch.no_grad()
    def reserve_last_coordinate(self) -> None:
        """Keep training out of it. It takes each class's bias in ``temper``."""
        for weight in (self.encoder.exit.weight, self.encoder.exit.bias, self.prototypes, self.u.T, self.v.T):
            if weight.requires_grad:
                weight[..., -1] = 0

    def temper(self, embeddings: Floats, classes: Ints, biased: Bools) -> float:
        """Make softmax(-distance) calibrated, by a temperature and a bias for each ``biased`` class.

        Both fold into the weights, so that equation 4 stands as written. Scaling the space scales the
        distances. The last coordinate, zero in every embedding and unseen by the attention, takes the
        bias: a bank that stands off along it is farther from every embedding by the same amount.
        Returns the factor by which every embedding has grown.
        """
        parts = torch.split(torch.from_numpy(embeddings), 4096)
        distances = torch.cat([self.attend(part)[0] for part in parts])
        log_scale, bias = torch.zeros(1, requires_grad=True), torch.zeros(len(biased), requires_grad=True)
        optimiser = torch.optim.LBFGS([log_scale, bias], max_iter=30, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            logits = -distances * log_scale.exp() - bias * torch.from_numpy(biased)
            caution = 10 * (log_scale.square().sum() + bias.square().sum())  # Few hours, small change.
            error = functional.cross_entropy(logits, torch.from_numpy(classes)) + caution / len(classes)
            torch.autograd.backward(error)
            return error

        optimiser.step(loss)  # type: ignore[no-untyped-call]
        scale = (log_scale.detach() / 2).exp()
        for weight in (self.encoder.exit.weight, self.encoder.exit.bias, self.prototypes):
            weight.mul_(scale)
        self.u.div_(scale**2)
        total = bias.detach() + self.prototypes[:, :, -1].square().mean(1)
        self.prototypes[:, :, -1] = (total - total.min()).sqrt()[:, None]
        return scale.item()
