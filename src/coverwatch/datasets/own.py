"""A user's own table: wide, with a column for each variable, or long, with a row for each value."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl

from coverwatch.datasets.cells import Table
from coverwatch.datasets.cohort import Cohort
from coverwatch.datasets.hourly import hourly_cohort
from coverwatch.datasets.labels import attach, read_labels, spread
from coverwatch.datasets.layout import Layout
from coverwatch.datasets.mapping import TableMapping, read_mapping
from coverwatch.datasets.readings import NAMES, VARIABLE, Tally, blanks, clean, named
from coverwatch.datasets.source import Source
from coverwatch.datasets.stays import MAX_NAME, STATICS, STAY_TITLES, positions, read_trait, with_statics
from coverwatch.datasets.table import read_table
from coverwatch.errors import CoverwatchError
from coverwatch.schema.catalogue import CATALOGUE
from coverwatch.schema.tasks import Task
from coverwatch.schema.times import HOUR
from coverwatch.schema.units import convert

DESCRIPTION = "your own table: CSV, Excel or Parquet, with a stay_id column or a --mapping"


def recognises(source: Source) -> bool:
    return bool(source.tables)


def read(source: Source) -> Cohort:
    mapping = read_mapping(source.mapping)
    layout = Layout(_table(source, mapping), mapping)
    table, tally = layout.table, Tally()
    stays = _stays(layout)
    rows = pl.DataFrame({"id": layout.ids, "second": layout.known, "taken": layout.taken})
    rows = rows.select(positions(pl.col("id"), stays["stay_id"]), "second", "taken")
    raw = _long(layout, rows) if layout.is_long else _wide(layout, rows)
    readings = clean(_in_turn(raw) if layout.whole_hours else raw, tally)
    _check_plausible(table, raw, readings)

    static = pl.col("variable").is_in(STATICS)
    for (name,), values in readings.filter(static).sort("second", "value").group_by("variable"):
        firsts = values.unique("stay", keep="first")
        column = pl.int_range(pl.len()).replace_strict(firsts["stay"], firsts["value"], default=None)
        stays = stays.with_columns(column.alias(str(name)))
    readings = readings.filter(~static)
    if not layout.is_long:
        readings = pl.concat([readings, blanks(rows.select("stay", second=pl.col("taken").floor()))])
    cohort = hourly_cohort(source.name, with_statics(stays, tally), readings, tally)
    cohort = cohort.with_unknown(layout.unknown).noting(*layout.notes)

    title = layout.titles.get("label")
    if source.labels is not None or title is None or not table.words(title).count():
        return replace(cohort, task=source.task if isinstance(source.task, Task) else None)
    hours = layout.taken / HOUR
    return attach(
        cohort, read_labels(table, title, layout.ids, layout.onsets, source.task, hours, mapping.labels)
    )


def _table(source: Source, mapping: TableMapping) -> Table:
    if len(source.tables) > 1:
        names = " and ".join(file.name.name for file in source.tables[:2])
        raise CoverwatchError(
            f"{source.path} holds no data set of a known kind, and several tables, such as {names}; name one"
        )
    if source.mapping is None and source.table is not None:
        return source.table
    return read_table(source.tables[0], (*STAY_TITLES, *mapping.columns.values(), *mapping.variables))


def _stays(layout: Layout) -> pl.DataFrame:
    table, columns = layout.table, {"stay_id": layout.ids}
    for role, title in layout.titles.items():
        if role in ("patient_id", "site"):
            columns[role] = table.text(title)
        elif role in ("hospital", "region", "teaching", "care_unit", "age", "sex"):
            trait = "unit" if role == "care_unit" else role
            columns[trait] = read_trait(table, trait, title)
    for name, cells in columns.items():
        if cells.dtype == pl.String:
            table.refuse(cells.str.len_chars() > MAX_NAME, f"{name} is longer than {MAX_NAME} characters")
    rows = pl.DataFrame(columns).with_columns(second=layout.taken)
    # Patients move between units and have birthdays: the first value in time is the stay's.
    firsts = rows.group_by("stay_id", maintain_order=True).agg(
        pl.exclude("second").sort_by("second", maintain_order=True).drop_nulls().first()
    )
    # Hospitals that number their stays alike would otherwise have them merged.
    spread(table, rows.select("stay_id", pl.selectors.matches("^(patient_id|site|hospital)$")))
    if layout.admitted is not None:
        firsts = firsts.with_columns(admitted=layout.admitted.filter(layout.ids.is_first_distinct()))
    return firsts


def _wide(layout: Layout, rows: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(
        rows.with_columns(
            variable=pl.lit(meaning.name, VARIABLE),
            value=layout.table.numbers(title, strict=False),
            unit=pl.lit(meaning.unit, pl.String),
        ).drop_nulls("value")
        for title, meaning in layout.meanings.items()
    )


def _long(layout: Layout, rows: pl.DataFrame) -> pl.DataFrame:
    table, meanings = layout.table, layout.meanings
    names = pl.lit(table.text(layout.titles["variable"]))
    # A unit in the mapping overrules the table's: it is how a wrong or strange one is put right.
    units = [
        names.replace_strict({k: m.unit for k, m in meanings.items()}, default=None, return_dtype=pl.String)
    ]
    if title := layout.titles.get("unit"):
        units.append(pl.lit(table.words(title)))
    raw = rows.with_columns(named(names, {k: m.name for k, m in meanings.items()}), unit=pl.coalesce(units))
    for name, unit in raw.select("variable", "unit").drop_nulls().unique(maintain_order=True).iter_rows():
        try:
            convert(1.0, unit, CATALOGUE[name])
        except CoverwatchError as error:
            table.refuse(
                (raw["variable"] == name) & (raw["unit"] == unit), f"{error}; a mapping can give its unit"
            )
    return raw.with_columns(value=table.numbers(layout.titles["value"], strict=False)).drop_nulls(
        ["variable", "value"]
    )


def _in_turn(raw: pl.DataFrame) -> pl.DataFrame:
    """Rows that name only their hour are readings of their own, not corrections within one minute."""
    series = pl.col("stay").cast(pl.Int64) * len(NAMES) + pl.col("variable").to_physical()
    cell = series * 2**28 + pl.col("second").cast(pl.Int64)
    if np.diff(np.sort(raw.select(cell).to_series().to_numpy())).all():
        return raw
    turn = (pl.int_range(pl.len()) * HOUR // pl.len()).over(cell, order_by="value")
    return raw.with_columns(pl.col("second", "taken") + turn)


def _check_plausible(table: Table, raw: pl.DataFrame, readings: pl.DataFrame) -> None:
    """Where most of a variable's values are unusable, the rest are probably wrong too."""
    usable = dict(readings["variable"].value_counts().iter_rows())
    counts = raw.group_by("variable").agg(pl.len(), pl.col("value").is_nan().sum()).sort("variable")
    for name, given, words in counts.iter_rows():
        if given >= 3 and 2 * usable.get(name, 0) < given:
            variable = CATALOGUE[name]
            span = f"{variable.low:g} to {variable.high:g} {variable.unit}"
            cause = (
                "are not numbers; keep units and signs such as < out of the cells, or ignore it in a mapping"
                if 2 * words > given - usable.get(name, 0)
                else f"are outside {span}; give its unit in a mapping"
            )
            raise CoverwatchError(f"{table.name}: most values of {name} {cause}")
