"""The files of a folder, an archive or a single file, as bytes. Nothing is unpacked to disk."""

from __future__ import annotations

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from coverwatch.errors import CoverwatchError

MAX_BYTES = 4 << 30
"""Over ten times the whole of PhysioNet 2019, unpacked."""

Files = list[tuple[PurePosixPath, bytes]]
_Entry = tuple[str, int, IO[bytes]]


def load_files(path: Path) -> Files:
    """The name and content of every visible file, in order of name. Archives in a folder are opened too."""
    if not path.exists():
        raise CoverwatchError(f"{path}: no such file or folder")
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    files: Files = []
    total = 0
    for source in found:
        if not source.is_file() or _hidden(source.relative_to(path).parts):
            continue
        try:
            for name, size, content in _entries(source):
                total += size
                if total > MAX_BYTES:
                    raise CoverwatchError(f"{path}: more than {MAX_BYTES >> 30} GiB unpacked; split it")
                files.append((PurePosixPath(name), content.read()))
        except (OSError, EOFError, RuntimeError, *_DAMAGED) as error:
            raise CoverwatchError(f"{source}: cannot be read: {error}") from error
    return sorted(files, key=lambda file: file[0].name)


_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error)


def _hidden(parts: tuple[str, ...]) -> bool:
    return any(part.startswith(".") and part != ".." for part in parts)


def _entries(source: Path) -> Iterator[_Entry]:
    if tarfile.is_tarfile(source):
        with tarfile.open(source) as tar:
            for member in tar:
                visible = member.isfile() and not _hidden(PurePosixPath(member.name).parts)
                if visible and (content := tar.extractfile(member)):
                    yield member.name, member.size, content
    elif zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as archive:
            for info in archive.infolist():
                if not info.is_dir() and not _hidden(PurePosixPath(info.filename).parts):
                    with archive.open(info) as content:
                        yield info.filename, info.file_size, content
    else:
        with source.open("rb") as content:
            yield source.as_posix(), source.stat().st_size, content
