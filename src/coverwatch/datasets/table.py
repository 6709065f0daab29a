"""A table as people save it: CSV with any usual separator, an Excel workbook, or Parquet."""

from __future__ import annotations

import csv
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from coverwatch.datasets.cells import LINE, Table
from coverwatch.datasets.files import Member
from coverwatch.errors import CoverwatchError
from coverwatch.schema.catalogue import fold

MAX_COLUMNS = 20_000
MAX_TITLE_LINES = 50
SEPARATORS = ",;\t|"


class Header(NamedTuple):
    separator: str
    at: int
    """How many lines stand above it."""
    titles: list[str]


def read_table(file: Path | Member, expect: Iterable[str] = ("stay_id",)) -> Table:
    """Read a whole table into memory. The kind of file is told from its content, and it may be gzipped.

    The header is the first row that holds one of the names in ``expect``, or else the first full row.
    Titles above it, empty rows, repeats of the header and columns without a name are passed over.
    """
    member = Member.of(file) if isinstance(file, Path) else file
    name, content, names = str(member.name), member.content(), {fold(name) for name in expect}
    try:
        if content.startswith(b"PAR1"):
            frame = pl.read_parquet(content)
            return _named(name, frame.columns, frame, first_line=1, separator=",")
        if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return _read_workbook(name, content, names)
        return _read_csv(name, as_text(name, content), names)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        # The library's message may quote a row, and with it patient data.
        raise CoverwatchError(f"{name}: damaged, or a quotation mark is not closed") from error


def _read_workbook(name: str, content: bytes, expect: set[str]) -> Table:
    import fastexcel

    try:
        book = fastexcel.read_excel(content)
        sheets = [book.load_sheet(sheet, header_row=None, dtypes="string") for sheet in book.sheet_names]
        filled = [sheet.to_polars() for sheet in sheets if sheet.height]
    except fastexcel.FastExcelError as error:
        raise CoverwatchError(f"{name}: not a workbook that can be read; save it as CSV UTF-8") from error
    tops = [[[cell or "" for cell in row] for row in sheet.head(MAX_TITLE_LINES).rows()] for sheet in filled]
    found = list(zip(filled, tops, strict=True))
    found = [(sheet, rows) for sheet, rows in found if any(_holds(row, expect) for row in rows)] or found
    if len(found) != 1:
        raise CoverwatchError(f"{name}: {len(found)} sheets hold data; save the right one as CSV UTF-8")
    ((sheet, rows),) = found
    at = _header_row(rows, expect)
    return _named(name, rows[at], sheet[at + 1 :], at + 2, ",")


def as_text(name: str, content: bytes) -> str:
    """With Unix line ends, and one spelling for each accented letter."""
    try:
        text = unicodedata.normalize("NFC", content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise CoverwatchError(f"{name}: not UTF-8 text; in Excel, save it as CSV UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def find_header(name: str, text: str, expect: set[str]) -> Header:
    """The header of a CSV file, from the start of its text."""
    lines = text[: 1 << 22].split("\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]
    candidates = []
    for separator in SEPARATORS:
        try:
            rows = [
                next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines
            ]
        except csv.Error:  # With the wrong separator, a whole line is one overlong field.
            continue
        at = _header_row(rows, expect)
        candidates.append(Header(separator, at, rows[at]))
    header = max(
        candidates, key=lambda found: (_holds(found.titles, expect), len(found.titles)), default=None
    )
    if header is None or not any(title.strip() for title in header.titles):
        raise CoverwatchError(f"{name}: the file is empty, or has no header")
    if len(header.titles) > MAX_COLUMNS:
        raise CoverwatchError(f"{name}: more than {MAX_COLUMNS:,} columns")
    return header


def _read_csv(name: str, text: str, expect: set[str]) -> Table:
    separator, at, titles = find_header(name, text, expect)
    body = "".join(text.split("\n", at + 1)[at + 1 :])
    # A header of our own has room for one field too many, so that such a row can be named.
    header = separator.join(map(str, range(len(titles) + 1)))
    frame = pl.read_csv(
        f"{header}\n{body}".encode(), separator=separator, infer_schema=False, truncate_ragged_lines=True
    )
    last_title = max(position for position, title in enumerate(titles) if title.strip())
    beyond = frame.select(
        pl.any_horizontal(pl.nth(range(last_title + 1, frame.width)).str.strip_chars() != "")
    )
    if (row := beyond.to_series().index_of(True)) is not None:
        raise CoverwatchError(f"{name}, line {at + 2 + row}: more fields than the header has names")
    return _named(name, titles, frame, at + 2, separator)


def _holds(row: Sequence[str], expect: set[str]) -> bool:
    return any(fold(cell) in expect for cell in row)


def _header_row(rows: list[list[str]], expect: set[str]) -> int:
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
    expected = [
        at for at, row in enumerate(rows) if _holds(row, expect) and widths[at] >= min(2, max(widths))
    ]
    # One name may be missing: that of an index column.
    full = [at for at, width in enumerate(widths) if width >= max(max(widths) - 1, min(2, max(widths)))]
    return (expected or full)[0]


def _named(name: str, titles: Sequence[str], frame: pl.DataFrame, first_line: int, separator: str) -> Table:
    named = {at: title.strip() for at, title in enumerate(titles) if title.strip()}
    if twice := [title for title, count in Counter(named.values()).items() if count > 1]:
        raise CoverwatchError(f"{name}: more than one column is called {twice[0]!r}")
    frame = frame.select(pl.nth(at).alias(title) for at, title in named.items())
    frame = frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    empty = pl.all_horizontal(pl.exclude(LINE).is_null())
    header = pl.all_horizontal(
        pl.col(title).eq_missing(title) if kind == pl.String else pl.lit(False)
        for title, kind in islice(frame.schema.items(), 8)
    )
    frame = frame.with_row_index(LINE, first_line).filter(~empty & ~header)
    if frame.is_empty():
        raise CoverwatchError(f"{name}: no rows below the header")
    return Table(name, frame.drop(LINE), frame[LINE], separator)
