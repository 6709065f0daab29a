"""PhysioNet's open data sets, downloaded whole or not at all."""

from __future__ import annotations

import hashlib
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from io import BytesIO
from pathlib import Path
from typing import IO

import httpx2

from coverwatch.datasets.open_sets import OpenSet
from coverwatch.datasets.source import Progress
from coverwatch.errors import CoverwatchError

MAX_FILE_BYTES = 1 << 30
MAX_LISTING_BYTES = 32 << 20
MAX_FILES = 100_000
CONNECTIONS = 6
WAITS = (1, 4, 15)
"""Seconds before each further try."""

_LINK = re.compile(r'href="([A-Za-z0-9][\w.-]{0,100})"', re.ASCII)
"""A file in the same folder. A link to anywhere else is not followed."""


class _NotFoundError(CoverwatchError):
    pass


def download(data_set: OpenSet, server: str, folder: Path, progress: Progress) -> tuple[int, int]:
    """Fill a new folder. Returns how many files it has, and how many had a published checksum.

    Files gather in a hidden folder beside it, so a second run goes on where the first was cut off.
    """
    partial = folder.with_name(f".{folder.name}.partial")
    base = f"{server.rstrip('/')}/{data_set.path}/"

    def stay_secure(request: httpx2.Request) -> None:
        if server.lower().startswith("https:") and request.url.scheme != "https":
            raise CoverwatchError(f"{server} redirects to an address without TLS")

    with httpx2.Client(
        follow_redirects=True,
        timeout=60,
        headers={"Accept-Encoding": "identity"},
        event_hooks={"request": [stay_secure]},
    ) as client:
        names, sums = _names(client, base, data_set), _checksums(client, base)

        def save(name: str) -> None:
            if not (file := partial / name).exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                with (draft := file.with_name(f".{file.name}")).open("w+b") as content:
                    _get(client, base + name, content, MAX_FILE_BYTES)
                    content.seek(0)
                    if name in sums and hashlib.file_digest(content, "sha256").hexdigest() != sums[name]:
                        raise CoverwatchError(f"{name} does not match its published checksum; try again")
                draft.rename(file)

        _for_each(save, names, lambda done: progress(f"Fetching {folder.name}", done / len(names)))
    partial.rename(folder)
    return len(names), len(sums.keys() & names)


def _for_each(action: Callable[[str], None], names: list[str], counted: Callable[[int], None]) -> None:
    pool = ThreadPoolExecutor(CONNECTIONS)
    try:
        for done, _ in enumerate(pool.map(action, names), 1):
            counted(done)
    finally:
        pool.shutdown(cancel_futures=True)


def _names(client: httpx2.Client, base: str, data_set: OpenSet) -> list[str]:
    names = []
    for pattern in data_set.files:
        if "*" not in pattern:
            names.append(pattern)
            continue
        folder = pattern[: pattern.rfind("/") + 1]
        listed = {folder + name for name in _LINK.findall(_text(client, base + folder))}
        if not (found := sorted(name for name in listed if fnmatchcase(name, pattern))):
            raise CoverwatchError(f"the server lists no file like {data_set.path}/{pattern}")
        names += found
    if len(names) > MAX_FILES:
        raise CoverwatchError(f"the server lists more than {MAX_FILES:,} files for {data_set.path}")
    return names


def _checksums(client: httpx2.Client, base: str) -> dict[str, str]:
    try:
        text = _text(client, base + "SHA256SUMS.txt")
    except _NotFoundError:
        return {}
    return {name: digest for digest, name in re.findall(r"(?m)^([0-9a-f]{64}) [ *]?(\S+)", text)}


def _text(client: httpx2.Client, url: str) -> str:
    _get(client, url, content := BytesIO(), MAX_LISTING_BYTES)
    return content.getvalue().decode(errors="replace")


def _get(client: httpx2.Client, url: str, into: IO[bytes], limit: int) -> None:
    shown = re.sub(r"//[^/]*@", "//", url)
    for wait in (*WAITS, None):
        into.seek(0)
        into.truncate()
        try:
            with client.stream("GET", url) as response:
                status = response.status_code
                if status == 200:
                    for block in response.iter_raw():
                        if into.write(block) and into.tell() > limit:
                            raise CoverwatchError(f"{shown}: larger than {limit >> 20:,} MiB")
                    return
            cause = f"the server answered {status}"
            if status != 429 and status < 500:
                raise (_NotFoundError if status == 404 else CoverwatchError)(f"{shown}: {cause}")
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.TooManyRedirects) as error:
            raise CoverwatchError(f"{shown}: {error}") from error
        except httpx2.HTTPError as error:
            cause = str(error) or type(error).__name__
        if wait is None:
            raise CoverwatchError(f"{shown}: {cause}; run the command again to go on from here")
        time.sleep(wait)
