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


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


_BY_SPELLING = {_fold(name): v for v in _VARIABLES for name in (v.name, *v.aliases)}


@lru_cache(maxsize=4096)
def find_variable(name: str) -> Variable | None:
    """The variable with this name or alias, whatever the letter case and word separators.

    >>> find_variable("Heart Rate").name, find_variable("hr").unit
    ('heart_rate', '/min')
    """
    return _BY_SPELLING.get(_fold(name))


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
