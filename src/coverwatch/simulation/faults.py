"""Shifts in what is measured. They change every reading from their beginning on, in open stays too."""

from __future__ import annotations

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from coverwatch.errors import CoverwatchError
from coverwatch.schema.arrays import Bools, Floats, Ints
from coverwatch.schema.catalogue import CATALOGUE, count_by_variable, find_variable
from coverwatch.schema.units import convert
from coverwatch.simulation.shifts import Names, Share, Shift

_BEDSIDE = ("heart_rate", "spo2", "temperature", "respiratory_rate", "etco2", "fio2")
LABS = tuple(
    name for name, v in CATALOGUE.items() if not (v.static or name in _BEDSIDE or name.endswith("_bp"))
)

MIX_UPS = {
    "temperature": "degF",
    "fio2": "%",
    "paco2": "kPa",
    "hemoglobin": "g/L",
    "lactate": "mg/dL",
    **dict.fromkeys(("glucose", "bun", "calcium", "magnesium", "phosphate"), "mmol/L"),
    **dict.fromkeys(("creatinine", "bilirubin_total", "bilirubin_direct"), "umol/L"),
}
"""The other unit that a variable commonly has."""

_LARGEST = 1e6


@dataclass(frozen=True)
class Readings:
    """A stream's rows, for faults to change in place."""

    variables: tuple[str, ...]
    values: Floats
    stays: Ints
    times: Ints
    sent: Bools


class Fault(Shift):
    def apply(self, readings: Readings, strength: Floats, rng: np.random.Generator) -> None:
        raise NotImplementedError


def _struck(readings: Readings, strength: Floats, rng: np.random.Generator) -> Bools:
    """The rows of a growing share of the stays, as when devices are replaced bed by bed."""
    return rng.random(int(readings.stays[-1]) + 1)[readings.stays] < strength


class VariableFault(Fault):
    subject = "variables"

    variables: Names = Field(min_length=1)

    @field_validator("variables")
    @classmethod
    def _spell(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        spelt = []
        for name in names:
            if (variable := find_variable(name)) is None:
                close = get_close_matches(name.lower(), CATALOGUE, 1)
                raise ValueError(
                    f"{name!r} is not a variable" + "".join(f"; did you mean {c}?" for c in close)
                )
            if variable.static:
                raise ValueError(f"{variable.name} is not measured over time; switch on it instead")
            spelt.append(variable.name)
        return tuple(dict.fromkeys(spelt))

    @property
    def listed(self) -> str:
        return ", ".join(self.variables)

    def apply(self, readings: Readings, strength: Floats, rng: np.random.Generator) -> None:
        held = count_by_variable(~np.isnan(readings.values), readings.variables)
        columns = [readings.variables.index(name) for name in self.variables if held[name]]
        absent = [name for name in self.variables if not held[name]]
        if absent and not (columns and self.variables == LABS):
            name = "lab" if self.variables == LABS else absent[0]
            raise CoverwatchError(f"the {self.kind} shift has nothing to act on: the model gets no {name}")
        readings.values[:, columns] = self.change(readings.values[:, columns], readings, strength, rng)

    def change(
        self, values: Floats, readings: Readings, strength: Floats, rng: np.random.Generator
    ) -> Floats:
        raise NotImplementedError


class Bias(VariableFault):
    kind = "bias"

    by: float = Field(ge=-_LARGEST, le=_LARGEST)
    """In the catalogue's unit."""

    def describe(self) -> str:
        return f"{self.listed} reads {abs(self.by):g} too {'low' if self.by < 0 else 'high'}"

    def change(
        self, values: Floats, readings: Readings, strength: Floats, rng: np.random.Generator
    ) -> Floats:
        return values + self.by * strength[:, None]


class Noise(VariableFault):
    kind = "noise"

    sd: float = Field(gt=0, le=_LARGEST)

    def describe(self) -> str:
        return f"{self.listed} gets noise with a standard deviation of {self.sd:g}"

    def change(
        self, values: Floats, readings: Readings, strength: Floats, rng: np.random.Generator
    ) -> Floats:
        return values + self.sd * strength[:, None] * rng.standard_normal(values.shape)


class WrongUnit(VariableFault):
    kind = "wrong_unit"

    as_: str | None = Field(default=None, alias="as")

    @model_validator(mode="after")
    def _convertible(self) -> Self:
        try:
            if same := [name for name in self.variables if self._line(name) == (1, 0)]:
                raise ValueError(f"{self._unit(same[0])} is the unit that {same[0]} already has")
        except CoverwatchError as error:
            raise ValueError(str(error)) from None
        return self

    def _unit(self, name: str) -> str:
        if not (self.as_ or name in MIX_UPS):
            raise ValueError(f"say which unit {name} arrives in, with as=")
        return self.as_ or MIX_UPS[name]

    def _line(self, name: str) -> tuple[float, float]:
        """The scale and the offset that would have put its values right."""
        zero, one = (convert(value, self._unit(name), CATALOGUE[name]) for value in (0.0, 1.0))
        return one - zero, zero

    def describe(self) -> str:
        return ", ".join(f"{name} arrives in {self._unit(name)}" for name in self.variables)

    def change(
        self, values: Floats, readings: Readings, strength: Floats, rng: np.random.Generator
    ) -> Floats:
        scale, offset = np.array([self._line(name) for name in self.variables]).T
        return np.where(_struck(readings, strength, rng)[:, None], (values - offset) / scale, values)


class Missing(VariableFault):
    kind = "missing"

    def describe(self) -> str:
        return f"{self.listed} {'stop' if len(self.variables) > 1 else 'stops'} arriving"

    def change(
        self, values: Floats, readings: Readings, strength: Floats, rng: np.random.Generator
    ) -> Floats:
        return np.where(_struck(readings, strength, rng)[:, None], np.nan, values)


class Rarer(VariableFault):
    kind = "rarer"

    variables: Names = Field(default=LABS, min_length=1)
    keep: Share

    def describe(self) -> str:
        what = "lab results" if self.variables == LABS else f"the values of {self.listed}"
        return f"only {self.keep * 100:.3g}% of {what} arrive"

    def change(
        self, values: Floats, readings: Readings, strength: Floats, rng: np.random.Generator
    ) -> Floats:
        # One draw for the hour, since a blood sample that is not taken gives none of its results.
        skipped = rng.random(len(values)) < strength * (1 - self.keep)
        return np.where(skipped[:, None], np.nan, values)


class Outage(Fault):
    kind = "outage"

    def describe(self) -> str:
        return "no readings arrive"

    def apply(self, readings: Readings, strength: Floats, rng: np.random.Generator) -> None:
        readings.sent[_struck(readings, strength, rng)] = False
