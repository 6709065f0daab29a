"""Converted cohorts, kept in a folder that only the user can read. They hold patient data."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs
import polars as pl

from coverwatch.datasets.cohort import Cohort
from coverwatch.datasets.files import Member
from coverwatch.datasets.source import Source
from coverwatch.errors import CoverwatchError
from coverwatch.schema.times import DAY

VALUES = "values.f32"
_DRAFT = "draft-"
_SCHEMA = ("catalogue.py", "units.py", "times.py")
"""With this package, the code that decides what a conversion gives."""


def cache_folder() -> Path:
    return Path(os.environ.get("COVERWATCH_CACHE") or platformdirs.user_cache_path("coverwatch")) / "cohorts"


def fetch(source: Source, files: Iterable[Member], convert: Callable[[Path], Cohort]) -> Cohort:
    """The cached cohort. ``convert`` makes one that is missing, writing ``VALUES`` in the folder it is given.

    A source has one entry, which is replaced when its files or the readers' code change.
    """
    root = cache_folder()
    place = _digest(os.fsencode(source.path.resolve()))
    stamps = sorted((file.name.name, file.size, file.changed) for file in files)
    entry = root / f"{place}-{_digest(json.dumps(stamps).encode(), *_code())}"
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        root.chmod(0o700)
        with suppress(OSError, ValueError, KeyError, pl.exceptions.PolarsError):
            return _load(source.name, entry)
        _clear(root, place)
        with tempfile.TemporaryDirectory(prefix=_DRAFT, dir=root, ignore_cleanup_errors=True) as name:
            _save(convert(draft := Path(name)), draft)
            with suppress(OSError):  # Another process was quicker, with the same result.
                draft.rename(entry)
        return _load(source.name, entry)
    except OSError as error:
        raise CoverwatchError(
            f"{root}: cannot hold the converted data ({error.strerror}); set COVERWATCH_CACHE"
        ) from error


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def _code() -> list[bytes]:
    package = Path(__file__).parent.parent
    files = [*(package / "datasets").rglob("*.py"), *(package / "schema" / name for name in _SCHEMA)]
    return [file.read_bytes() for file in sorted(files)]


def _clear(root: Path, place: str) -> None:
    """Remove the source's outdated entry, and what a killed conversion left."""
    abandoned = [draft for draft in root.glob(f"{_DRAFT}*") if draft.stat().st_mtime < time.time() - DAY]
    for folder in (*root.glob(f"{place}-*"), *abandoned):
        shutil.rmtree(folder, ignore_errors=True)


def _save(cohort: Cohort, folder: Path) -> None:
    cohort.stays.with_columns(length=cohort.lengths).write_parquet(folder / "stays.parquet")
    np.save(folder / "hours.npy", cohort.hours)
    about = {name: getattr(cohort, name) for name in ("variables", "dropped", "converted", "notes")}
    (folder / "about.json").write_text(json.dumps(about))


def _load(name: str, folder: Path) -> Cohort:
    about = json.loads((folder / "about.json").read_text())
    stays, hours = pl.read_parquet(folder / "stays.parquet"), np.load(folder / "hours.npy")
    variables = tuple(about["variables"])
    # Mapped, so that only the stays that are used take memory; copy on write keeps the file as it is.
    values = np.asarray(np.memmap(folder / VALUES, np.float32, "c")).reshape(len(hours), len(variables))
    return Cohort(
        name,
        stays.drop("length"),
        variables,
        np.concatenate([[0], np.cumsum(stays["length"].to_numpy())]),
        hours,
        values,
        dropped=Counter(about["dropped"]),
        converted=Counter(about["converted"]),
        notes=tuple(about["notes"]),
    )
