"""The table of stays: who each patient is, and the static variables that follow from it."""

from __future__ import annotations

import polars as pl

from coverwatch.datasets.cells import Table
from coverwatch.datasets.cohort import TRAITS
from coverwatch.datasets.readings import Tally
from coverwatch.errors import CoverwatchError
from coverwatch.schema.catalogue import CATALOGUE

OLDEST = 90.0
"""The age of every patient whom a source only calls older than 89."""

MAX_NAME = 128
"""The length of an id, a site or a class in a message."""

STATICS = tuple(name for name, variable in CATALOGUE.items() if variable.static)
STAY_TITLES = ("stay_id", "stay", "icustay_id", "patientunitstayid", "record_id", "encounter_id")
TITLES = {
    "hospital": ("hospital", "hospital_id"),
    "region": ("region",),
    "teaching": ("teaching",),
    "unit": ("care_unit", "unit_type", "unit"),
    "age": ("age",),
    "sex": ("sex", "gender"),
}

_SEXES = dict.fromkeys(("f", "female", "w", "woman"), "female") | dict.fromkeys(("m", "male", "man"), "male")


def traits(table: Table) -> pl.DataFrame:
    """Those of ``cohort.TRAITS`` that a table has a column for, row by row."""
    titles = {trait: table.find(*names) for trait, names in TITLES.items()}
    return pl.DataFrame({trait: read_trait(table, trait, title) for trait, title in titles.items() if title})


def read_trait(table: Table, trait: str, title: str) -> pl.Series:
    if trait == "age":
        ages = table.numbers(title, strict=False)
        oldest = table.text(title).str.contains(r"^(?:> ?89|>= ?90|\u2265 ?90|90 ?\+)$").fill_null(False)
        table.refuse(ages.is_nan() & ~oldest, f"{title} is not a number of years")
        return ages.set(oldest, OLDEST)
    if trait == "sex":
        words = table.words(title)
        coded = words.str.contains(r"^[\d.]+$")
        table.refuse(coded, f"{title} is a code; write female or male, or call a column of 1 and 0 'male'")
        return words.str.to_lowercase().replace_strict(_SEXES, default=None, return_dtype=pl.String)
    return table.flags(title) if trait == "teaching" else table.words(title)


def with_statics(stays: pl.DataFrame, tally: Tally) -> pl.DataFrame:
    """With a column for each static variable that the traits give, and none that cannot be true."""
    for name in set(STATICS) & set(stays.columns):
        possible = stays[name].is_between(CATALOGUE[name].low, CATALOGUE[name].high)
        tally.dropped[name] += int((~possible).sum())
        stays = stays.with_columns(pl.when(possible).then(pl.col(name).cast(pl.Float64)))
    unit = pl.col("unit").str.to_uppercase()
    derived = {
        "male": ("sex", pl.col("sex").replace_strict({"male": 1.0, "female": 0.0}, default=None)),
        "sex": ("male", pl.col("male").replace_strict({1.0: "male", 0.0: "female"}, default=None)),
        # As in PhysioNet 2019, where a unit of any other kind has neither flag.
        "medical_icu": ("unit", unit.replace_strict({"MICU": 1.0, "SICU": 0.0}, default=None)),
        "surgical_icu": ("unit", unit.replace_strict({"MICU": 0.0, "SICU": 1.0}, default=None)),
    }
    return stays.with_columns(
        column.alias(name)
        for name, (origin, column) in derived.items()
        if origin in stays.columns and name not in stays.columns
    )


def public(stays: pl.DataFrame, site: str) -> pl.DataFrame:
    """As ``Cohort.stays`` has it: every column that is promised, and no static variable but the age."""
    defaults = {
        "patient_id": pl.col("stay_id"),
        "site": pl.lit(site[:MAX_NAME] or "default"),
        "label": pl.lit(None, pl.String),
        "onset_hour": pl.lit(None, pl.Int64),
    }
    stays = stays.with_columns(
        (pl.coalesce(name, default) if name in stays.columns else default).alias(name)
        for name, default in defaults.items()
    )
    private = {*STATICS, "last_second"} - set(TRAITS)
    return stays.select("stay_id", *defaults, pl.exclude("stay_id", *defaults, *private))


def positions(ids: pl.Expr, known: pl.Series) -> pl.Expr:
    """The ``stay`` column of readings. It is null for an id that is not known."""
    places = pl.int_range(len(known), dtype=pl.UInt32, eager=True)
    return ids.replace_strict(known, places, default=None, return_dtype=pl.UInt32).alias("stay")


def unique_ids(table: Table, title: str) -> pl.Series:
    ids = table.ids(title)
    table.refuse(~ids.is_first_distinct(), f"this {title} is also on an earlier line")
    return ids


def numeric_ids(stays: pl.DataFrame) -> pl.Series:
    """The stays' ids as the large tables of a database are parsed."""
    ids = stays["stay_id"].cast(pl.Float64, strict=False)
    if ids.null_count() or ids.n_unique() < len(ids):
        raise CoverwatchError("each stay's id must be a number of its own, as in the published tables")
    return ids
