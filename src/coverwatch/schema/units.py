"""Values in other units, converted to the catalogue's."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from coverwatch.errors import CoverwatchError
from coverwatch.schema.catalogue import Variable

if TYPE_CHECKING:
    import polars as pl

    from coverwatch.schema.arrays import Floats

Value = TypeVar("Value", float, "Floats", "pl.Series", "pl.Expr")


class _Linear(NamedTuple):
    scale: float
    offset: float = 0


class _Substance(NamedTuple):
    grams_per_mole: float | None
    charge: int | None = None


_SUBSTANCES = {
    "base_excess": _Substance(None, 1),
    "bicarbonate": _Substance(61.017, 1),
    "bun": _Substance(28.014),  # the two nitrogen atoms of a molecule of urea
    "calcium": _Substance(40.078, 2),
    "chloride": _Substance(35.453, 1),
    "creatinine": _Substance(113.12),
    "bilirubin_direct": _Substance(584.66),
    "bilirubin_total": _Substance(584.66),
    "glucose": _Substance(180.16),
    "lactate": _Substance(90.08, 1),
    "magnesium": _Substance(24.305, 2),
    "phosphate": _Substance(30.974),  # laboratories report the phosphorus
    "potassium": _Substance(39.098, 1),
    "hemoglobin": _Substance(16_114),  # and one of the four subunits
    "fibrinogen": _Substance(340_000),
}


def _spelt(*rows: tuple[str, float] | tuple[str, float, float]) -> dict[str, _Linear]:
    return {spelling: _Linear(*line) for spellings, *line in rows for spelling in spellings.split()}


_FRACTIONS = "1 fraction frac ratio l/l"
_PERCENTS = "% percent pct vol%"
_RATES = "/min 1/min min-1 bpm perminute /minute beats/min beats/minute beat/min breaths/min breaths/minute"
_PLAIN = {
    "/min": _spelt((f"{_RATES} breath/min insp/min br/min rpm", 1), ("/s 1/s hz", 60)),
    "%": _spelt((_PERCENTS, 1), (_FRACTIONS, 100)),
    "1": _spelt((_FRACTIONS, 1), (_PERCENTS, 0.01)),
    "Cel": _spelt(
        ("cel c degc degreec degreesc celsius degreecelsius degreescelsius", 1),
        ("f degf degreef degreesf fahrenheit degreefahrenheit degreesfahrenheit", 5 / 9, -160 / 9),
        ("k kelvin", 1, -273.15),
    ),
    "mm[Hg]": _spelt(("mmhg torr", 1), ("kpa", 7.50062), ("cmh2o", 0.735559), ("mbar hpa", 0.750062)),
    "[pH]": _spelt(("ph 1 units unit phunits", 1)),
    "s": _spelt(("s sec secs second seconds", 1), ("ms", 1e-3), ("min", 60)),
    "h": _spelt(("h hr hrs hour hours", 1), ("min minutes", 1 / 60), ("d day days", 24)),
    "a": _spelt(("a y yr yrs year years", 1), ("mo months", 1 / 12), ("d day days", 1 / 365.25)),
}
"""For each unit of the catalogue that is no concentration: what converts to it."""

_PREFIXES = {"": 1, "k": 1e3, "d": 0.1, "m": 1e-3, "u": 1e-6, "mc": 1e-6, "n": 1e-9, "p": 1e-12}
_LITRES = {f"{prefix}l": size for prefix, size in _PREFIXES.items()} | {
    "liter": 1,
    "litre": 1,
    "100ml": 0.1,
    **dict.fromkeys(("mm3", "cumm", "cmm"), 1e-6),
}
_COUNTS = {
    "": 1,
    "1": 1,
    "#": 1,
    "cells": 1,
    "k": 1e3,
    "thou": 1e3,
    "th": 1e3,
    "1000": 1e3,
    "g": 1e9,
    "giga": 1e9,
}


def convert(value: Value, unit: str, variable: Variable) -> Value:
    """A value, or an array of them, in the variable's own unit. A unit that it cannot have is refused.

    Units are read as UCUM writes them and as people do, in any letter case. The range is not checked.

    >>> from coverwatch.schema.catalogue import CATALOGUE
    >>> round(convert(98.6, "[degF]", CATALOGUE["temperature"]), 2)
    37.0
    >>> round(convert(88.4, "µmol/L", CATALOGUE["creatinine"]), 2)
    1.0
    """
    line = _conversion(unit[:64], variable)
    if line is None:
        raise CoverwatchError(f"{variable.name} cannot be converted from {unit[:64]!r} to {variable.unit}")
    return value * line.scale + line.offset


@lru_cache(maxsize=4096)
def _conversion(unit: str, variable: Variable) -> _Linear | None:
    spelling = _spelling(unit)
    if variable.unit in _PLAIN:
        return _PLAIN[variable.unit].get(spelling)
    given, own = _concentration(spelling, variable), _concentration(_spelling(variable.unit), variable)
    return _Linear(float(f"{given / own:.12g}")) if given and own else None


def _spelling(unit: str) -> str:
    text = re.sub(r"10 ?(?=[³⁶⁹(])", "10*", unit.replace("º", "°"))
    text = unicodedata.normalize("NFKC", text).casefold().replace("μ", "u").replace("micro", "u")
    annotated = re.sub(r"\{[^}]*\}", "", text)  # UCUM: an annotation alone stands for 1
    text = re.sub(r"[\s\[\]()°._]", "", annotated.replace(" per ", "/")) or ("1" if annotated != text else "")
    return {"mg%": "mg/dl", "g%": "g/dl", "mm": "mmol/l", "um": "umol/l"}.get(text, text.replace("gm/", "g/"))


def _concentration(spelling: str, variable: Variable) -> float | None:
    """The size of a unit, on a scale that all of this variable's units share."""
    amount, _, volume = spelling.partition("/")
    if volume not in _LITRES:
        return None
    if variable.unit == "10*3/uL":
        power = re.fullmatch(r"[x×*]?10(?:\*\*?|\^|e)(\d\d?)(?:cells)?", amount)  # noqa: RUF001
        size = 10.0 ** int(power[1]) if power else _COUNTS.get(amount)
    else:
        kinds = _amounts(variable)
        parts = re.fullmatch(f"({'|'.join(_PREFIXES)})({'|'.join(kinds)})", amount)
        size = _PREFIXES[parts[1]] * kinds[parts[2]] if parts else None
    return size and size / _LITRES[volume]


def _amounts(variable: Variable) -> dict[str, float]:
    if variable.unit == "U/L":
        return {"u": 1, "iu": 1, "unit": 1, "units": 1, "kat": 6e7}
    if (substance := _SUBSTANCES.get(variable.name)) is None:
        return {"g": 1}
    amounts = {"mol": 1.0}
    if substance.grams_per_mole:
        amounts["g"] = 1 / substance.grams_per_mole
    if substance.charge:
        amounts["eq"] = 1 / substance.charge
    return amounts
