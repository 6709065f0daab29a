"""A table's cells as text, numbers and flags, however they were typed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from coverwatch.errors import CoverwatchError
from coverwatch.schema.catalogue import fold

LINE = "\0line"

_MISSING = [
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "none",
    "nil",
    "<na>",
    "nat",
    "\\n",
    "-",
    "--",
    "\u2013",
    "\u2014",
    ".",
    "?",
]
_FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true", "t", "yes", "y"), True)
_FLAGS |= dict.fromkeys(("0", "0.0", "0,0", "false", "f", "no", "n"), False)


def _grouped(group: str, decimal: str) -> str:
    return rf"^[+-]?[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+(?:[{decimal}]\d+)?$"


def _with_mark(mark: str) -> str:
    return rf"^[+-]?\d*[{mark}]\d+(?:[eE][+-]?\d+)?$"


_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
"""1,234 and 1.234: a thousand and more in one country, and one and a bit in the next."""


@dataclass(frozen=True, eq=False)
class Table:
    """Columns under the file's own titles. Those of a CSV file or a workbook hold text until asked for."""

    name: str
    frame: pl.DataFrame
    lines: pl.Series | None
    """Where each row stands in the file, if that is known."""
    separator: str = ","

    def find(self, *names: str) -> str | None:
        """The title of the column with the first of these names, in any letter case and word separators."""
        for name in names:
            titles = self._titles.get(fold(name), [])
            if len(titles) > 1 and name not in titles:
                raise CoverwatchError(f"{self.name}: both {titles[0]!r} and {titles[1]!r} could be {name}")
            if titles:
                return name if name in titles else titles[0]
        return None

    def need(self, *names: str) -> str:
        if (title := self.find(*names)) is None:
            titles = ", ".join(title[:40] for title in self.frame.columns[:12])
            raise CoverwatchError(f"{self.name}: no column is called {names[0]}; the first are {titles}")
        return title

    def refuse(self, rows: pl.Series, cause: str) -> None:
        """Raise an error that names the first of these rows, if there is one."""
        if (row := rows.index_of(True)) is not None:
            line = "" if self.lines is None else f", line {self.lines[row]}"
            raise CoverwatchError(f"{self.name}{line}: {cause}")

    def text(self, title: str) -> pl.Series:
        """Null where the cell is blank. A whole number loses the ``.0`` that a column with gaps gains."""
        cells = self.frame[title]
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
            raise CoverwatchError(f"{self.name}: the column {title} holds {cells.dtype}, not text or numbers")
        cells = (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)
        return cells.str.replace(r"^(\d+)\.0$", "$1") if cells.str.contains(r"^\d+\.0$").all() else cells

    def ids(self, title: str) -> pl.Series:
        """Text that no row may lack."""
        cells = self.text(title)
        self.refuse(cells.is_null(), f"{title} is blank")
        rounded = cells.str.contains(r"^\d[.,]\d+[eE]\+\d+$")
        self.refuse(rounded, f"{title} has been rounded by a spreadsheet, as in 1.23E+11; export it as text")
        return cells

    def words(self, title: str) -> pl.Series:
        """Text, with null also for ``NA``, ``NULL`` and their like."""
        cells = self.text(title)
        return cells.set(cells.str.to_lowercase().is_in(_MISSING).fill_null(False), None)

    def flags(self, title: str) -> pl.Series:
        cells = self.words(title)
        flags = as_flags(cells)
        self.refuse(
            flags.is_null() & cells.is_not_null(), f"{title} must be 1 or 0, true or false, yes or no"
        )
        return flags

    def numbers(self, title: str, strict: bool = True) -> pl.Series:
        """Floats, null for a blank or ``NA``. Other text is an error, or NaN if not ``strict``."""
        cells = self.frame[title]
        if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
            return cells.cast(pl.Float64).fill_nan(None)
        cells = cells if cells.dtype == pl.String else self.text(title)
        numbers = cells.cast(pl.Float64, strict=False)
        if numbers.null_count() == cells.null_count() and self.separator == ",":
            return numbers.fill_nan(None)
        cells = _bare(self.words(title))
        decimal = self._decimal_mark(title, cells)
        group = "." if decimal == "," else ","
        cells = cells.str.replace_all(group, "", literal=True).zip_with(
            cells.str.contains(_grouped(group, decimal)).fill_null(False), cells
        )
        numbers = cells.str.replace(decimal, ".", literal=True).cast(pl.Float64, strict=False)
        words = numbers.is_null() & cells.is_not_null()
        if strict:
            self.refuse(words, f"{title} is not a number")
        return numbers.fill_nan(None).set(words, float("nan"))

    def _decimal_mark(self, title: str, cells: pl.Series) -> str:
        marks = _decimal_marks(cells)
        either = cells.str.contains(_EITHER)
        if not marks and either.any():
            marks = self._marks_anywhere
        if len(marks) == 1:
            return next(iter(marks))
        if self.separator != ";":
            either &= cells.str.contains(",", literal=True)
        self.refuse(
            either,
            f"{title} has a mark that may part decimals or thousands; write it as in 1234.5",
        )
        self.refuse(
            cells.str.contains(_with_mark(",")), f"{title} has both decimal commas and decimal points"
        )
        return "."

    @cached_property
    def _marks_anywhere(self) -> set[str]:
        columns = self.frame.select(pl.col(pl.String)).get_columns()
        return {mark for cells in columns for mark in _decimal_marks(_bare(cells))}

    @cached_property
    def _titles(self) -> dict[str, list[str]]:
        titles: dict[str, list[str]] = {}
        for title in self.frame.columns:
            titles.setdefault(fold(title), []).append(title)
        return titles


def as_flags(cells: pl.Series) -> pl.Series:
    """True or false for the usual spellings of either, else null."""
    return cells.str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)


def _bare(cells: pl.Series) -> pl.Series:
    """With a plain minus sign, and without spaces or apostrophes between thousands."""
    grouped = cells.str.contains(_grouped(r"\s'\u2019", ".,")).fill_null(False)
    cells = cells.str.replace_all(r"[\s'\u2019]", "").zip_with(grouped, cells)
    return cells.str.replace("\u2212", "-", literal=True)


def _decimal_marks(cells: pl.Series) -> set[str]:
    """The marks that some cell proves to be decimal."""
    plain = cells.filter(~cells.str.contains(_EITHER))
    return {
        decimal
        for decimal, group in (".,", ",.")
        if plain.str.contains(f"{_with_mark(decimal)}|{_grouped(group, decimal)}").any()
    }
