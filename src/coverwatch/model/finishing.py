"""From a fitted network to what a model needs beside it: counters for its memory, and calibration scores."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from coverwatch.model.consolidation import attended
from coverwatch.model.features import Features
from coverwatch.model.folder import Calibration
from coverwatch.model.memory import Memory
from coverwatch.model.network import Network
from coverwatch.model.stays import LabelledStay, batches, embed_judged
from coverwatch.schema.arrays import Floats

MIN_STAYS_FOR_BIAS = 20
"""A bias fitted to fewer calibration stays would flatter their scores."""

_ROWS_PER_PASS = 4096


def finish(
    features: Features,
    network: Network,
    training: Sequence[LabelledStay],
    calibrating: Sequence[LabelledStay],
) -> tuple[Memory, Floats, Calibration]:
    """Temper the network. Return its memory, each prototype's offset, and the calibration stays' scores."""
    outcomes = np.bincount([stay.outcome for stay in calibrating], minlength=len(network.prototypes))
    embeddings, classes, owners = embed_judged(features, network.encoder, calibrating)
    embeddings *= network.temper(embeddings, classes, outcomes >= MIN_STAYS_FOR_BIAS)
    memory, offsets = _remember(features, network, training)
    parts = np.split(embeddings, range(_ROWS_PER_PASS, len(embeddings), _ROWS_PER_PASS))
    distances = np.concatenate([memory.read(part).distances for part in parts])
    return memory, offsets, Calibration(distances, classes.astype(np.int16), owners)


def _remember(features: Features, network: Network, stays: Sequence[LabelledStay]) -> tuple[Memory, Floats]:
    """The memory with its counters from these stays, and each prototype's offset to its hours' mean."""
    prototypes, u, v = (weight.numpy().copy() for weight in (network.prototypes, network.u, network.v))
    # Each prototype counts itself once: equation 6 divides by the counter.
    counts, sums = np.ones(prototypes.shape[:2]), prototypes.astype(np.float64)
    memory = Memory(prototypes, counts.copy(), u, v)
    for group in batches(stays):
        mass, total = attended(memory, *embed_judged(features, network.encoder, group)[:2])
        counts += mass
        sums += total
    return Memory(prototypes, counts, u, v), (sums / counts[..., None] - prototypes).astype(np.float32)
