"""Antibiotics and vasopressors in eICU's drug tables, found by name."""

from __future__ import annotations

import polars as pl

from coverwatch.datasets.readings import VARIABLE
from coverwatch.schema.times import MAX_HOUR, MINUTE

_ANTIBIOTIC = (
    r"(?i)cillin|\bce(?:f|ph)[a-z]{4}|floxacin|penem|cycline|tazobactam|aztreonam|linezolid|metronidazole"
    r"|(?:azithro|clarithro|clinda|dapto|tobra|vanco)mycin|gentamicin|amikacin|rifampi|trimethoprim"
    r"|\b(?:ancef|bactrim|cipro|cleocin|flagyl|levaquin|maxipime|merrem|rocephin|unasyn|vancocin|zithromax|zosyn)"
)
_NOT_SYSTEMIC = r"(?i)ophth|\botic|topical|ointment|cream|\boint\b|\beye\b|trough|level"

_DRUG = pl.col("drugname")
_IS_ANTIBIOTIC = _DRUG.str.contains(_ANTIBIOTIC) & ~_DRUG.str.contains(_NOT_SYSTEMIC)


def from_orders(block: pl.DataFrame) -> pl.DataFrame:
    """An antibiotic order lasts from start to stop. Other orders only show that drugs were recorded."""
    given = pl.col("drugordercancelled").str.to_lowercase().ne_missing("yes")
    hours = ((pl.col("drugstopoffset") - pl.col("drugstartoffset")) / 60).fill_null(0).clip(0, MAX_HOUR)
    orders = _rows(block.filter(given & _IS_ANTIBIOTIC), "drugstartoffset", "antibiotic_hours", hours)
    recorded = block.filter(_DRUG.is_not_null()).unique("stay")
    return pl.concat([orders, _rows(recorded, "drugstartoffset", "drug_orders", pl.lit(1))])


def from_infusions(block: pl.DataFrame) -> pl.DataFrame:
    """Cardiovascular SOFA points. A rate in ml/h, or in no unit, earns the least that the drug can."""
    rate = pl.col("drugrate").cast(pl.Float64, strict=False)
    dose = (  # in micrograms per kg and minute
        pl.when(_DRUG.str.contains("(?i)mcg/kg/min"))
        .then(rate)
        .when(_DRUG.str.contains("(?i)mcg/min") & pl.col("weight").is_between(20, 400))
        .then(rate / pl.col("weight"))
        .otherwise(0)
    )
    points = (
        pl.when(_DRUG.str.contains("(?i)epinephrine|levophed|adrenalin"))
        .then(3 + (dose > 0.1))
        .when(_DRUG.str.contains("(?i)dopamine"))
        .then(2 + (dose > 5) + (dose > 15))
        .when(_DRUG.str.contains("(?i)dobutamine"))
        .then(2)
    )
    return pl.concat(
        [
            _rows(block.filter(rate > 0), "infusionoffset", "pressor_points", points),
            _rows(block.filter(_IS_ANTIBIOTIC), "infusionoffset", "antibiotic_hours", pl.lit(0)),
        ]
    )


def _rows(block: pl.DataFrame, offset: str, variable: str, value: pl.Expr) -> pl.DataFrame:
    return block.select(
        "stay",
        second=pl.col(offset) * MINUTE,
        variable=pl.lit(variable, VARIABLE),
        value=value.cast(pl.Float64),
    )
