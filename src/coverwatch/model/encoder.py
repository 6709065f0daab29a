"""The causal convolutional encoder."""

from __future__ import annotations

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


def product(rows: Tensor, weight: Tensor) -> Tensor:
    """``rows @ weight``. BLAS rounds leftover rows differently, so whole tiles make all batches agree."""
    spare = -len(rows) % TILE
    if spare == 0:
        return rows @ weight
    if len(rows) < TILE or torch.is_grad_enabled():
        return (functional.pad(rows, (0, 0, 0, spare)) @ weight)[: len(rows)]
    result = rows.new_empty(len(rows), weight.shape[1])
    torch.mm(rows[: spare - TILE], weight, out=result[: spare - TILE])
    torch.mm(rows[-TILE:], weight, out=result[-TILE:])  # An overlapping last tile saves copying the batch.
    return result


class Dense(nn.Module):
    def __init__(self, inputs: int, outputs: int, gain: float = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, outputs) * gain / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, rows: Tensor) -> Tensor:
        return product(rows, self.weight) + self.bias


class Encoder(nn.Module):
    """An input layer, residual causal convolutions, and a linear map into the prototypes' space."""

    def __init__(self, inputs: int, architecture: Architecture, dropout: float = 0) -> None:
        super().__init__()
        width = architecture.width
        self.architecture = architecture
        self.dropout = dropout
        self.entry = Dense(inputs, width, gain=0.5)
        self.convolutions = nn.ModuleList(Dense(k * width, width, gain=0.2) for k in architecture.kernels)
        self.exit = Dense(width, width, gain=0.3)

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
        """Dropout, at a third of the cost of torch's own on a CPU."""
        if not self.training:
            return rows
        return rows * torch.rand_like(rows).ge_(self.dropout).div_(1 - self.dropout)
