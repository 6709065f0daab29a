"""The memory banks, and the attention that reads them (equations 1 to 4)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy
import torch
from safetensors import SafetensorError
from torch import Tensor

from coverwatch.errors import CoverwatchError
from coverwatch.model.encoder import product, whole_tiles
from coverwatch.schema.arrays import Floats, Ints

FORMAT = 1

_SMALL_BANK = 8
_FAINTEST = 60.0
"""Weights stop falling at e**-60 of the largest. Below that lie subnormal floats, which are slow."""


class Recall(NamedTuple):
    """A row per embedding, a column per class."""

    distances: Floats
    """Equation 4. Their negatives' softmax is the probability of each class."""
    prototypes: Ints
    """The most attended prototype."""
    attention: Floats
    """That prototype's weight."""


def attend(embeddings: Tensor, keys: Tensor, prototypes: Tensor) -> tuple[Tensor, Tensor]:
    """Distances ``[rows, K]`` and attention ``[rows, K, N]``, given ``keys``: T m, a column a prototype."""
    logits = product(embeddings, keys).view(len(embeddings), *prototypes.shape[:2])  # eq. 2
    floor = logits.detach().amax(2, keepdim=True) - _FAINTEST
    attention = logits.clamp(min=floor).softmax(2)  # eq. 1
    if prototypes.shape[1] <= _SMALL_BANK:
        return _expanded_distances(embeddings, attention, prototypes), attention
    contexts = (product(attention[:, k], bank) for k, bank in enumerate(prototypes))  # eq. 3
    return torch.stack([(c - embeddings).square().sum(1) for c in contexts], dim=1), attention  # eq. 4


def _expanded_distances(embeddings: Tensor, attention: Tensor, prototypes: Tensor) -> Tensor:
    """Equation 4 multiplied out, which for many small banks is far cheaper than forming every context."""
    overlaps = product(embeddings, prototypes.flatten(0, 1).T.contiguous()).view(attention.shape)
    gram = prototypes @ prototypes.transpose(1, 2)
    mixed = sum(attention[:, :, i, None] * gram[:, i] for i in range(gram.shape[1]))
    return (attention * (mixed - 2 * overlaps)).sum(2) + embeddings.square().sum(1, keepdim=True)


@dataclass(frozen=True, eq=False)
class Memory:
    prototypes: Floats
    """``[K, N, d]``: a bank for each class."""
    counts: Floats
    """``[K, N]``: the attention that each prototype has had, the paper's f."""
    u: Floats
    v: Floats | None
    """The tensor T is ``u @ v.T``. Equation 8 ends the factorisation: ``u`` is then T and ``v`` is None."""
    version: int = 0
    """0 as trained, and one more for each consolidation."""

    def __post_init__(self) -> None:
        classes, size, width = self.prototypes.shape
        v_shape = (width, width) if self.v is None else self.v.shape
        if self.counts.shape != (classes, size) or self.u.shape != v_shape or len(self.u) != width:
            raise ValueError("the shapes of the memory's arrays disagree")
        for array in self._arrays().values():
            if not np.isfinite(array).all():
                raise ValueError("the memory holds numbers that are not finite")
            array.flags.writeable = False

    @property
    def tensor(self) -> Floats:
        """T in full."""
        u = self.u.astype(np.float64)
        return u if self.v is None else u @ self.v.T

    def read(self, embeddings: Floats) -> Recall:
        distances, attention = self.attend(embeddings)
        best = attention.argmax(axis=2)
        return Recall(distances, best, np.take_along_axis(attention, best[..., None], axis=2)[..., 0])

    def attend(self, embeddings: Floats) -> tuple[Floats, Floats]:
        """Distances ``[rows, K]``, and the attention on every prototype ``[rows, K, N]``."""
        operands = self.operands  # Made outside inference mode, so that gradients can pass them later.
        with torch.inference_mode():
            rows = torch.from_numpy(np.require(embeddings, np.float32, ["C", "W"]))
            distances, attention = attend(whole_tiles(rows), *operands)
        return distances.numpy()[: len(rows)], attention.numpy()[: len(rows)]

    def to_bytes(self) -> bytes:
        arrays = {name: np.ascontiguousarray(array) for name, array in self._arrays().items()}
        return safetensors.numpy.save(arrays | {"header": np.array([FORMAT, self.version], np.int64)})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        try:
            arrays = safetensors.numpy.load(content)
            layout, version = arrays["header"].tolist()
            if layout != FORMAT:
                raise CoverwatchError(f"the memory has format {layout}, not {FORMAT}: upgrade Coverwatch")
            return cls(arrays["prototypes"], arrays["counts"], arrays["u"], arrays.get("v"), version)
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise CoverwatchError(f"the memory is damaged: {error}") from error

    def _arrays(self) -> dict[str, Floats]:
        arrays = {"prototypes": self.prototypes, "counts": self.counts, "u": self.u}
        return arrays if self.v is None else arrays | {"v": self.v}

    @cached_property
    def operands(self) -> tuple[Tensor, Tensor]:
        """The keys and prototypes that ``attend`` takes."""
        keys = self.tensor @ self.prototypes.reshape(-1, len(self.u)).T
        return torch.tensor(keys, dtype=torch.float32), torch.tensor(self.prototypes, dtype=torch.float32)
