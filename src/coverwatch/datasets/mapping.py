"""A mapping file: which of a table's columns are what, and in which units."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from coverwatch.datasets.stays import STAY_TITLES, TITLES
from coverwatch.errors import CoverwatchError
from coverwatch.schema.catalogue import CATALOGUE, find_loinc, find_variable
from coverwatch.schema.documents import read_toml
from coverwatch.schema.units import convert

Role = Literal[
    "stay_id", "patient_id", "site",
    "hour", "minute", "time", "admitted", "reported",
    "variable", "value", "unit",
    "label", "onset_hour", "onset",
    "hospital", "region", "teaching", "care_unit", "age", "sex",
]  # fmt: skip

USUAL_TITLES: dict[Role, tuple[str, ...]] = {
    "stay_id": STAY_TITLES,
    "patient_id": ("patient_id", "subject_id"),
    "site": ("site",),
    "hour": ("hour", "hours"),
    "minute": ("minute", "minutes"),
    "time": ("time", "timestamp", "datetime", "charttime"),
    "admitted": ("admitted", "admission_time", "intime"),
    "reported": ("reported", "storetime"),
    "variable": ("variable", "parameter", "loinc"),
    "value": ("value",),
    "unit": ("unit", "units", "uom", "valueuom"),
    "label": ("label",),
    "onset_hour": ("onset_hour",),
    "onset": ("onset", "onset_time"),
    "hospital": TITLES["hospital"],
    "region": TITLES["region"],
    "teaching": TITLES["teaching"],
    "care_unit": TITLES["unit"],
    "age": TITLES["age"],
    "sex": TITLES["sex"],
}
"""What a column may be called, to need no line in a mapping."""


def _in_catalogue(name: str) -> str:
    if (variable := find_variable(name) or find_loinc(name)) is None:
        raise ValueError(f"{name[:64]!r} is not in the catalogue of variables")
    return variable.name


def _time_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError("not a time zone, such as Europe/Berlin") from None


class Meaning(BaseModel):
    """What a column of a wide table, or a name in a long one, measures."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: Annotated[str, AfterValidator(_in_catalogue)]
    unit: str | None = None

    @model_validator(mode="after")
    def _convertible(self) -> Self:
        try:
            convert(1.0, self.unit or CATALOGUE[self.name].unit, CATALOGUE[self.name])
        except CoverwatchError as error:
            raise ValueError(str(error)) from None
        return self


class TableMapping(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    time_format: str | None = None
    time_zone: Annotated[str, AfterValidator(_time_zone)] | None = None
    ignore: tuple[str, ...] = ()
    """Columns and names to pass over, though they look known."""
    columns: dict[Role, str] = {}
    variables: dict[
        str, Annotated[Meaning, BeforeValidator(lambda v: {"name": v} if isinstance(v, str) else v)]
    ] = {}
    labels: dict[str, str] = {}
    """The class that each of the table's labels stands for."""


def read_mapping(path: Path | None) -> TableMapping:
    return TableMapping() if path is None else read_toml(path, TableMapping)


def usual_meaning(title: str) -> Meaning | None:
    """Of a name or LOINC code in the catalogue, which a unit in brackets may follow: ``Temp (F)``."""
    parts = re.fullmatch(r"([^(\[]*)(?:\((.*)\)|\[(.*)\])?", title[:200].strip())
    if parts is None or (variable := find_variable(parts[1]) or find_loinc(parts[1])) is None:
        return None
    unit = parts[2] or parts[3]
    try:
        convert(1.0, unit or variable.unit, variable)
    except CoverwatchError:  # "Glucose (urine)" is not glucose in the blood.
        return None
    return Meaning(name=variable.name, unit=unit)
