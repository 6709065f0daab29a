"""Any supported data set to a cohort, recognised by its contents."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from coverwatch.datasets import eicu as eicu_tables
from coverwatch.datasets import mimic3, own, physionet2012, physionet2019, scores, yaib
from coverwatch.datasets.cohort import Cohort
from coverwatch.datasets.labels import with_label_table
from coverwatch.datasets.mapping import read_mapping
from coverwatch.datasets.selection import select, set_sites
from coverwatch.datasets.source import Progress, Source, no_progress
from coverwatch.errors import CoverwatchError
from coverwatch.schema.tasks import Task, find_task


class Reader(Protocol):
    """A module that reads one kind of source."""

    DESCRIPTION: str

    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Cohort: ...


DATA_SETS: tuple[Reader, ...] = (eicu_tables, mimic3, yaib, physionet2012, physionet2019)
TABLES: tuple[Reader, ...] = (scores, own)


def read_cohort(
    path: Path | str,
    task: Task | str | None = None,
    *,
    mapping: Path | str | None = None,
    labels: Path | str | None = None,
    eicu: Path | str | None = None,
    hospitals: Sequence[str] = (),
    regions: Sequence[str] = (),
    site_by: str | None = None,
    task_of_measurements: Task | None = None,
    progress: Progress = no_progress,
) -> Cohort:
    """Read a folder, an archive (tar or zip) or a single file, with its labels for a task.

    ``task`` is a task, its name or its TOML file; without one, the source's own is taken. ``mapping`` names
    the columns of your own table, and ``labels`` is a table that replaces the source's labels. ``eicu`` is a
    folder of raw tables to join to a YAIB cohort. All stays have one site, unless ``site_by`` names a trait.
    ``task_of_measurements`` stands in for a missing ``task``, unless the data are a model's outputs.
    """
    task = find_task(task) if isinstance(task, str) else task
    source = Source(Path(path), task, _path(mapping), _path(labels), _path(eicu), progress)
    reader = _recognise(source)
    if task is None and reader is not scores:
        source.task = task_of_measurements
    if source.eicu is not None and reader is not yaib:
        raise CoverwatchError(f"--eicu is for a YAIB cohort, and {path} is not one")
    cohort = replace(reader.read(source), kind=reader.DESCRIPTION.partition(":")[0])
    if source.labels is not None:
        cohort = with_label_table(
            cohort, source.labels, source.task or cohort.task, read_mapping(source.mapping)
        )
    return set_sites(select(cohort, hospital=hospitals, region=regions), site_by)


def _path(file: Path | str | None) -> Path | None:
    return None if file is None else Path(file)


def _recognise(source: Source) -> Reader:
    if source.mapping is not None:
        if not own.recognises(source):
            raise CoverwatchError(f"--mapping is for a table of your own, and {source.path} holds none")
        return own
    found = [reader for reader in DATA_SETS if reader.recognises(source)]
    if len(found) > 1:
        kinds = " and ".join(reader.DESCRIPTION.partition(":")[0] for reader in found)
        raise CoverwatchError(f"{source.path} holds several data sets ({kinds}); name the folder of one")
    if reader := next(iter(found), None) or next((kind for kind in TABLES if kind.recognises(source)), None):
        return reader
    known = "; ".join(reader.DESCRIPTION for reader in (*DATA_SETS, *TABLES))
    raise CoverwatchError(f"{source.path}: holds no data of a known kind ({known})")
