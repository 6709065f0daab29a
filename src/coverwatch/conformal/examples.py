"""Labelled examples, as tuning and calibration take them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from coverwatch.conformal.scores import OutputKind, Score, as_distances
from coverwatch.schema.arrays import Bools, Floats, Ints

_BLOCK_CELLS = 1 << 15


def blocks(outputs: Floats) -> list[slice]:
    """Runs of rows that are small enough to stay in the processor's cache while they are scored."""
    step = max(_BLOCK_CELLS // outputs.shape[1], 1)
    return [slice(start, start + step) for start in range(0, max(len(outputs), 1), step)]


class Examples(NamedTuple):
    kind: OutputKind
    outputs: Floats
    classes: Ints
    stays: Ints
    draws: Floats | None

    def take(self, rows: Ints | Bools | slice) -> Examples:
        draws = None if self.draws is None else self.draws[rows]
        return Examples(self.kind, self.outputs[rows], self.classes[rows], self.stays[rows], draws)

    def distances(self) -> Floats:
        return as_distances(self.outputs, self.kind)

    def scores(self, score: Score) -> Floats:
        """The score of each example's true class."""
        parts = map(self.take, blocks(self.outputs))
        return np.concatenate([score.of_class(p.outputs, p.classes, p.draws, self.kind) for p in parts])

    def in_random_stays(self, share: float, rng: np.random.Generator) -> Bools:
        """Which examples belong to a random share of the stays."""
        stays, stay = np.unique(self.stays, return_inverse=True)
        return (rng.permutation(len(stays)) < round(share * len(stays)))[stay]
