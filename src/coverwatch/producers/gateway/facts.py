"""What a request or message said, in terms that no longer depend on its format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Literal, NamedTuple

import msgspec

from coverwatch.errors import CoverwatchError
from coverwatch.schema.times import DAY, HOUR, MAX_CLOCK_SKEW
from coverwatch.state.redis_outbox import Message

_EARLIEST = 365 * DAY


class Skip(StrEnum):
    """Why something was passed over. The sender has done nothing wrong."""

    NOT_NEEDED = auto()
    UNMAPPED = auto()
    NO_VALUE = auto()
    WITHDRAWN = auto()
    IMPOSSIBLE = auto()
    OUTSIDE_STAY = auto()
    NO_LABEL = auto()


class Refusal(StrEnum):
    """Why something that matters could not be taken. The sender is told so with an error."""

    MALFORMED = auto()
    TOO_LARGE = auto()
    UNSUPPORTED = auto()
    UNIT = auto()
    TIME = auto()
    IDENTITY = auto()
    BUSY = auto()
    UNAVAILABLE = auto()


class UnusableError(CoverwatchError):
    """Its text may quote the feed, so it goes back to the sender and never into the log."""

    def __init__(self, reason: Skip | Refusal, detail: str) -> None:
        super().__init__(detail[:400])
        self.reason = reason


class Place(NamedTuple):
    """Such as the third ``OBX`` or the first ``entry``. Without a part, it is the whole."""

    part: str = ""
    number: int = 0


class Remark(NamedTuple):
    place: Place
    reason: Skip | Refusal
    detail: str

    def __str__(self) -> str:
        return f"{self.place.part} {self.place.number}: {self.detail}" if self.place.part else self.detail


class Code(NamedTuple):
    system: str
    code: str
    display: str = ""


class Subject(NamedTuple):
    site: str
    patient: str
    issuer: str = ""
    """Who gave the patient that number, if the feed says."""
    visit: str = ""
    birth: str = ""
    """As far as it is known: ``1950``, ``1950-03`` or ``1950-03-02``."""


class Move(msgspec.Struct, frozen=True, array_like=True):
    time: int
    kind: Literal["admit", "transfer", "discharge"]
    units: tuple[str, ...] = ()
    """Every name of where the patient now is. None at all: the feed does not say."""


@dataclass(slots=True)
class Fact:
    place: Place
    subject: Subject


@dataclass(slots=True)
class Merge(Fact):
    """The subject is the same person as ``former``."""

    former: Subject


@dataclass(slots=True)
class Person(Fact):
    birth: str
    sex: str | None
    corrects: bool
    """From the master record. Anything else only fills gaps."""


@dataclass(slots=True)
class Visit(Fact):
    moves: list[Move]
    whole: bool = False
    """These are all of the visit's moves, and replace those known."""
    since: int | None = None
    """When the visit began, in case its admission was never seen."""
    parent: str = ""


@dataclass(slots=True)
class Result(Fact):
    time: int
    variable: str
    value: float | None
    """``None`` takes back what was sent for this variable and time."""
    rank: int = 0
    """Of two sources for one variable at one time, the lower rank is used."""
    unit: str = ""
    """Where the patient was, if the feed says."""


@dataclass(slots=True)
class Diagnosis(Fact):
    id: str
    label: str | None
    """``None`` takes back what this diagnosis said before."""
    onset: int | None


@dataclass
class Delivery:
    """One request or message: first what it said, then what became of it."""

    facts: list[Fact] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    unmapped: list[Code] = field(default_factory=list)
    atomic: bool = False
    """If any of it is refused, none of it is taken."""
    values: int = 0
    """How many measured values its messages hold."""

    @classmethod
    def refused(cls, reason: Refusal, detail: str) -> Delivery:
        return cls(remarks=[Remark(Place(), reason, detail)])

    @contextmanager
    def reading(self, place: Place) -> Iterator[None]:
        """A part that cannot be used gets a remark, and costs only itself."""
        try:
            yield
        except UnusableError as error:
            self.remarks.append(Remark(place, error.reason, str(error)))

    @property
    def refusals(self) -> list[Remark]:
        return [remark for remark in self.remarks if isinstance(remark.reason, Refusal)]

    def summary(self) -> str:
        counts = Counter(remark.reason for remark in self.remarks)
        parts = [f"values taken: {self.values}"]
        for verb, kind in ("skipped", Skip), ("refused", Refusal):
            if some := [f"{count} {reason}" for reason, count in counts.items() if isinstance(reason, kind)]:
                parts.append(f"{verb}: {', '.join(some)}")
        return "; ".join(parts)


def check_time(seconds: float, now: int) -> int:
    """Refuse what the engine would, while the sender is still there to be told."""
    if seconds > now + MAX_CLOCK_SKEW:
        raise UnusableError(
            Refusal.TIME, f"the time is {(seconds - now) // HOUR:,.0f} hours ahead of the clock"
        )
    if seconds < _EARLIEST:
        raise UnusableError(Refusal.TIME, "a time must be after 1970")
    return int(seconds)
