"""Which variable or label a code stands for, and a value in the catalogue's unit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from coverwatch.errors import CoverwatchError
from coverwatch.producers.gateway import mdc
from coverwatch.producers.gateway.facts import Code, Delivery, Refusal, Skip, UnusableError
from coverwatch.schema.catalogue import CATALOGUE, Variable, find_loinc, find_variable, fold
from coverwatch.schema.units import convert

_SYSTEMS = {
    spelling: system
    for system, spellings in {
        "loinc": "ln http://loinc.org urn:oid:2.16.840.1.113883.6.1",
        "mdc": "urn:iso:std:iso:11073:10101 urn:oid:2.16.840.1.113883.6.24",
        "snomed": "sct http://snomed.info/sct urn:oid:2.16.840.1.113883.6.96",
    }.items()
    for spelling in spellings.split()
}
_COLUMNS = ("system", "code", "variable", "label", "unit", "sent_unit")


def _key(system: str, code: str) -> tuple[str, str]:
    return _SYSTEMS.get(system := system.casefold(), system), code.casefold()


class Source(NamedTuple):
    """One way in which a variable is measured."""

    variable: Variable
    rank: int = 0
    units: dict[str, str] | None = None
    """What the site means by a unit's spelling, or by none."""

    def value(self, number: float, unit: str) -> float:
        variable = self.variable
        unit = (self.units or {}).get(unit.casefold()) or mdc.UNITS.get(unit.upper(), unit)
        if not unit and variable.unit != "[pH]":
            raise UnusableError(Refusal.UNIT, f"{variable.name} has no unit; the code table can give one")
        try:
            value = float(f"{convert(number, unit or variable.unit, variable):.7g}")
        except CoverwatchError as error:
            raise UnusableError(Refusal.UNIT, str(error)) from None
        if not variable.low <= value <= variable.high:
            raise UnusableError(
                Skip.IMPOSSIBLE,
                f"{variable.name} is outside {variable.low:g} to {variable.high:g} {variable.unit}",
            )
        return value


@dataclass
class Codes:
    """The site's own table comes first, then LOINC and MDC. A row without a system is for any."""

    sources: dict[tuple[str, str], Source | None] = field(default_factory=dict)
    """``None`` for a code that the site wants ignored."""
    labels: dict[tuple[str, str], str] = field(default_factory=dict)

    def source(self, codes: Sequence[Code], delivery: Delivery) -> Source:
        """For something with these codes, which are translations of each other."""
        keys = [_key(code.system, code.code) for code in codes]
        for key in _with_any_system(keys) if self.sources else ():
            if key in self.sources:
                if (source := self.sources[key]) is None:
                    raise UnusableError(Skip.NOT_NEEDED, "the code table says to ignore it")
                return source
        for system, code in keys:
            if system == "loinc" and (variable := find_loinc(code)):
                return Source(variable)
            if system == "mdc" and (term := mdc.VARIABLES.get(code.upper())):
                return Source(CATALOGUE[term[0]], term[1])
        first = codes[0] if codes else Code("", "")
        delivery.unmapped.append(first)
        raise UnusableError(Skip.UNMAPPED, f"no variable has the code {first.system[:80]}|{first.code[:80]}")

    def label(self, codes: Sequence[Code]) -> str | None:
        keys = _with_any_system([_key(code.system, code.code) for code in codes])
        return next((self.labels[key] for key in keys if key in self.labels), None)

    @classmethod
    def read(cls, path: Path) -> Codes:
        from coverwatch.datasets.table import read_table

        table, codes = read_table(path, expect=["code"]), cls()
        known = {fold(name): name for name in _COLUMNS}
        columns = {title: known[fold(title)] for title in table.frame.columns if fold(title) in known}
        if "code" not in columns.values() or not {"variable", "label"} & set(columns.values()):
            raise CoverwatchError(f"{path}: a code table needs the columns code, and variable or label")
        for position, row in enumerate(table.frame.iter_rows(named=True)):
            cells = {name: "" if row[title] is None else str(row[title]) for title, name in columns.items()}
            try:
                codes._add(**cells)
            except CoverwatchError as error:
                line = "" if table.lines is None else f", line {table.lines[position]}"
                raise CoverwatchError(f"{path}{line}: {error}") from None
        return codes

    def _add(
        self,
        code: str,
        system: str = "",
        variable: str = "",
        label: str = "",
        unit: str = "",
        sent_unit: str = "",
    ) -> None:
        key = _key(system, code)
        if not code or bool(variable) == bool(label) or (sent_unit and not unit):
            raise CoverwatchError(
                "a row needs a code, either a variable or a label, and a unit for any sent_unit"
            )
        if label:
            agrees = self.labels.setdefault(key, label) == label
        elif variable.casefold() == "ignore":
            agrees = self.sources.setdefault(key, None) is None
        elif found := find_variable(variable):
            units: dict[str, str] = {}
            source = self.sources.setdefault(key, Source(found, units=units))
            agrees = source is not None and source.variable == found
            if unit and source and source.units is not None:
                convert(1.0, unit, found)
                agrees &= source.units.setdefault(sent_unit.casefold(), unit) == unit
        else:
            raise CoverwatchError(f"{variable!r} is not a variable; docs/variables.md lists them")
        if not agrees:
            raise CoverwatchError(f"an earlier row gives {code!r} another meaning")


def _with_any_system(keys: list[tuple[str, str]]) -> list[tuple[str, str]]:
    return keys + [("", code) for _, code in keys]
