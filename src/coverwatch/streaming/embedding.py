"""Runs the encoder over the hours that stays are owed, each from where it left off."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from coverwatch.model.stream import Stream
from coverwatch.schema.arrays import Floats
from coverwatch.schema.events import unpack_rows
from coverwatch.streaming.stay import Stay

ROWS_PER_PASS = 4_096
"""Keeps the activations of a backfill, or of a worker that rebuilds its cache, in a few megabytes."""


def embed_owed(stream: Stream, stays: Sequence[Stay], blank: bytes) -> Floats:
    parts = []
    runs: list[int] = []  # Four numbers a stay.
    rows: list[bytes] = []
    wanted: list[int] = []
    for stay in stays:
        head = stay.head
        if stay.carry is None or stay.stream is not stream:
            stay.stream, stay.carry, stay.encoded_to = stream, stream.open(), head.first_hour - 1
        first, last = min(stay.encoded_to + 1, stay.owed[0].hour), head.last_hour
        runs += stay.carry.slot, first - head.first_hour, last - first + 1, first + head.earlier_hours
        for issue in stay.owed:
            wanted.append(len(rows) + issue.hour - first)
        rows += stay.inputs(first, last, blank)
        stay.encoded_to = last
        if len(rows) >= ROWS_PER_PASS or stay is stays[-1]:
            slots, starts, lengths, first_hours = np.array(runs).reshape(-1, 4).T
            hours = np.arange(len(rows)) + np.repeat(first_hours - (np.cumsum(lengths) - lengths), lengths)
            parts.append(stream.encode(slots, starts, lengths, unpack_rows(rows), hours)[wanted])
            runs, rows, wanted = [], [], []
    return np.concatenate(parts)
