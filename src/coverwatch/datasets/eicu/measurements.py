"""eICU's large tables, as readings. Every offset in them is in minutes from admission to the unit."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import polars as pl

from coverwatch.datasets.blocks import read_blocks
from coverwatch.datasets.eicu import drugs
from coverwatch.datasets.eicu.patients import STAY
from coverwatch.datasets.files import Member
from coverwatch.datasets.readings import Tally, clean, lengthen, named
from coverwatch.datasets.source import Progress
from coverwatch.datasets.stays import positions
from coverwatch.schema.times import MINUTE

_MONITOR = {
    "heartrate": "heart_rate",
    "sao2": "spo2",  # pulse oximetry, despite its name
    "temperature": "temperature",
    "respiration": "respiratory_rate",
    "etco2": "etco2",
    "systemicsystolic": "systolic_bp",
    "systemicdiastolic": "diastolic_bp",
    "systemicmean": "mean_bp",
}
_CUFF = {
    "noninvasivesystolic": "systolic_bp",
    "noninvasivediastolic": "diastolic_bp",
    "noninvasivemean": "mean_bp",
}
_NURSE = {
    "heart rate|heart rate": "heart_rate",
    "respiratory rate|respiratory rate": "respiratory_rate",
    "o2 saturation|o2 saturation": "spo2",
    "end tidal co2|end tidal co2": "etco2",
    "temperature|temperature (c)": "temperature",
    "temperature|temperature (f)": "temperature",
    "map (mmhg)|value": "mean_bp",
    "arterial line map (mmhg)|value": "mean_bp",
    "glasgow coma score|gcs total": "gcs",
    "score (glasgow coma scale)|value": "gcs",
} | {
    f"{method} bp|{method} bp {part}": f"{part}_bp"
    for method in ("invasive", "non-invasive")
    for part in ("systolic", "diastolic", "mean")
}
_LAB = {
    "base excess": "base_excess",
    "o2 sat (%)": "sao2",
    "ast (sgot)": "ast",
    "alkaline phos.": "alkaline_phosphatase",
    "direct bilirubin": "bilirubin_direct",
    "total bilirubin": "bilirubin_total",
    "bedside glucose": "glucose",
    "troponin - i": "troponin_i",
    "hct": "hematocrit",
    "hgb": "hemoglobin",
    "wbc x 1000": "wbc",
    "platelets x 1000": "platelets",
} | {
    name: name
    for names in (
        "bicarbonate fio2 ph paco2 pao2 peep bun calcium chloride creatinine glucose lactate",
        "magnesium phosphate potassium ptt fibrinogen",
    )
    for name in names.split()
}
_IN_THE_SENDERS_UNIT = ["calcium", "magnesium", "fio2"]
"""eICU names its own unit for every row of these, but leaves the value as the hospital sent it."""
_RESPIRATORY = {"fio2": "fio2", "fio2 (%)": "fio2", "peep": "peep"}


def _timed(taken: str, entered: str | None = None) -> list[pl.Expr]:
    """A value is known from when it was entered, and never before it was measured."""
    known = pl.max_horizontal(taken, entered) if entered else pl.col(taken)
    return [pl.col("stay"), (known * MINUTE).alias("second"), (pl.col(taken) * MINUTE).alias("taken")]


def _name(*columns: str) -> pl.Expr:
    return pl.concat_str(columns, separator="|").str.to_lowercase()


def _number(column: str) -> pl.Expr:
    text = pl.col(column).str.strip_chars(" %")
    return (
        pl.when(text != "").then(text.cast(pl.Float64, strict=False).fill_null(float("nan"))).alias("value")
    )


def _wide(columns: Mapping[str, str]) -> _Table:
    return _Table(
        ["observationoffset", *columns],
        [],
        lambda block: lengthen(block.select(*_timed("observationoffset"), *columns), columns),
    )


def _nurse(block: pl.DataFrame) -> pl.DataFrame:
    variable = named(_name("nursingchartcelltypevallabel", "nursingchartcelltypevalname"), _NURSE)
    times = _timed("nursingchartoffset", "nursingchartentryoffset")
    return block.select(*times, variable, _number("nursingchartvalue"))


def _lab(block: pl.DataFrame) -> pl.DataFrame:
    block = block.with_columns(named(_name("labname"), _LAB)).drop_nulls("variable")
    sent = pl.when(pl.col("variable").is_in(_IN_THE_SENDERS_UNIT)).then("labmeasurenameinterface")
    unit = pl.coalesce(sent, "labmeasurenamesystem")
    # FiO2 is a fraction as well as a percentage, whatever its unit says.
    unit = pl.when((pl.col("variable") != "fio2") | (unit != "%")).then(unit)
    value = pl.col("labresult").fill_null(float("nan"))  # only text, such as <0.02
    return block.select(
        *_timed("labresultoffset", "labresultrevisedoffset"), "variable", value=value, unit=unit
    )


def _respiratory(block: pl.DataFrame) -> pl.DataFrame:
    variable = named(_name("respchartvaluelabel"), _RESPIRATORY)
    return block.select(
        *_timed("respchartoffset", "respchartentryoffset"), variable, _number("respchartvalue")
    )


def _urine(block: pl.DataFrame) -> pl.DataFrame:
    path = _name("cellpath")
    volumes = path.str.contains(r"output \(ml\)\|.*(?:urin|foley)") & ~path.str.contains(
        "count|occur|incont|stool"
    )
    return block.filter(volumes).select(
        *_timed("intakeoutputoffset"), named(pl.lit("urine"), {"urine": "urine"}), value="cellvaluenumeric"
    )


class _Table(NamedTuple):
    numbers: list[str]
    texts: list[str]
    to_readings: Callable[[pl.DataFrame], pl.DataFrame]


TABLES = {
    "vitalPeriodic": _wide(_MONITOR),
    "vitalAperiodic": _wide(_CUFF),
    "nurseCharting": _Table(
        ["nursingchartoffset", "nursingchartentryoffset"],
        ["nursingchartcelltypevallabel", "nursingchartcelltypevalname", "nursingchartvalue"],
        _nurse,
    ),
    "lab": _Table(
        ["labresultoffset", "labresultrevisedoffset", "labresult"],
        ["labname", "labmeasurenamesystem", "labmeasurenameinterface"],
        _lab,
    ),
    "respiratoryCharting": _Table(
        ["respchartoffset", "respchartentryoffset"], ["respchartvaluelabel", "respchartvalue"], _respiratory
    ),
    "intakeOutput": _Table(["intakeoutputoffset", "cellvaluenumeric"], ["cellpath"], _urine),
    "medication": _Table(
        ["drugstartoffset", "drugstopoffset"], ["drugname", "drugordercancelled"], drugs.from_orders
    ),
    "infusionDrug": _Table(["infusionoffset"], ["drugname", "drugrate"], drugs.from_infusions),
}
WITH_VALUES = ("vitalPeriodic", "vitalAperiodic", "nurseCharting", "lab")


def read(
    files: Mapping[str, Member], ids: pl.Series, weights: pl.Series, tally: Tally, progress: Progress
) -> Iterator[pl.DataFrame]:
    for name, table in TABLES.items():
        for block in (
            read_blocks(files[name], [STAY, *table.numbers], table.texts, progress) if name in files else ()
        ):
            block = block.with_columns(positions(pl.col(STAY), ids))
            strangers = block["stay"].null_count() - block[STAY].null_count()
            tally.left_out[f"rows of {name} for stays that are not in patient"] += strangers
            if name == "infusionDrug":
                block = block.with_columns(weight=weights.gather(block["stay"]))
            yield clean(table.to_readings(block), tally, mixed_units=True)
