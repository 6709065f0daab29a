"""What every shift has: a beginning, a ramp, and perhaps an end."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from coverwatch.errors import CoverwatchError
from coverwatch.schema.arrays import Floats, Ints
from coverwatch.schema.times import DAY, HOUR, parse_duration, to_datetime
from coverwatch.simulation.schedule import START

LONGEST = 3_000 * DAY


class Extent(NamedTuple):
    """A share of the stream's admissions, or else a number of seconds."""

    share: float | None = None
    seconds: int = 0

    def moment(self, admitted: Ints) -> int:
        if self.share is None:
            return START + self.seconds
        return int(admitted[min(round(self.share * len(admitted)), len(admitted) - 1)])

    def length(self, admitted: Ints) -> int:
        return self.seconds if self.share is None else round(self.share * (int(admitted[-1]) - START))


def spell_duration(seconds: float) -> str:
    """A length of time in words.

    >>> spell_duration(3_600), spell_duration(40 * 3_600), spell_duration(3.5 * 86_400)
    ('1 hour', '40 hours', '3.5 days')
    """
    number, unit = (seconds / HOUR, "hour") if seconds < 2 * DAY else (seconds / DAY, "day")
    digits = f"{number:,.1f}".removesuffix(".0") if number < 10 else f"{number:,.0f}"
    return f"{digits} {unit}{'' if digits == '1' else 's'}"


def _seconds(text: object) -> int:
    try:
        seconds = parse_duration(str(text))
    except CoverwatchError as error:
        raise ValueError(str(error)) from None
    if seconds > LONGEST:
        raise ValueError(f"a duration may be at most {LONGEST // DAY:,} days")
    return seconds


def _share(text: object) -> object:
    percent = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*%\s*", str(text))
    return float(percent[1]) / 100 if percent else text


def _extent(text: object) -> Extent:
    if isinstance(text, Extent):
        return text
    if isinstance(text, str) and isinstance(share := _share(text), float):
        if share > 1:
            raise ValueError("a share of the stream is at most 100%")
        return Extent(share)
    try:
        return Extent(seconds=_seconds(text))
    except ValueError as error:
        raise ValueError(f"{error}, or a share of the stream like 40%") from None


def _names(names: object) -> object:
    listed = (
        names.split(",") if isinstance(names, str) else names if isinstance(names, list | tuple) else [names]
    )
    return tuple(name for name in (str(each).strip() for each in listed) if name)


Duration = Annotated[int, PlainValidator(_seconds)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_share)]
"""Written ``0.3`` or ``30%``."""
Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
"""A list, or text with commas."""
_Extent = Annotated[Extent, PlainValidator(_extent)]


class Shift(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    kind: ClassVar[str]
    subject: ClassVar[str | None] = None
    """The setting that a flag may give without its name."""

    at: _Extent | None = None
    """Shifts that leave it out begin together."""
    over: _Extent = Extent()
    """How long it takes to grow to its full strength."""
    until: _Extent | None = None
    name: str | None = Field(default=None, max_length=200)
    """Words of your own for it."""

    def describe(self) -> str:
        """A clause that says what changes."""
        raise NotImplementedError

    def place(self, admitted: Ints, usual: Extent) -> Episode:
        """Fix it in the time of a stream. It begins at ``usual`` unless it says otherwise."""
        ends = self.until.moment(admitted) if self.until else None
        return Episode(self, (self.at or usual).moment(admitted), self.over.length(admitted), ends)


@dataclass(frozen=True)
class Episode:
    """A shift in the time of one stream."""

    shift: Shift
    begins: int
    ramp: int
    ends: int | None

    @property
    def words(self) -> str:
        return self.shift.name or self.shift.describe()

    def strength(self, times: Ints) -> Floats:
        """From 0 before it begins to 1 after its ramp, and 0 again after its end."""
        grown = np.clip((times - self.begins) / self.ramp, 0, 1) if self.ramp else times >= self.begins
        strength: Floats = np.where(self.ends is None or times < self.ends, grown, 0.0)
        return strength

    def as_json(self) -> dict[str, object]:
        times = {"began": self.begins, "full_from": self.begins + self.ramp, "ended": self.ends}
        spelt = {
            name: time and to_datetime(time).isoformat().replace("+00:00", "Z")
            for name, time in times.items()
        }
        settings = self.shift.model_dump(mode="json", by_alias=True, exclude={"at", "over", "until"})
        return {"kind": self.shift.kind, **settings, "name": self.words, **spelt}

    def check(self, last_admission: int) -> None:
        if self.begins > last_admission:
            raise CoverwatchError(
                f"the {self.shift.kind} shift would begin after the stays have run out, which takes "
                f"{(last_admission - START) / DAY:,.1f} days; begin it earlier, or admit fewer stays an hour"
            )
        if self.ends is not None and self.ends <= self.begins:
            raise CoverwatchError(f"the {self.shift.kind} shift would end before it begins")
