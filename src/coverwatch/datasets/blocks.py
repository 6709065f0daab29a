"""A CSV file of any size, a block of rows at a time."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import polars as pl

from coverwatch.datasets.files import Member
from coverwatch.datasets.source import Progress
from coverwatch.datasets.table import as_text, find_header
from coverwatch.errors import CoverwatchError
from coverwatch.schema.catalogue import fold

BLOCK_BYTES = 16 << 20
_MISSING = ["", "NA", "NULL", "\\N"]


def read_blocks(
    file: Member, numbers: Sequence[str], texts: Sequence[str], progress: Progress
) -> Iterator[pl.DataFrame]:
    """These columns, whatever the letter case of their titles. Memory does not grow with the file."""
    step = f"Reading {file.name.name}"
    with file.open() as (content, position):
        pending = content.read(BLOCK_BYTES)
        if b"\r" in pending and b"\n" not in pending:
            raise CoverwatchError(f"{file.name}: its lines end as on an old Mac; save it as CSV UTF-8")
        head = pending[: pending.rfind(b"\n", 0, 1 << 16) + 1 or 1 << 16]
        layout = find_header(str(file.name), as_text(str(file.name), head), set(map(fold, numbers)))
        titles = [fold(title) for title in layout.titles]
        if missing := [name for name in (*numbers, *texts) if fold(name) not in titles]:
            raise CoverwatchError(f"{file.name}: no column is called {missing[0]}")
        wanted = {titles.index(fold(name)): name for name in (*numbers, *texts)}
        schema = {
            wanted.get(at, f"?{at}"): pl.Float64 if wanted.get(at) in numbers else pl.String
            for at in range(len(titles))
        }
        header = layout.separator.join(schema).encode() + b"\n"
        pending = b"".join(pending.split(b"\n", layout.at + 1)[layout.at + 1 :])
        if not pending.strip():
            raise CoverwatchError(f"{file.name}: no rows below the header")
        while (more := content.read(BLOCK_BYTES)) or pending:
            cut = _last_row_end(pending) if more else len(pending)
            if len(pending) - cut > BLOCK_BYTES + (1 << 20):
                raise CoverwatchError(f"{file.name}: a quotation mark is not closed")
            try:
                yield pl.read_csv(
                    header + pending[:cut],
                    separator=layout.separator,
                    columns=list(wanted.values()),
                    schema_overrides=schema,
                    infer_schema=False,
                    null_values=_MISSING,
                    decimal_comma=layout.separator == ";" and re.search(rb";-?\d+,\d", pending) is not None,
                    encoding="utf8-lossy",
                )
            except pl.exceptions.PolarsError as error:
                column = re.search(r"at column '(\w+)'", str(error))
                cause = (
                    f"a cell of {column[1]} is not a number" if column else "a row does not fit the header"
                )
                raise CoverwatchError(f"{file.name}: {cause}") from error
            pending = pending[cut:] + more
            progress(step, position() / file.size if pending else 1)


def _last_row_end(block: bytes) -> int:
    """Just after the last line end that is not inside quotation marks."""
    end, quotes = len(block), block.count(b'"')
    while (line_end := block.rfind(b"\n", 0, end)) >= 0:
        quotes -= block.count(b'"', line_end, end)
        if quotes % 2 == 0:
            break
        end = line_end
    return line_end + 1
