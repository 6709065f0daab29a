"""The encoder over open stays: each new hour costs the same, however long the stay."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from coverwatch.model.encoder import Encoder, whole_tiles
from coverwatch.model.features import Features
from coverwatch.model.runs import Ring, Runs
from coverwatch.schema.arrays import Floats, Ints

_FIXED_POINT = 2.0**30


class Carry:
    """A stay's place in a stream. The slot is free again once nothing refers to this handle."""

    __slots__ = ("_free", "slot")

    def __init__(self, free: list[int]) -> None:
        self._free = free
        self.slot = free.pop()

    def __del__(self) -> None:
        self._free.append(self.slot)


class Stream:
    """What the features and convolutions carry for every open stay. For use by one thread."""

    def __init__(self, features: Features, encoder: Encoder) -> None:
        shape = encoder.architecture
        self._features, self._encoder = features, encoder
        self._summaries = features.rings()
        self._layers = [Ring(kernel - 1, shape.width, np.float32) for kernel in shape.kernels]
        self._pool = Ring(1, shape.width if shape.pooling == "stay" else 0, np.int64)
        self._encoded = np.zeros(0, np.int64)
        self._free: list[int] = []

    def open(self) -> Carry:
        if not self._free:
            self._grow()
        carry = Carry(self._free)
        self._encoded[carry.slot] = 0
        return carry

    def encode(self, slots: Ints, starts: Ints, lengths: Ints, values: Floats, hours: Ints) -> Floats:
        """Embed one run of consecutive hours for each of these stays.

        A run starts at step 0, which resets the slot; at the step after the last one encoded; or at
        that last step again, to revise it. ``values`` are in the catalogue's units, NaN where nothing
        was measured, and ``hours`` are hours in the ICU.
        """
        runs = Runs(*(np.asarray(column, np.int64) for column in (lengths, starts, slots)))
        self._check(runs, values, hours)
        if not len(runs):
            return np.zeros((0, self._encoder.architecture.width), np.float32)
        self._encoded[runs.slots] = runs.starts + runs.lengths
        levels = self._features.levels(np.asarray(values, np.float32))
        features = torch.from_numpy(self._features(runs, levels, np.asarray(hours), self._summaries))
        with torch.inference_mode():
            past = _Carried(runs, self._layers, self._pool)
            return self._encoder.forward(whole_tiles(features), past).numpy()[: len(runs)]

    def _check(self, runs: Runs, values: Floats, hours: Ints) -> None:
        if values.shape != (len(runs), len(self._features.knots)) or len(hours) != len(runs):
            raise ValueError("values and hours need a row per step, and values a column per variable")
        behind = self._encoded[runs.slots] - runs.starts
        if not ((runs.lengths > 0) & ((runs.starts == 0) | (behind == 0) | (behind == 1))).all():
            raise ValueError("a run needs a row, and starts at step 0, the last step encoded or the next")

    def _grow(self) -> None:
        held = len(self._encoded)
        slots = max(64, 2 * held)
        for ring in (*self._summaries, *self._layers, self._pool):
            ring.grow(slots)
        self._encoded = np.pad(self._encoded, (0, slots - held))
        self._free.extend(reversed(range(held, slots)))


class _Carried:
    """The past of a batch whose earlier hours are in rings."""

    def __init__(self, runs: Runs, layers: list[Ring], pool: Ring) -> None:
        self._runs, self._layers, self._pool = runs, layers, pool

    def window(self, layer: int, rows: Tensor, kernel: int) -> Tensor:
        past = self._layers[layer].advance(self._runs, rows.numpy(), np.arange(kernel))
        return torch.from_numpy(past.reshape(len(past), -1))

    def running_mean(self, rows: Tensor) -> Tensor:
        runs = self._runs
        fixed = (rows.numpy()[: len(runs)] * _FIXED_POINT).astype(np.int64)
        sums = runs.running_sum(fixed, self._pool.carried(runs))
        self._pool.advance(runs, sums, np.arange(0))
        return torch.from_numpy(sums / (_FIXED_POINT * (runs.step[:, None] + 1))).float()
