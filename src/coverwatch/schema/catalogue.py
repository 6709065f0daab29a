"""The variable catalogue: one name, unit, plausible range and hourly rule for everything measured."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal

import numpy as np

from coverwatch.schema.arrays import Bools, Floats


@dataclass(frozen=True)
class Variable:
    name: str
    unit: str
    """As UCUM writes it."""
    low: float
    high: float
    """Values outside ``low`` to ``high`` cannot be true in this unit, and are dropped."""
    aliases: tuple[str, ...] = ()
    hourly: Literal["median", "last"] = "median"
    """How several readings in one hour become one value."""
    static: bool = False
    """Holds for the whole stay."""

    @property
    def loinc(self) -> tuple[str, ...]:
        """Its LOINC codes, the usual one first. They differ in specimen, method, or mass against moles."""
        return tuple(_LOINC.get(self.name, "").split())


def _static(name: str, unit: str, low: float, high: float, *aliases: str) -> Variable:
    return Variable(name, unit, low, high, aliases, hourly="last", static=True)


_VARIABLES = (
    Variable("heart_rate", "/min", 10, 300, ("HR", "pulse")),
    Variable("spo2", "%", 20, 100, ("O2Sat",)),
    Variable("temperature", "Cel", 20, 45, ("Temp",)),
    Variable("systolic_bp", "mm[Hg]", 20, 300, ("SBP",)),
    Variable("mean_bp", "mm[Hg]", 15, 300, ("MAP",)),
    Variable("diastolic_bp", "mm[Hg]", 10, 250, ("DBP",)),
    Variable("respiratory_rate", "/min", 1, 100, ("Resp", "RR")),
    Variable("etco2", "mm[Hg]", 5, 120),
    Variable("base_excess", "mmol/L", -40, 50, ("BE",)),
    Variable("bicarbonate", "mmol/L", 1, 70, ("HCO3",)),
    Variable("fio2", "1", 0.2, 1),
    Variable("ph", "[pH]", 6.3, 8),
    Variable("paco2", "mm[Hg]", 5, 250),
    Variable("sao2", "%", 10, 100),
    Variable("ast", "U/L", 1, 50_000),
    Variable("bun", "mg/dL", 1, 350),
    Variable("alkaline_phosphatase", "U/L", 1, 10_000, ("Alkalinephos", "ALP")),
    Variable("calcium", "mg/dL", 3, 25),
    Variable("chloride", "mmol/L", 50, 180),
    Variable("creatinine", "mg/dL", 0.05, 50),
    Variable("bilirubin_direct", "mg/dL", 0, 60),
    Variable("glucose", "mg/dL", 10, 2_500),
    Variable("lactate", "mmol/L", 0.1, 40),
    Variable("magnesium", "mg/dL", 0.2, 15),
    Variable("phosphate", "mg/dL", 0.1, 25),
    Variable("potassium", "mmol/L", 1, 12),
    Variable("bilirubin_total", "mg/dL", 0, 90),
    Variable("troponin_i", "ng/mL", 0, 1_000),
    Variable("hematocrit", "%", 5, 80, ("Hct",)),
    Variable("hemoglobin", "g/dL", 1, 27, ("Hgb",)),
    Variable("ptt", "s", 10, 300),
    Variable("wbc", "10*3/uL", 0, 1_000),
    Variable("fibrinogen", "mg/dL", 15, 2_000),
    Variable("platelets", "10*3/uL", 0, 3_000),
    _static("age", "a", 0, 120),
    _static("male", "1", 0, 1),
    _static("medical_icu", "1", 0, 1),
    _static("surgical_icu", "1", 0, 1),
    _static("hours_before_icu", "h", -48, 20_000),
)

CATALOGUE = {variable.name: variable for variable in _VARIABLES}


_LOINC = {
    "heart_rate": "8867-4 8889-8 76282-3",
    # FHIR's vital signs profile puts 2708-6, arterial saturation by any method, on pulse oximetry.
    "spo2": "59408-5 2708-6",
    "temperature": "8310-5 8331-1 8332-9 8328-7 8333-7 8329-5",
    "systolic_bp": "8480-6 76534-7 76215-3",
    "mean_bp": "8478-0 76536-2 76214-6",
    "diastolic_bp": "8462-4 76535-4 76213-8",
    "respiratory_rate": "9279-1 76270-8",
    "etco2": "19891-1",
    "base_excess": "1925-7 11555-0",
    "bicarbonate": "1963-8 1959-6 1960-4 2028-9",
    "fio2": "3150-0 19994-3",
    "ph": "2744-1 11558-4",
    "paco2": "2019-8 11557-6",
    "sao2": "51733-4 20564-1",
    "ast": "1920-8 30239-8",
    "bun": "3094-0 6299-2 14937-7",
    "alkaline_phosphatase": "6768-6",
    "calcium": "17861-6 2000-8",
    "chloride": "2075-0 2069-3",
    "creatinine": "2160-0 38483-4 14682-9",
    "bilirubin_direct": "1968-7 14629-0",
    "glucose": "2345-7 2339-0 41653-7 14749-6 15074-8",
    "lactate": "2524-7 32693-4 2518-9",
    "magnesium": "19123-9 2601-3",
    "phosphate": "2777-1 14879-1",
    "potassium": "2823-3 6298-4",
    "bilirubin_total": "1975-2 14631-6",
    "troponin_i": "10839-9 42757-5",
    "hematocrit": "4544-3 20570-8",
    "hemoglobin": "718-7 20509-6 59260-0",
    "ptt": "14979-9 3173-2",
    "wbc": "6690-2 26464-8 804-5",
    "fibrinogen": "3255-7",
    "platelets": "777-3 26515-7",
    "age": "30525-0",
}
_BY_LOINC = {code: variable for variable in _VARIABLES for code in variable.loinc}


def find_loinc(code: str) -> Variable | None:
    """The variable that a LOINC code measures.

    >>> find_loinc("8867-4").name
    'heart_rate'
    """
    return _BY_LOINC.get(code.strip())


def fold(name: str) -> str:
    """A name without its letter case and word separators."""
    return re.sub(r"[\s_.-]", "", name).casefold()


_BY_SPELLING = {fold(name): v for v in _VARIABLES for name in (v.name, *v.aliases)}


@lru_cache(maxsize=4096)
def find_variable(name: str) -> Variable | None:
    """The variable with this name or alias, whatever the letter case and word separators.

    >>> find_variable("Heart Rate").name, find_variable("hr").unit
    ('heart_rate', '/min')
    """
    return _BY_SPELLING.get(fold(name))


@cache
def _ranges(names: tuple[str, ...]) -> Floats:
    return np.array([(CATALOGUE[name].low, CATALOGUE[name].high) for name in names], np.float32).T.copy()


def drop_impossible(values: Floats, names: Sequence[str]) -> Bools:
    """Blank, in place, the cells of a rows-by-variables matrix that cannot be true, and say which."""
    low, high = _ranges(tuple(names))
    impossible: Bools = (values < low) | (values > high)
    values[impossible] = np.nan
    return impossible


def count_by_variable(cells: Bools, names: Sequence[str]) -> Counter[str]:
    return +Counter(dict(zip(names, cells.sum(axis=0).tolist(), strict=True)))
