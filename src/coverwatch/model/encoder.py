"""The causal convolutional encoder."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, Protocol

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn
from torch.nn import functional

from coverwatch.model.runs import Runs

TILE = 16


class Architecture(BaseModel):
    """The sizes are the paper's."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    width: int = Field(default=128, ge=1, le=4096)
    kernels: tuple[Literal[1, 3, 5, 7, 9], ...] = Field(default=(3, 5, 7), max_length=32)
    prototypes: int = Field(default=64, ge=1)
    rank: int = Field(default=32, ge=1)
    pooling: Literal["none", "stay"] = "none"
    """``stay`` is the paper's mean of the hidden states, over the stay so far."""

    @property
    def reach(self) -> int:
        """How many hours' features a hidden state depends on."""
        return 1 + sum(kernel - 1 for kernel in self.kernels)


class Past(Protocol):
    """How the encoder looks back from the rows of a batch."""

    def window(self, layer: int, rows: Tensor, kernel: int) -> Tensor:
        """Each row and the ``kernel - 1`` before it, newest first, side by side; zeros before the stay."""

    def running_mean(self, rows: Tensor) -> Tensor:
        """The mean of each stay's rows so far."""


class WholeStays:
    """The past of stays that are in the batch from their first hour. Gradients flow through it."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    def window(self, layer: int, rows: Tensor, kernel: int) -> Tensor:
        lags = np.arange(kernel)
        index = (np.arange(1, len(rows) + 1)[:, None] - lags) * (lags <= self._runs.step[:, None])
        padded = functional.pad(rows, (0, 0, 1, 0))
        return padded.index_select(0, torch.as_tensor(index.ravel(), device=rows.device)).view(len(rows), -1)

    def running_mean(self, rows: Tensor) -> Tensor:
        runs = self._runs
        sums = functional.pad(rows.double().cumsum(0), (0, 0, 1, 0))
        hours = torch.as_tensor(runs.step + 1, device=rows.device)[:, None]
        return ((sums[1:] - sums[runs.first_rows[runs.run]]) / hours).float()


def whole_tiles(rows: Tensor) -> Tensor:
    """BLAS rounds leftover rows differently, so padding with zeros makes all batches agree to the bit."""
    return functional.pad(rows, (0, 0, 0, -len(rows) % TILE)) if len(rows) % TILE else rows


def product(rows: Tensor, weight: Tensor) -> Tensor:
    """``rows @ weight``, the same in any batch."""
    return (whole_tiles(rows) @ weight)[: len(rows)] if len(rows) % TILE else rows @ weight


class Dense(nn.Module):
    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(torch.zeros(weight.shape[1]))

    def forward(self, rows: Tensor) -> Tensor:
        return product(rows, self.weight).add_(self.bias)


class Encoder(nn.Module):
    """An input layer, residual causal convolutions, and a linear map into the prototypes' space."""

    def __init__(
        self, inputs: int, architecture: Architecture, generator: torch.Generator | None = None
    ) -> None:
        super().__init__()
        width, generator = architecture.width, generator or torch.Generator()

        def layer(fan_in: int, gain: float) -> Dense:
            return Dense(torch.randn(fan_in, width, generator=generator) * gain / fan_in**0.5)

        self.architecture = architecture
        self.entry = layer(inputs, gain=0.5)
        self.convolutions = nn.ModuleList(layer(k * width, gain=0.2) for k in architecture.kernels)
        self.exit = layer(width, gain=0.3)
        self._dropout: tuple[float, torch.Generator] | None = None

    @contextmanager
    def dropping(self, rate: float, noise: torch.Generator) -> Iterator[None]:
        """Apply dropout meanwhile, from a generator that no other thread draws on."""
        self._dropout = (rate, noise) if rate else None
        try:
            yield
        finally:
            self._dropout = None

    def enter(self, features: Tensor) -> Tensor:
        return self._thin(self.entry(features).relu_())

    def convolve(self, rows: Tensor, past: Past) -> Tensor:
        for layer, kernel in enumerate(self.architecture.kernels):
            rows = rows + self._thin(self.convolutions[layer](past.window(layer, rows, kernel)).relu_())
        states: Tensor = self.exit(rows)
        return states

    def pool(self, states: Tensor, past: Past) -> Tensor:
        return past.running_mean(states) if self.architecture.pooling == "stay" else states

    def hidden(self, features: Tensor, past: Past) -> Tensor:
        """The paper's hidden states, one per hour."""
        return self.convolve(self.enter(features), past)

    def forward(self, features: Tensor, past: Past) -> Tensor:
        return self.pool(self.hidden(features, past), past)

    def _thin(self, rows: Tensor) -> Tensor:
        if self._dropout is None:
            return rows
        rate, noise = self._dropout
        return rows * torch.rand(rows.shape, generator=noise, device=rows.device).ge_(rate).div_(1 - rate)
