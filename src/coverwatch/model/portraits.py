"""What each prototype stands for, in clinical units."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coverwatch.model.encoder import Encoder
from coverwatch.model.features import Features
from coverwatch.model.memory import Memory
from coverwatch.model.stays import LabelledStay, batches, embed, latest_values
from coverwatch.schema.arrays import Floats, Ints
from coverwatch.schema.tasks import UNJUDGED

MIN_SITTERS = 8
"""Quartiles of fewer stays would come close to publishing one patient's values, and are left out."""

_QUARTILES = (0.25, 0.5, 0.75)


class Portraits(NamedTuple):
    """The training hours of each prototype's class that attended to it most, one at random from a stay.

    The variables are the model's, at their latest reading, and then the hours in the ICU.
    """

    quartiles: Floats
    """``[K, N, variables + 1, 3]``, NaN where too few of the stays had a reading."""
    measured: Floats
    """``[K, N, variables + 1]``: the share of the stays that had one."""
    usual: Floats
    """``[variables + 1, 3]``: the quartiles over all training hours, to compare with."""
    stays: Ints
    """``[K, N]``: how many stays each portrait is drawn from."""


def draw_portraits(
    features: Features, encoder: Encoder, memory: Memory, stays: Sequence[LabelledStay]
) -> Portraits:
    rng = np.random.default_rng(0)
    states, sitters = [], defaultdict[tuple[int, int], list[Floats]](list)
    for group in batches([stays[i] for i in rng.permutation(len(stays))]):
        favourites = memory.read(embed(features, encoder, group)).prototypes
        for stay in group:
            length = len(stay.classes)
            hours = stay.first_hour + np.arange(length, dtype=np.float32)
            states.append(np.column_stack([latest_values(stay.values), hours]))
            rows = rng.permutation(np.flatnonzero(stay.classes != UNJUDGED))
            prototypes = zip(
                stay.classes[rows].tolist(), favourites[rows, stay.classes[rows]].tolist(), strict=True
            )
            for prototype, row in dict(zip(prototypes, rows, strict=True)).items():
                sitters[prototype].append(states[-1][row])
            favourites = favourites[length:]
    usual = _quartiles(np.concatenate(states))
    portraits = Portraits(
        quartiles=np.full((*memory.counts.shape, *usual.shape), np.nan, np.float32),
        measured=np.zeros((*memory.counts.shape, len(usual)), np.float32),
        usual=usual,
        stays=np.zeros(memory.counts.shape, np.int64),
    )
    for prototype, own in sitters.items():
        portraits.stays[prototype] = len(own)
        if len(own) >= MIN_SITTERS:
            portraits.quartiles[prototype] = _quartiles(np.array(own))
            portraits.measured[prototype] = np.isfinite(own).mean(axis=0)
    return portraits


def _quartiles(values: Floats) -> Floats:
    """A row for each column. NaN sorts to the end, so the readings come first."""
    counts = np.isfinite(values).sum(axis=0)
    places = np.rint(np.multiply.outer(_QUARTILES, np.maximum(counts - 1, 0))).astype(np.int64)
    quartiles = np.take_along_axis(np.sort(values, axis=0), places, axis=0)
    return np.ascontiguousarray(np.where(counts >= MIN_SITTERS, quartiles, np.nan).T)
