"""Frequency-weighted consolidation: how labelled stays move the memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from coverwatch.model.folder import Model
from coverwatch.model.memory import Memory
from coverwatch.model.stays import LabelledStay, embed
from coverwatch.schema.arrays import Floats, Ints
from coverwatch.schema.tasks import UNJUDGED

__all__ = ["LabelledStay", "consolidate"]

ETA, ETA_TENSOR, EPSILON = 0.01, 0.001, 1e-8
"""The paper's rates."""

SAFE_DECAY = 0.995
SAFE_FOLLOW = 0.3
"""The share of a change in its patients that a prototype follows. Wrong labels look like such a change."""
SAFE_FLOOR = 200.0
"""Hours of attention that every prototype is credited with, so that one stay cannot carry off a rare one."""


def consolidate(
    model: Model, memory: Memory, stays: Sequence[LabelledStay], rule: Literal["safe", "paper"]
) -> Memory:
    """The next version of the memory, after these stays."""
    stays = [stay for stay in stays if stay.outcome != UNJUDGED]
    if stays:
        memory = {"safe": _safe, "paper": _paper}[rule](model, memory, stays)
    return replace(memory, version=memory.version + 1)


def attended(memory: Memory, embeddings: Floats, classes: Ints) -> tuple[Floats, Floats]:
    """Each prototype's attention from the hours of its class, and their embeddings summed by it."""
    _, attention = memory.attend(embeddings)
    weights = attention * (classes[:, None] == np.arange(len(memory.counts)))[..., None]
    return weights.sum(axis=0, dtype=np.float64), np.tensordot(weights, embeddings, (0, 0))


def _safe(model: Model, memory: Memory, stays: Sequence[LabelledStay]) -> Memory:
    """Equation 6 with each step weighted by attention, counters that decay, and T left alone.

    Training puts a prototype where it separates the classes, not at the mean of the hours that attend
    to it. Keeping that offset makes the trained memory the fixed point on unshifted data: a prototype
    follows a change in its patients, and nothing else.
    """
    embeddings = embed(model.features, model.encoder, stays)
    mass, sums = attended(memory, embeddings, np.concatenate([stay.classes for stay in stays]))
    present = mass.sum(axis=1, keepdims=True) > 0
    counts = np.where(present, SAFE_DECAY, 1) * memory.counts + mass
    trained = model.memory.prototypes
    change = sums - mass[..., None] * (trained + model.offsets)
    pull = SAFE_FOLLOW * change - mass[..., None] * (memory.prototypes - trained)
    prototypes = memory.prototypes + pull / (counts[..., None] + SAFE_FLOOR)
    return replace(memory, prototypes=prototypes.astype(np.float32), counts=counts)


def _paper(model: Model, memory: Memory, stays: Sequence[LabelledStay]) -> Memory:
    """Equations 6 to 8, a stay at a time. A record runs to its last judged hour, and has that hour's class.

    The steps are too small for float32, so this memory is kept in float64.
    """
    states = embed(model.features, model.encoder, stays, pooled=False).astype(np.float64)
    records = np.split(states, np.cumsum([len(stay.classes) for stay in stays])[:-1])
    prototypes, counts, tensor = memory.prototypes.astype(np.float64), memory.counts.copy(), memory.tensor
    for stay, record in zip(stays, records, strict=True):
        hidden = record[: np.flatnonzero(stay.classes != UNJUDGED)[-1] + 1]
        mean, bank, frequency = hidden.mean(axis=0), prototypes[stay.outcome], counts[stay.outcome]
        logits = hidden @ tensor @ bank.T
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        bank += ETA / (frequency[:, None] + EPSILON) * (mean - bank)  # eq. 6
        frequency += (weights / weights.sum(axis=1, keepdims=True)).sum(axis=0)  # eq. 7
        tensor += ETA_TENSOR / (counts.sum() + EPSILON) * (np.outer(mean, mean) - tensor)  # eq. 8
    return Memory(prototypes, counts, tensor, None, memory.version)
