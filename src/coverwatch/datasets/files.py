"""The files of a folder, an archive or a single file. Nothing is unpacked to disk."""

from __future__ import annotations

import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, cast

from coverwatch.errors import CoverwatchError

MAX_BYTES = 4 << 30
"""The most that is held in memory: over ten times the whole of PhysioNet 2019, unpacked."""

_DAMAGED = (OSError, EOFError, RuntimeError, tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error)
_NO_ARCHIVES = (".psv", ".txt", ".csv", ".csv.gz", ".parquet", ".xlsx", ".npy")


@dataclass(frozen=True)
class Member:
    """A file, on disk or in an archive."""

    name: PurePosixPath
    size: int
    changed: int
    """Differs when the content has changed."""
    stored: Callable[[], IO[bytes]]

    @classmethod
    def of(cls, path: Path) -> Member:
        if not path.is_file():
            raise CoverwatchError(f"{path}: {'is a folder, not a file' if path.is_dir() else 'no such file'}")
        status = path.stat()
        changed = hash((status.st_mtime_ns, status.st_ctime_ns))
        return cls(PurePosixPath(path.as_posix()), status.st_size, changed, lambda: path.open("rb"))

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], Callable[[], int]]]:
        """Its content, gunzipped if need be, and a function that gives the stored bytes read so far."""
        with _blaming(self.name), self.stored() as stored:
            packed = stored.read(2) == b"\x1f\x8b"
            stored.seek(0)
            yield cast("IO[bytes]", gzip.GzipFile(fileobj=stored)) if packed else stored, stored.tell

    def head(self) -> bytes:
        with self.open() as (content, _):
            return content.read(4096)

    def content(self) -> bytes:
        whole = io.BytesIO()
        with self.open() as (content, _):
            while block := content.read(1 << 20):
                if whole.write(block) and whole.tell() > MAX_BYTES:
                    raise _too_large(self.name)
        return whole.getvalue()


def list_members(path: Path) -> list[Member]:
    """Every visible file, in order of name. Archives in a folder are opened too."""
    if not path.exists():
        raise CoverwatchError(f"{path}: no such file or folder")
    members: list[Member] = []
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file() and not _hidden(file.relative_to(path).parts):
            with _blaming(file):
                members += _members(file)
    return sorted(members, key=lambda member: member.name.name)


@contextmanager
def _blaming(file: object) -> Iterator[None]:
    try:
        yield
    except _DAMAGED as error:
        raise CoverwatchError(f"{file}: cannot be read: {error}") from error


def _too_large(file: object) -> CoverwatchError:
    return CoverwatchError(f"{file}: more than {MAX_BYTES >> 30} GiB unpacked; unpack or split it")


def _hidden(parts: tuple[str, ...]) -> bool:
    """Dot files, and the lock files of an open spreadsheet."""
    return any(part.startswith((".", "~$")) and part != ".." for part in parts)


def _members(file: Path) -> list[Member]:
    if not file.name.lower().endswith(_NO_ARCHIVES):
        if tarfile.is_tarfile(file):
            return list(_tar_members(file))
        # The archive closes with its last member. An Excel workbook is a zip file too.
        if (
            zipfile.is_zipfile(file)
            and "xl/workbook.xml" not in (archive := zipfile.ZipFile(file)).namelist()
        ):
            return [
                Member(PurePosixPath(info.filename), info.file_size, info.CRC, partial(archive.open, info))
                for info in archive.infolist()
                if not info.is_dir() and not _hidden(PurePosixPath(info.filename).parts)
            ]
    return [Member.of(file)]


def _tar_members(file: Path) -> Iterator[Member]:
    """A compressed tar can only be read from its start, so its files are kept in memory."""
    total, changed = 0, Member.of(file).changed
    with tarfile.open(file) as tar:
        for info in tar:
            name = PurePosixPath(info.name)
            if info.isfile() and not _hidden(name.parts) and (content := tar.extractfile(info)):
                if (total := total + info.size) > MAX_BYTES:
                    raise _too_large(file)
                yield Member(name, info.size, changed, partial(io.BytesIO, content.read()))
