"""Labelled stays as arrays: what training and consolidation learn from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from coverwatch.model.encoder import Encoder, WholeStays
from coverwatch.model.features import Features
from coverwatch.model.runs import Runs
from coverwatch.schema.arrays import Floats, Ints
from coverwatch.schema.tasks import UNJUDGED

_STAYS_PER_BATCH = 128


class LabelledStay(NamedTuple):
    """Consecutive hours of one stay, from its first. A skipped hour is a row of NaN."""

    values: Floats
    first_hour: int
    classes: Ints
    """The class of each hour, or ``UNJUDGED``."""

    @property
    def outcome(self) -> int:
        """The class of the last judged hour, which is the stay's."""
        judged = self.classes[self.classes != UNJUDGED]
        return int(judged[-1]) if len(judged) else UNJUDGED


class Batch(NamedTuple):
    runs: Runs
    values: Floats
    hours: Ints
    classes: Ints


def stack(stays: Sequence[LabelledStay]) -> Batch:
    runs = Runs(np.array([len(stay.classes) for stay in stays]))
    return Batch(
        runs,
        np.concatenate([stay.values for stay in stays], dtype=np.float32),
        np.array([stay.first_hour for stay in stays])[runs.run] + runs.step,
        np.concatenate([stay.classes for stay in stays], dtype=np.int64),
    )


def batches(stays: Sequence[LabelledStay]) -> Iterator[Sequence[LabelledStay]]:
    return (stays[start : start + _STAYS_PER_BATCH] for start in range(0, len(stays), _STAYS_PER_BATCH))


def class_shares(stays: Sequence[LabelledStay], classes: int) -> Floats:
    """Each class's share of the judged hours. One that never occurs counts as one hour."""
    hours = np.concatenate([stay.classes for stay in stays])
    counts = np.maximum(np.bincount(hours[hours != UNJUDGED], minlength=classes), 1)
    shares: Floats = counts / counts.sum()
    return shares


def latest_values(values: Floats) -> Floats:
    """Each variable's latest reading at each hour of one stay, NaN before its first."""
    rows = np.maximum.accumulate(np.arange(len(values))[:, None] * np.isfinite(values), axis=0)
    return np.take_along_axis(values, rows, axis=0)


@torch.no_grad()
def embed(features: Features, encoder: Encoder, stays: Sequence[LabelledStay], pooled: bool = True) -> Floats:
    """The embedding of every hour of these stays, or its hidden state before any pooling."""
    encode = encoder.forward if pooled else encoder.hidden
    parts = []
    for group in batches(stays):
        runs, values, hours, _ = stack(group)
        rows = torch.from_numpy(features(runs, features.levels(values), hours))
        parts.append(encode(rows, WholeStays(runs)).numpy())
    return np.concatenate(parts)


def embed_judged(
    features: Features, encoder: Encoder, stays: Sequence[LabelledStay]
) -> tuple[Floats, Ints, Ints]:
    """The embedding, class and stay of each judged hour."""
    classes = np.concatenate([stay.classes for stay in stays], dtype=np.int64)
    owners = np.repeat(np.arange(len(stays), dtype=np.int32), [len(stay.classes) for stay in stays])
    judged = classes != UNJUDGED
    return embed(features, encoder, stays)[judged], classes[judged], owners[judged]
