"""Dates and times as people and spreadsheets write them."""

from __future__ import annotations

import polars as pl

from coverwatch.datasets.cells import Table
from coverwatch.errors import CoverwatchError
from coverwatch.schema.times import HOUR, MAX_HOUR

_ORDERS = {
    "year first": ("%Y-%m-%d", "%Y%m%d"),
    "day first": ("%d-%m-%y", "%d-%m-%Y"),
    "month first": ("%m-%d-%y", "%m-%d-%Y"),
    "named month": ("%d-%b-%y", "%d-%b-%Y", "%b-%d-%Y"),
}
_CLOCKS = (" %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", "")
_PARTS = (
    r"(?i)^(?<date>\d{8}|\d{4}[-/.]\d\d?[-/.]\d\d?|[a-z\d]{1,9}[-/. ]+[a-z\d]{1,9}[-/., ]+(?:\d{4}|\d\d))"
    r"(?:[T, ]+(?<clock>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?) ?(?<half>[ap]m)?"
    r" ?(?<zone>Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$"
)


def read_times(table: Table, title: str, spelling: str | None = None, zone: str | None = None) -> pl.Series:
    """A column of times: in UTC if they have an offset or ``zone`` is given, else as they stand.

    ``spelling`` is a ``strftime`` pattern. Without it, a column must prove whether day or month comes first.
    """
    times = table.frame[title]
    if times.dtype not in (pl.Datetime, pl.Date):
        cells = table.words(title)
        times = _spelt(table, cells, spelling) if spelling else _recognised(table, title, cells)
        hint = (
            f"written as {spelling}"
            if spelling
            else "such as 2024-01-31 14:05; a mapping can give time_format"
        )
        table.refuse(times.is_null() & cells.is_not_null(), f"{title} is not a time {hint}")
    times = times.cast(pl.Datetime("us")) if times.dtype == pl.Date else times.dt.cast_time_unit("us")
    if _has_zone(times):
        return times.dt.convert_time_zone("UTC")
    if zone is None:
        return times
    placed = times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    table.refuse(
        placed.is_null() & times.is_not_null(), f"{title} is a time that the clocks of {zone} skipped"
    )
    return placed.dt.convert_time_zone("UTC")


def seconds_between(table: Table, start: pl.Series, end: pl.Series) -> pl.Series:
    if _has_zone(start) != _has_zone(end):
        raise CoverwatchError(
            f"{table.name}: some times have a UTC offset and others have none; give time_zone in a mapping"
        )
    return (end - start).dt.total_milliseconds() / 1000


def _has_zone(times: pl.Series) -> bool:
    return isinstance(times.dtype, pl.Datetime) and times.dtype.time_zone is not None


def _spelt(table: Table, cells: pl.Series, spelling: str) -> pl.Series:
    try:
        return cells.str.to_datetime(spelling, strict=False)
    except pl.exceptions.PolarsError as error:
        raise CoverwatchError(
            f"{table.name}: time_format {spelling!r} is no pattern for a date and time"
        ) from error


def _recognised(table: Table, title: str, cells: pl.Series) -> pl.Series:
    distinct = cells.drop_nulls().unique()
    parts = distinct.str.extract_groups(_PARTS).struct.unnest()
    date = pl.col("date").str.replace_all("[-/., ]+", "-").str.replace(r"([A-Za-z]{3})[a-z]+", "$1")
    text = parts.select(pl.concat_str(date, "clock", "half", separator=" ", ignore_nulls=True)).to_series()
    year_first = text.str.contains(r"^\d{4}")
    readings = {
        order: _parse(text.set(year_first != (order == "year first"), None), dates)
        for order, dates in _ORDERS.items()
    }
    day, month = readings.pop("day first"), readings.pop("month first")
    if day.count() == month.count():
        unsure = cells.is_in(distinct.filter(day.ne_missing(month)).implode())
        example = 'a mapping with time_format = "%d/%m/%Y %H:%M"'
        table.refuse(
            unsure, f"{title} may have the day or the month first; write the year first, or give {example}"
        )
    times = pl.select(pl.coalesce(*readings.values(), max(day, month, key=pl.Series.count))).to_series()

    if parts["zone"].count():
        bare = cells.is_in(distinct.filter(parts["zone"].is_null() & times.is_not_null()).implode())
        table.refuse(bare, f"{title} has no UTC offset here, though other lines have one")
        offset = parts["zone"].str.extract_groups(r"(?<sign>[+-])(?<h>\d\d):?(?<m>\d\d)?").struct.unnest()
        minutes = (pl.col("sign") + "1").cast(int) * (
            60 * pl.col("h").cast(int) + pl.col("m").cast(int).fill_null(0)
        )
        times = (
            times - offset.select(pl.duration(minutes=minutes.fill_null(0))).to_series()
        ).dt.replace_time_zone("UTC")
    return cells.replace_strict(distinct, times, default=None, return_dtype=times.dtype)


def _parse(text: pl.Series, dates: tuple[str, ...]) -> pl.Series:
    times = pl.repeat(None, len(text), dtype=pl.Datetime("us"), eager=True)
    for pattern in (date + clock for date in dates for clock in _CLOCKS):
        if times.count() == text.count():
            break
        times = times.fill_null(text.str.to_datetime(pattern, time_unit="us", strict=False))
    return times


def read_offsets(table: Table, title: str, unit: int) -> pl.Series:
    """Seconds since admission, from a column of durations or of numbers of ``unit`` seconds."""
    cells = table.frame[title]
    seconds = (
        cells.dt.total_seconds().cast(pl.Float64)
        if cells.dtype == pl.Duration
        else table.numbers(title) * unit
    )
    table.refuse(seconds.is_null(), f"{title} is blank")
    table.refuse(seconds.abs() > MAX_HOUR * HOUR, f"{title} is more than {MAX_HOUR:,} hours from admission")
    return seconds.round(3)
