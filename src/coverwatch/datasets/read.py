"""Any supported data set to a cohort, recognised by its contents."""

from __future__ import annotations

from pathlib import Path

from coverwatch.datasets import physionet2019
from coverwatch.datasets.cohort import Cohort
from coverwatch.datasets.files import load_files
from coverwatch.errors import CoverwatchError

READERS = (physionet2019,)
"""To add a source, list a module with ``DESCRIPTION``, ``recognises(files)`` and ``read(name, files)``."""


def read_cohort(path: Path | str) -> Cohort:
    """Read a folder, an archive (tar or zip) or a single file."""
    path = Path(path)
    files = load_files(path)
    for reader in READERS:
        if reader.recognises(files):
            cohort: Cohort = reader.read(path.resolve().name.partition(".")[0], files)
            return cohort
    known = "; ".join(reader.DESCRIPTION for reader in READERS)
    raise CoverwatchError(f"{path}: holds no data of a known kind ({known})")
