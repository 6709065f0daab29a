"""The eICU Collaborative Research Database (Pollard et al. 2018), in its own CSV schema."""

from __future__ import annotations

from dataclasses import replace

from coverwatch.datasets.cohort import Cohort
from coverwatch.datasets.conversion import Database, convert_once
from coverwatch.datasets.eicu import measurements, sepsis3
from coverwatch.datasets.eicu.patients import STAY, Patients
from coverwatch.datasets.labels import check_offered, labelled
from coverwatch.datasets.readings import Tally
from coverwatch.datasets.source import Source
from coverwatch.datasets.stays import numeric_ids, with_statics
from coverwatch.errors import CoverwatchError
from coverwatch.schema.tasks import SEPSIS

DESCRIPTION = "eICU-CRD: patient.csv and the tables beside it"

_ABOUT_STAYS = ("patient", "hospital")
_ABOUT_LABELS = ("admissionDx", "diagnosis")


def recognises(source: Source) -> bool:
    tables = source.find(*(f"{name}.csv" for name in ("patient", *measurements.WITH_VALUES)))
    return bool(source.find("patient.csv")) and any(STAY.encode() in file.head().lower() for file in tables)


def read(source: Source) -> Cohort:
    patients = Patients(source)
    tables = {
        name: source.one(f"{name}.csv") for name in (*_ABOUT_STAYS, *measurements.TABLES, *_ABOUT_LABELS)
    }
    present = {name: file for name, file in tables.items() if file}
    if not present.keys() & measurements.WITH_VALUES:
        raise CoverwatchError(f"{source.path}: needs one of the tables {', '.join(measurements.WITH_VALUES)}")
    offers = {**patients.offers, SEPSIS.name: lambda: sepsis3.labels(cohort.stays, present.keys())}
    check_offered(source, offers)

    def prepare() -> Database:
        tally = Tally()
        stays = with_statics(patients.stays, tally)
        readings = measurements.read(present, numeric_ids(stays), patients.weights, tally, source.progress)
        return Database(stays, readings, tally, lambda group: sepsis3.derive(group, patients.deaths))

    converted = (file for name, file in present.items() if name not in _ABOUT_LABELS)
    cohort: Cohort = convert_once(source, converted, prepare)
    if missing := [name for name in tables if name not in present]:
        cohort = cohort.noting(f"eICU tables that are missing: {', '.join(missing)}")
    cohort = labelled(cohort, source, offers)
    return replace(cohort, stays=cohort.stays.drop(sepsis3.COLUMNS))
