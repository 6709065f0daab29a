"""Scenarios: a schedule and its shifts, from flags or a TOML file."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, PlainValidator, ValidationError, model_validator

from coverwatch.errors import CoverwatchError, explain
from coverwatch.schema.documents import read_toml
from coverwatch.simulation.case_mix import Prevalence, Switch
from coverwatch.simulation.faults import Bias, Missing, Noise, Outage, Rarer, WrongUnit
from coverwatch.simulation.label_faults import LabelDelay, LabelLoss, LabelNoise
from coverwatch.simulation.schedule import Schedule
from coverwatch.simulation.shifts import Duration, Share, Shift

_KINDS = Switch, Prevalence, Bias, Noise, WrongUnit, Missing, Rarer, Outage, LabelNoise, LabelDelay, LabelLoss
KINDS: dict[str, type[Shift]] = {each.kind: each for each in _KINDS}

MAX_SHIFTS = 20


def _key(name: object) -> str:
    return str(name).strip().lower().replace("-", "_")


def _kind(name: object) -> type[Shift]:
    if _key(name) not in KINDS:
        raise CoverwatchError(f"{name!r} is not a kind of shift; the kinds are {', '.join(KINDS)}")
    return KINDS[_key(name)]


def _build(kind: type[Shift], settings: Mapping[str, object]) -> Shift:
    known = [field.alias or name for name, field in kind.model_fields.items()]
    if unknown := [name for name in settings if name not in known]:
        raise CoverwatchError(f"a {kind.kind} shift has no setting {unknown[0]!r}; it has {', '.join(known)}")
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        raise CoverwatchError(f"in the {kind.kind} shift, {explain(error)}") from None


def parse_shift(text: str) -> Shift:
    """A shift as a flag gives it: the kind, what it acts on, and settings.

    >>> parse_shift("bias HR by=-15 at=40% over=3d").describe()
    'heart_rate reads 15 too low'
    """
    try:
        first, *words = shlex.split(text) or [""]
    except ValueError:
        raise CoverwatchError(f"the shift {text!r} has a quotation that is not closed") from None
    kind = _kind(first)
    settings: dict[str, str] = {}
    name = kind.subject
    for word in words:
        if "=" in word:
            name, word = _key(word.partition("=")[0]), word.partition("=")[2]
            if name in settings:
                raise CoverwatchError(f"the shift {text!r} gives {name} twice")
        elif name is None:
            raise CoverwatchError(f"in the shift {text!r}, {word!r} is not a setting like at=50%")
        # A value runs on to the next setting, so one with spaces needs no quotes of its own.
        settings[name] = f"{settings.get(name, '')} {word}".strip()
    return _build(kind, settings)


def _table(table: object) -> Shift:
    if not isinstance(table, dict):
        raise ValueError("each shift must be a [[shift]] table")
    settings = {_key(name): value for name, value in table.items()}
    try:
        return _build(_kind(settings.pop("kind", "")), settings)
    except CoverwatchError as error:
        raise ValueError(str(error)) from None


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    admissions_per_hour: float | None = None
    label_delay: Duration | None = None
    label_batch: Duration | None = None
    label_loss: Share | None = None
    seed: int | None = None
    shuffle: bool | None = None
    shift: list[Annotated[Shift, PlainValidator(_table)]] = []

    @model_validator(mode="before")
    @classmethod
    def _as_flags_are_spelt(cls, fields: dict[str, object]) -> dict[str, object]:
        fields = {_key(name): value for name, value in fields.items()}
        return fields | ({"shift": [fields["shift"]]} if isinstance(fields.get("shift"), dict) else {})


@dataclass(frozen=True)
class Scenario:
    schedule: Schedule
    shifts: tuple[Shift, ...]

    @classmethod
    def of(cls, scenario: Path | None = None, shift: Sequence[str] = (), **schedule: Any) -> Self:
        """The file's shifts and these too. A setting that is not ``None`` beats the file's."""
        file = read_toml(scenario, _File) if scenario else _File()
        shifts = [*file.shift, *map(parse_shift, shift)]
        settings = file.model_dump(exclude={"shift"}, exclude_none=True)
        if len(shifts) > MAX_SHIFTS:
            raise CoverwatchError(f"a scenario may have at most {MAX_SHIFTS} shifts")
        settings |= {name: value for name, value in schedule.items() if value is not None}
        return cls(Schedule(**settings), tuple(shifts))
