"""What each prototype stands for, in clinical units."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coverwatch.model.encoder import Encoder
from coverwatch.model.features import Features
from coverwatch.model.memory import Memory
from coverwatch.model.stays import LabelledStay, batches, embed, latest_values
from coverwatch.schema.arrays import Floats, Ints

SITTERS = 200
"""A portrait is drawn from this many training stays."""
MIN_SITTERS = 8
"""Quartiles of fewer stays would come close to publishing one patient's values, and are left out."""

_QUARTILES = (0.25, 0.5, 0.75)


class Portraits(NamedTuple):
    """Training hours of each prototype's class, drawn in proportion to their attention on it, one a stay.

    The variables are the model's, at their latest reading, and then the hours in the ICU.
    """

    quartiles: Floats
    """``[K, N, variables + 1, 3]``, NaN where too few of the stays had a reading."""
    measured: Floats
    """``[K, N, variables + 1]``: the share of the stays that had one."""
    usual: Floats
    """``[variables + 1, 3]``: the quartiles over all training hours, to compare with."""
    stays: Ints
    """``[K]``: how many stays each portrait of the class is drawn from."""


def draw_portraits(
    features: Features, encoder: Encoder, memory: Memory, stays: Sequence[LabelledStay]
) -> Portraits:
    classes = range(len(memory.counts))
    peaks: list[list[Floats]] = [[] for _ in classes]
    peak_rows: list[list[Ints]] = [[] for _ in classes]
    states, row, rng = [], 0, np.random.default_rng(0)
    for group in batches(stays):
        _, attention = memory.attend(embed(features, encoder, group))
        # The winners of this race are a sample by attention. The keenest hours would be mere extremes.
        attention = attention / rng.standard_exponential(attention.shape, np.float32).clip(1e-20)
        for stay in group:
            length = len(stay.classes)
            for k in np.intersect1d(classes, stay.classes):
                own = np.flatnonzero(stay.classes == k)
                peaks[k].append(attention[own, k].max(axis=0))
                peak_rows[k].append(row + own[attention[own, k].argmax(axis=0)])
            hours = stay.first_hour + np.arange(length, dtype=np.float32)
            states.append(np.column_stack([latest_values(stay.values), hours]))
            attention, row = attention[length:], row + length
    table, size = np.concatenate(states), memory.counts.shape[1]
    sitters = []
    for weights, rows in zip(peaks, peak_rows, strict=True):
        winners = np.argsort(-np.reshape(weights, (-1, size)), axis=0)[:SITTERS]
        sitters.append(table[np.take_along_axis(np.array(rows, int).reshape(-1, size), winners, axis=0)])
    return Portraits(
        quartiles=np.stack([_quartiles(values) for values in sitters]),
        measured=np.array(
            [np.isfinite(values).sum(axis=0) / max(len(values), 1) for values in sitters], np.float32
        ),
        usual=_quartiles(table),
        stays=np.array([len(values) for values in sitters]),
    )


def _quartiles(values: Floats) -> Floats:
    """Over the first axis, which becomes the last. NaN sorts to the end, so the readings come first."""
    if len(values) < MIN_SITTERS:
        return np.full((*values.shape[1:], len(_QUARTILES)), np.nan, np.float32)
    counts = np.isfinite(values).sum(axis=0)
    places = np.rint(np.multiply.outer(_QUARTILES, np.maximum(counts - 1, 0))).astype(np.int64)
    quartiles = np.take_along_axis(np.sort(values, axis=0), places, axis=0)
    return np.moveaxis(np.where(counts >= MIN_SITTERS, quartiles, np.nan), 0, -1)
