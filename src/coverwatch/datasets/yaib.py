"""Cohorts of Yet Another ICU Benchmark (van de Water et al. 2024): ``dyn``, ``sta`` and ``outc`` tables."""

from __future__ import annotations

import re

import polars as pl

from coverwatch.datasets.cells import Table
from coverwatch.datasets.clock import read_offsets
from coverwatch.datasets.cohort import Cohort
from coverwatch.datasets.eicu.patients import Patients
from coverwatch.datasets.hourly import hourly_cohort
from coverwatch.datasets.labels import Labels, Offers, labelled, read_labels
from coverwatch.datasets.readings import Tally, blanks, clean, lengthen
from coverwatch.datasets.source import Source
from coverwatch.datasets.stays import positions, traits, unique_ids, with_statics
from coverwatch.datasets.table import read_table
from coverwatch.errors import CoverwatchError
from coverwatch.schema.tasks import ICU_MORTALITY, SEPSIS
from coverwatch.schema.times import HOUR

DESCRIPTION = "a YAIB cohort: dyn.parquet and sta.parquet"

VARIABLES = {
    "hr": "heart_rate",
    "o2sat": "spo2",
    "temp": "temperature",
    "sbp": "systolic_bp",
    "map": "mean_bp",
    "dbp": "diastolic_bp",
    "resp": "respiratory_rate",
    "be": "base_excess",
    "bicar": "bicarbonate",
    "pco2": "paco2",
    "alp": "alkaline_phosphatase",
    "ca": "calcium",
    "cl": "chloride",
    "crea": "creatinine",
    "bili_dir": "bilirubin_direct",
    "glu": "glucose",
    "lact": "lactate",
    "mg": "magnesium",
    "phos": "phosphate",
    "k": "potassium",
    "bili": "bilirubin_total",
    "hgb": "hemoglobin",
    "fgn": "fibrinogen",
    "plt": "platelets",
} | {name: name for name in ("etco2", "fio2", "ph", "ast", "bun", "ptt", "wbc")}

_LABEL_LEAD = 6
"""The label of sepsis turns on this many hours before the onset."""


def recognises(source: Source) -> bool:
    whole = all(source.find(f"{name}.parquet", f"{name}.csv") for name in ("dyn", "sta"))
    return whole or bool(source.find("dyn.parquet"))


def read(source: Source) -> Cohort:
    tally = Tally()
    dynamic, static = _table(source, "dyn"), _table(source, "sta")
    assert dynamic is not None
    if static is None:
        raise CoverwatchError(
            f"{dynamic.name} is one table of a YAIB cohort: give the folder that also has sta.parquet, "
            "or --mapping if the table is your own"
        )
    stays = traits(static).with_columns(stay_id=unique_ids(static, static.need("stay_id")))
    offers = _own_labels(source)
    if source.eicu is not None:
        patients = Patients(Source(source.eicu, progress=source.progress))
        stays = _joined(source, stays, patients.stays)
        offers = {**offers, **{name: more for name, more in patients.offers.items() if name not in offers}}

    columns = {title: name for short, name in VARIABLES.items() if (title := dynamic.find(short))}
    if not columns:
        raise CoverwatchError(f"{dynamic.name}: no column is a known variable")
    keys = dynamic.need("stay_id"), dynamic.need("time")
    rows = pl.DataFrame({"id": dynamic.ids(keys[0]), "second": read_offsets(dynamic, keys[1], HOUR)})
    rows = rows.select(positions(pl.col("id"), stays["stay_id"]), "second")
    dynamic.refuse(rows["stay"].is_null(), f"the stay is not in {static.name}")
    values = lengthen(rows.with_columns(dynamic.numbers(title) for title in columns), columns)
    readings = clean(values.with_columns(unit=pl.when(pl.col("variable") == "fio2").then(pl.lit("%"))), tally)
    cohort = hourly_cohort(
        source.name, with_statics(stays, tally), pl.concat([readings, blanks(rows)]), tally
    )
    cohort = cohort.with_unknown(title for title in dynamic.frame.columns if title not in (*columns, *keys))
    if source.eicu is None:
        cohort = cohort.noting("YAIB names no patients, so two stays of one patient count as two patients")
    return labelled(cohort, source, offers, "" if source.eicu else "join eICU's tables with --eicu, or ")


def _table(source: Source, name: str) -> Table | None:
    file = source.one(f"{name}.parquet") or source.one(f"{name}.csv")
    return read_table(file) if file else None


def _joined(source: Source, stays: pl.DataFrame, patients: pl.DataFrame) -> pl.DataFrame:
    """The stays as eICU describes them. Other databases have similar ids, so the sexes must agree too."""
    joined = stays.join(
        patients.drop("last_second"), "stay_id", "left", suffix="_eicu", maintain_order="left"
    )
    differ = (joined["sex"] != joined["sex_eicu"]).sum() if "sex" in stays.columns else 0
    if strangers := joined["hospital"].null_count() + int(differ):
        raise CoverwatchError(
            f"{source.path}: {strangers:,} of its {len(stays):,} stays are not those of {source.eicu}"
        )
    return joined.drop(pl.selectors.ends_with("_eicu"))


def _own_labels(source: Source) -> Offers:
    """The labels of sepsis and of kidney injury look alike, so a folder must name the task."""
    outcome = _table(source, "outc")
    if (
        outcome is None
        or not outcome.numbers(outcome.need("label"), strict=False).drop_nulls().is_in([0.0, 1.0]).all()
    ):
        return {}
    ids, title = outcome.ids(outcome.need("stay_id")), outcome.need("label")
    if (time := outcome.find("time")) is None:
        return {ICU_MORTALITY.name: lambda: read_labels(outcome, title, ids, None, ICU_MORTALITY)}

    def sepsis() -> Labels:
        hours = read_offsets(outcome, time, HOUR) // HOUR
        rows = pl.DataFrame({"stay_id": ids, "hour": hours, "septic": outcome.flags(title)}).drop_nulls()
        stays = rows.group_by("stay_id").agg(onset_hour=pl.col("hour").filter("septic").min() + _LABEL_LEAD)
        label = pl.when(pl.col("onset_hour").is_null()).then(pl.lit("no_sepsis")).otherwise(pl.lit("sepsis"))
        return Labels(SEPSIS, stays.with_columns(label=label))

    folders = "/".join((*source.path.resolve().parts[-2:], *outcome.name.split("/")[-3:-1])).casefold()
    of_kidneys = "aki" in re.split("[^a-z]", folders)
    return {SEPSIS.name: sepsis} if "sepsis" in folders and not of_kidneys else {}
