"""Any supported data set to a cohort, recognised by its contents."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from coverwatch.datasets import physionet2019
from coverwatch.datasets.cohort import Cohort
from coverwatch.datasets.selection import select, set_sites
from coverwatch.datasets.source import Progress, Source
from coverwatch.errors import CoverwatchError
from coverwatch.schema.tasks import Task

READERS = (physionet2019,)
"""To add a source, list a module with ``DESCRIPTION``, ``recognises(source)`` and ``read(source)``."""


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
    progress: Progress = Source.progress,
) -> Cohort:
    """Read a folder, an archive (tar or zip) or a single file."""
    source = Source(Path(path), task, Path(mapping) if mapping else None, progress)
    for reader in READERS:
        if reader.recognises(source):
            return set_sites(select(reader.read(source), hospital=hospitals, region=regions), site_by)
    known = "; ".join(reader.DESCRIPTION for reader in READERS)
    raise CoverwatchError(f"{path}: holds no data of a known kind ({known})")
