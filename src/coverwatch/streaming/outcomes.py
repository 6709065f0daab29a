"""Outcomes: the verdict on a stay's sets, which the stay engine sends to the stay's site."""

from __future__ import annotations

import zlib
from typing import Self

import msgspec

from coverwatch.errors import CoverwatchError

_MAX_BYTES = 4 << 20


class Counts(msgspec.Struct, array_like=True, gc=False):
    """How the sets did over one stay's hours of one class."""

    hours: int
    misses: int
    frozen_misses: int
    """What the model's own thresholds would have missed."""
    set_sizes: int


class Verdict(msgspec.Struct, gc=False):
    counts: Counts
    scores: bytes
    """The true class's float32 score in each hour."""
    thresholds_version: float
    """The mean version that the sets were made with, which tells the site how late this news is."""


class Lesson(msgspec.Struct, gc=False):
    """A labelled stay's consecutive hours, for consolidation."""

    first_hour: int
    values: bytes
    classes: bytes
    """An int16 for each hour."""


class Outcome(msgspec.Struct, gc=False):
    """The whole verdict so far. A higher revision replaces a lower one, so resending is harmless."""

    site: str
    stay: str
    revision: int
    time: int
    began: int
    ended: int
    complete: bool
    """No more hours are expected to be judged."""
    labelled: bool
    """False for a stay that expired without a label."""
    verdicts: dict[int, Verdict]
    """By class."""
    first_version: int = 0
    """Of the thresholds in the stay's first hour."""
    lesson: Lesson | None = None
    v: int = 1

    def encode(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode(self), 1)

    @classmethod
    def decode(cls, payload: bytes | None) -> Self:
        try:
            packed = zlib.decompressobj().decompress(payload or b"", _MAX_BYTES)
            outcome = msgspec.msgpack.decode(packed, type=cls)
        except (zlib.error, msgspec.DecodeError) as error:
            raise CoverwatchError(f"not an outcome; only Coverwatch writes to this topic ({error})") from None
        if outcome.v != 1:
            raise CoverwatchError(f"an outcome of version {outcome.v} needs a newer Coverwatch")
        return outcome
