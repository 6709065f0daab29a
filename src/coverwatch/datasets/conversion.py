"""A database that does not fit in memory, converted to a cohort once.

Readings are spilled to disk by group of stays, and each group is then reduced to hourly rows on its own.
"""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from coverwatch.datasets import cache
from coverwatch.datasets.cohort import Cohort
from coverwatch.datasets.files import Member
from coverwatch.datasets.hourly import Rows, assemble, to_hourly, variables_of
from coverwatch.datasets.readings import SCHEMA, Tally
from coverwatch.datasets.source import Progress, Source

STAYS_PER_SHELF = 200
READINGS_PER_GROUP = 4_000_000
"""About 0.5 GB while they are reduced."""


@dataclass(frozen=True)
class Database:
    stays: pl.DataFrame
    readings: Iterable[pl.DataFrame]
    tally: Tally
    derive: Callable[[pl.DataFrame], pl.DataFrame] | None = None
    """From all the readings of some stays, more columns for the table of stays, by ``stay``."""


def convert_once(source: Source, files: Iterable[Member], prepare: Callable[[], Database]) -> Cohort:
    """The cohort of these files, from the cache unless they have changed."""
    return cache.fetch(source, files, lambda folder: _convert(source, prepare(), folder))


def _convert(source: Source, database: Database, folder: Path) -> Cohort:
    stays, tally = database.stays, database.tally
    owners, hours, derived = [np.empty(0, np.int64)], [np.empty(0, np.int64)], []
    with tempfile.TemporaryFile(dir=folder) as scratch, (folder / cache.VALUES).open("wb") as values:
        spill = _Spill(scratch)
        for readings in database.readings:
            spill.add(readings)
        variables = variables_of(stays, spill.measured)
        for readings in spill.groups(source.progress):
            rows = to_hourly(stays, readings, variables, tally)
            values.write(rows.values.data)
            owners.append(rows.stays)
            hours.append(rows.hours)
            if database.derive:
                derived.append(database.derive(readings))
    if derived:
        more = pl.concat(derived)
        stays = stays.with_row_index("stay").join(more, "stay", "left", maintain_order="left").drop("stay")
    rows = Rows(np.concatenate(owners), np.concatenate(hours), np.empty(0, np.float32))  # values are on disk
    return tally.onto(assemble(source.name, stays, variables, rows))


class _Spill:
    """Readings in one scratch file, found again by shelf: a run of consecutive stays."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._chunks: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        self._sizes: defaultdict[int, int] = defaultdict(int)
        self.measured: set[str] = set()

    def add(self, readings: pl.DataFrame) -> None:
        self.measured.update(readings["variable"].unique())
        shelved = readings.with_columns(
            pl.col("variable").to_physical(), shelf=pl.col("stay") // STAYS_PER_SHELF
        ).partition_by("shelf", as_dict=True, include_key=False)
        for (shelf,), chunk in shelved.items():
            packed = chunk.write_ipc_stream(None, compression="lz4").getbuffer()
            self._chunks[shelf].append((self._file.tell(), self._file.write(packed)))
            self._sizes[shelf] += len(chunk)

    def groups(self, progress: Progress) -> Iterator[pl.DataFrame]:
        """All readings of whole stays, in order of stay, a few million at a time."""
        shelves, total, done = sorted(self._chunks), sum(self._sizes.values()), 0
        group: list[pl.DataFrame] = []
        size = 0
        for shelf in shelves:
            for start, length in self._chunks[shelf]:
                self._file.seek(start)
                group.append(pl.read_ipc_stream(self._file.read(length)))
            size += self._sizes[shelf]
            if size >= READINGS_PER_GROUP or shelf == shelves[-1]:
                readings, group = pl.concat(group, rechunk=True), []
                yield readings.with_columns(pl.col("variable").cat.to(SCHEMA["variable"]))
                done, size = done + size, 0
                progress("Making hourly rows", done / total)
