"""Notes: what the stay engine tells a stay's site. Any of them may be sent twice without harm."""

from __future__ import annotations

import hashlib
import zlib

import msgspec

from coverwatch.errors import CoverwatchError

_MAX_BYTES = 4 << 20


def pseudonym(stay_id: str) -> str:
    """What a site knows a stay by, so that nothing that outlives the stay holds its id."""
    return hashlib.blake2b(stay_id.encode(), digest_size=9).hexdigest()


class Note(msgspec.Struct, tag=True, kw_only=True, gc=False):
    site: str
    time: int
    stay: str = ""
    """The stay's pseudonym, an ``@``, and when it began, which tells apart two stays that had one id."""
    revision: int = 0
    history: bool = False
    """The stay is from a backfill."""
    v: int = 1

    def encode(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode(self), 1)

    @staticmethod
    def decode(payload: bytes | None) -> Note:
        try:
            note: Note = _decode(zlib.decompressobj().decompress(payload or b"", _MAX_BYTES))
        except (zlib.error, msgspec.DecodeError) as error:
            raise CoverwatchError(f"not an outcome; only Coverwatch writes to this topic ({error})") from None
        if note.v != 1:
            raise CoverwatchError(f"an outcome of version {note.v} needs a newer Coverwatch")
        return note


class Pulse(Note):
    """Readings are arriving."""


class Sighting(Note):
    """A stay's first hours, for the tests that need no label."""

    hours: int
    set_sizes: int
    vagueness: float
    signals: bytes
    """A float32 each."""


class Counts(msgspec.Struct, array_like=True, gc=False):
    """How the sets did over one stay's hours of one class."""

    k: int
    subgroup: str
    """Empty for all of those hours."""
    hours: int
    misses: int
    frozen_misses: int
    """What the model's own thresholds would have missed."""
    set_sizes: int


class Verdict(msgspec.Struct, array_like=True, gc=False):
    counts: Counts
    scores: bytes
    """The true class's float32 score in each hour."""
    thresholds_version: float
    """The mean version that the sets were made with, which tells the site how late this news is."""


class Lesson(msgspec.Struct, gc=False):
    """A labelled stay's consecutive hours, to learn from."""

    first_hour: int
    values: bytes
    classes: bytes
    """An int16 for each hour."""


class Outcome(Note):
    """The whole verdict on a stay so far. A higher revision replaces a lower one."""

    began: int
    ended: int
    complete: bool
    """No more hours are expected to be judged."""
    labelled: bool
    """False for a stay that expired without a label."""
    verdicts: list[Verdict] = msgspec.field(default_factory=list)
    model: int = 0
    """Which of the site's models the scores are from."""
    first_version: int = 0
    """Of the thresholds in the stay's first hour."""
    lesson: Lesson | None = None


_decode = msgspec.msgpack.Decoder(Pulse | Sighting | Outcome).decode
