"""MIMIC-III (Johnson et al. 2016), in its own CSV schema, with CareVue and MetaVision stays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from coverwatch.datasets.billing import coded_sepsis
from coverwatch.datasets.blocks import read_blocks
from coverwatch.datasets.cells import Table
from coverwatch.datasets.clock import read_times
from coverwatch.datasets.cohort import Cohort
from coverwatch.datasets.conversion import Database, convert_once
from coverwatch.datasets.files import Member
from coverwatch.datasets.labels import Labels, Offers, binary, check_offered, labelled
from coverwatch.datasets.readings import Tally, clean, named
from coverwatch.datasets.source import Source
from coverwatch.datasets.stays import OLDEST, numeric_ids, read_trait, unique_ids, with_statics
from coverwatch.datasets.table import read_table
from coverwatch.errors import CoverwatchError
from coverwatch.schema.tasks import CODED_SEPSIS, ICU_MORTALITY, MORTALITY, MORTALITY_30D
from coverwatch.schema.times import DAY, HOUR

DESCRIPTION = "MIMIC-III: ICUSTAYS.csv and the tables beside it"


def _by_item(**items: tuple[int, ...]) -> dict[int, str]:
    return {item: name for name, codes in items.items() for item in codes}


_CHARTED = _by_item(
    heart_rate=(211, 220045),
    spo2=(646, 220277),
    temperature=(676, 678, 223761, 223762),
    systolic_bp=(51, 442, 455, 6701, 220050, 220179, 225309),
    mean_bp=(52, 443, 456, 6702, 220052, 220181, 225312),
    diastolic_bp=(8368, 8440, 8441, 8555, 220051, 220180, 225310),
    respiratory_rate=(615, 618, 220210, 224690),
    etco2=(1817, 228640),
    fio2=(190, 3420, 223835),
    glucose=(807, 225664),  # finger sticks; the laboratory's are in LABEVENTS
)
_LABS = _by_item(
    base_excess=(50802,),
    bicarbonate=(50882,),
    fio2=(50816,),
    ph=(50820,),
    paco2=(50818,),
    sao2=(50817,),
    ast=(50878,),
    bun=(51006,),
    alkaline_phosphatase=(50863,),
    calcium=(50893,),
    chloride=(50806, 50902),
    creatinine=(50912,),
    bilirubin_direct=(50883,),
    glucose=(50809, 50931),
    lactate=(50813,),
    magnesium=(50960,),
    phosphate=(50970,),
    potassium=(50822, 50971),
    bilirubin_total=(50885,),
    troponin_i=(51002,),
    hematocrit=(50810, 51221),
    hemoglobin=(50811, 51222),
    ptt=(51275,),
    wbc=(51300, 51301),
    fibrinogen=(51214,),
    platelets=(51265,),
)
_ABOUT_STAYS = ("ICUSTAYS", "ADMISSIONS", "PATIENTS")
_EVENTS = ("CHARTEVENTS", "LABEVENTS")
_OUTCOMES = ("admission", "died", "died_in_unit", "died_in_30_days")


def recognises(source: Source) -> bool:
    return any(b"icustay_id" in file.head().lower() for file in source.find("icustays.csv"))


def read(source: Source) -> Cohort:
    present = {name: file for name in (*_ABOUT_STAYS, *_EVENTS) if (file := source.one(f"{name}.csv"))}
    missing = [name for name in (*_ABOUT_STAYS, *_EVENTS) if name not in present]
    if set(missing) & set(_ABOUT_STAYS) or set(missing) >= set(_EVENTS):
        raise CoverwatchError(f"{source.path}: lacks MIMIC-III's tables {', '.join(missing)}")
    offers: Offers = {
        MORTALITY.name: lambda: binary(MORTALITY, stays["stay_id"], stays["died"]),
        MORTALITY_30D.name: lambda: binary(MORTALITY_30D, stays["stay_id"], stays["died_in_30_days"]),
        ICU_MORTALITY.name: lambda: binary(ICU_MORTALITY, stays["stay_id"], stays["died_in_unit"]),
        CODED_SEPSIS.name: lambda: _coded_sepsis(source, stays),
    }
    check_offered(source, offers)

    def prepare() -> Database:
        tally = Tally()
        stays = with_statics(
            _stays(*(read_table(present[name], ["subject_id"]) for name in _ABOUT_STAYS)), tally
        )
        return Database(stays, _readings(source, present, stays, tally), tally)

    cohort = convert_once(source, present.values(), prepare)
    stays = cohort.stays
    cohort = cohort.noting(*(f"A MIMIC-III table is missing: {name}" for name in missing))
    return labelled(replace(cohort, stays=stays.drop(_OUTCOMES)), source, offers)


def _stays(units: Table, admissions: Table, patients: Table) -> pl.DataFrame:
    def times(table: Table, *names: str) -> dict[str, pl.Series]:
        return {name: read_times(table, table.need(name)) for name in names}

    stays = pl.DataFrame(times(units, "intime", "outtime")).with_columns(
        stay_id=unique_ids(units, units.need("icustay_id")),
        patient_id=units.ids(units.need("subject_id")),
        admission=units.ids(units.need("hadm_id")),
        unit=units.words(units.need("first_careunit")),
    )
    visits = pl.DataFrame(times(admissions, "admittime", "deathtime")).with_columns(
        admission=unique_ids(admissions, admissions.need("hadm_id")),
        died=admissions.flags(admissions.need("hospital_expire_flag")),
    )
    people = pl.DataFrame(times(patients, "dob", "dod")).with_columns(
        patient_id=unique_ids(patients, patients.need("subject_id")),
        sex=read_trait(patients, "sex", patients.need("gender")),
    )
    stays = stays.join(visits, "admission", "left", maintain_order="left")
    stays = stays.join(people, "patient_id", "left", maintain_order="left")

    def since_admission(name: str) -> pl.Expr:
        return (pl.col(name) - pl.col("intime")).dt.total_seconds()

    return stays.select(
        *("stay_id", "patient_id", "unit", "sex", "admission", "died"),
        age=(-since_admission("dob") / DAY / 365.25).clip(upper_bound=OLDEST),  # MIMIC makes the oldest 300
        hours_before_icu=-since_admission("admittime") / HOUR,
        admitted="intime",
        last_second=since_admission("outtime"),
        died_in_unit=pl.col("died") & (pl.col("deathtime") <= pl.col("outtime")),
        died_in_30_days=(
            (pl.col("dod").dt.date() - pl.col("intime").dt.date()).dt.total_days() <= 30
        ).fill_null(False),
    )


def _readings(
    source: Source, files: dict[str, Member], stays: pl.DataFrame, tally: Tally
) -> Iterator[pl.DataFrame]:
    keys = stays.select(
        "admitted", icustay_id=numeric_ids(stays), hadm_id=pl.col("admission").cast(pl.Float64, strict=False)
    )
    keys = keys.with_row_index("stay")

    def events(
        name: str, key: str, items: dict[int, str], numbers: list[str], times: list[str]
    ) -> Iterator[pl.DataFrame]:
        texts = [*times, "valueuom"]
        for block in (
            read_blocks(files[name], [key, "itemid", "valuenum", *numbers], texts, source.progress)
            if name in files
            else ()
        ):
            block = (
                block.with_columns(named(pl.col("itemid"), items))
                .drop_nulls("variable")
                .join(keys, key, maintain_order="left")
            )
            table = Table(str(files[name].name), block, None)
            seconds = [(read_times(table, time) - block["admitted"]).dt.total_seconds() for time in times]
            yield block.with_columns(second=pl.max_horizontal(seconds), taken=seconds[0], value="valuenum")

    for block in events("CHARTEVENTS", "icustay_id", _CHARTED, ["error"], ["charttime", "storetime"]):
        tally.left_out["marked as errors"] += int((block["error"] == 1).sum())
        # The units of this table are often wrong, such as torr for FiO2.
        yield clean(block.filter(pl.col("error").ne_missing(1)), tally, mixed_units=True)
    # A result belongs to a hospital admission: it is history for each later stay of that admission.
    for block in events("LABEVENTS", "hadm_id", _LABS, [], ["charttime"]):
        unit = pl.when(pl.col("variable") != "fio2").then("valueuom")
        yield clean(block.with_columns(unit=unit), tally, mixed_units=True)


def _coded_sepsis(source: Source, stays: pl.DataFrame) -> Labels:
    if (file := source.one("diagnoses_icd.csv")) is None:
        raise CoverwatchError(f"{source.path}: {CODED_SEPSIS.name} needs the table DIAGNOSES_ICD")
    table = read_table(file, ["hadm_id"])
    codes = pl.DataFrame(
        {"admission": table.ids(table.need("hadm_id")), "code": table.text(table.need("icd9_code"))}
    )
    codes = codes.join(stays, "admission")
    return coded_sepsis(codes["stay_id"], codes["code"])
