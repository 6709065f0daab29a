"""What is kept of one stay, and how it is stored and read. ``Stay`` adds the events that change it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Self

import msgspec

from coverwatch.model.stream import Carry, Stream
from coverwatch.schema.messages import DEFAULT_SITE
from coverwatch.schema.subgroups import Trait, subgroup
from coverwatch.schema.times import HOUR
from coverwatch.state.contract import Listing
from coverwatch.streaming.merging import fill_gaps
from coverwatch.streaming.notes import pseudonym


class Head(msgspec.Struct, omit_defaults=True, gc=False):
    """Everything about a stay that does not grow with its length."""

    heard: int = 0
    """When an event last changed it, by the engine's clock."""
    due: int | None = None
    site: str | None = None
    origin: int | None = None
    """When hour 0 began. The first reading fixes it, and it tells apart two stays that had one id."""
    earlier_hours: int = 0
    """Hours in the ICU before hour 0, as told by an admission that came after the first reading."""
    age: float | None = None
    sex: str | None = None
    unit: str | None = None
    statics: bytes | None = None
    """Age and sex as the model takes them."""
    history: bool = False
    first_hour: int = -1
    last_hour: int = -1
    merged_to: int = -1
    """The last hour whose separate readings were let go because the stay had ended."""
    open: bool = False
    revision: int = 0
    """Of the last hour's prediction."""
    issued_time: int = 0
    """The time of the newest reading in that prediction."""
    latest_time: int = 0
    held_since: int | None = None
    dropped: dict[str, str] | None = None
    """Values dropped since the last prediction, which the next one reports."""
    discharged: int | None = None
    label: str | None = None
    label_time: int | None = None
    onset: int | None = None
    onset_hour: int | None = None
    outcomes: int = 0
    """The revision of the latest outcome, or 0."""
    judged_to: int = -1
    """The last hour that had closed when the latest outcome was sent."""
    judge_now: bool = False
    sighted: bool = False
    concern: int = 0
    """Its place on the ward: per mille, how far the latest prediction is from a sure negative."""


class Hour(msgspec.Struct, array_like=True, gc=False):
    values: bytes
    second: int | None
    """How far into the hour its one reading was taken. ``None`` once several have been merged."""
    issued: bytes = b""
    readings: bytes = b""


class Issue(msgspec.Struct, gc=False):
    """A prediction that is owed."""

    hour: int
    revision: int
    time: int
    dropped: Mapping[str, str] | None
    history: bool


_encode = msgspec.msgpack.Encoder().encode
_decode_head = msgspec.msgpack.Decoder(Head).decode
_decode_hour = msgspec.msgpack.Decoder(Hour).decode


class StayRecord:
    __slots__ = ("_changed", "carry", "encoded_to", "head", "hours", "id", "owed", "stream")

    def __init__(self, id_: str, head: Head, hours: dict[int, Hour]) -> None:
        self.id = id_
        self.head = head
        self.hours = hours
        self.owed: list[Issue] = []
        self._changed: set[int] = set()
        # The encoder's activations. They are a cache: without them the stay is encoded from its start.
        self.stream: Stream | None = None
        self.carry: Carry | None = None
        self.encoded_to = -1

    @classmethod
    def load(cls, id_: str, fields: Mapping[str, bytes]) -> Self:
        hours = {int(name): _decode_hour(value) for name, value in fields.items() if name.isdigit()}
        return cls(id_, _decode_head(fields["head"]), hours)

    def dump(self) -> dict[str, bytes]:
        fields = {str(hour): _encode(self.hours[hour]) for hour in self._changed}
        fields["head"] = _encode(self.head)
        self._changed.clear()
        return fields

    @property
    def due(self) -> int | None:
        return self.head.due

    @property
    def listing(self) -> Listing | None:
        head = self.head
        if head.history or head.first_hour < 0:
            return None
        if head.open:
            return f"open:{self.site}", head.concern
        return (f"waiting:{self.site}", head.heard) if head.label is None else None

    @property
    def site(self) -> str:
        return self.head.site or DEFAULT_SITE

    @property
    def key(self) -> str:
        """What its site knows it by."""
        return f"{pseudonym(self.id)}@{self.head.origin}"

    @property
    def closed_to(self) -> int:
        return self.head.last_hour - self.head.open

    @property
    def onset_hour(self) -> int | None:
        head = self.head
        return head.onset_hour if head.onset is None else (head.onset - (head.origin or 0)) // HOUR

    def subgroup(self, trait: Trait, hour: int) -> str:
        head = self.head
        traits = {"unit": head.unit, "sex": head.sex, "age": head.age, "hours": hour + head.earlier_hours}
        return subgroup(trait, traits[trait])

    def issued(self, first: int, last: int) -> tuple[list[int], bytes]:
        """Those of these hours that had a reading, and what was issued for them."""
        kept = self.hours
        hours = list(filter(kept.__contains__, range(first, last + 1)))
        return hours, b"".join([kept[hour].issued for hour in hours])

    def inputs(self, first: int, last: int, blank: bytes) -> list[bytes]:
        """The model's input rows for these hours, with ``blank`` for an hour that had no reading."""
        hours = self.hours
        if first == last != self.head.first_hour and last in hours:  # A new hour, as nearly always.
            return [hours[last].values]
        rows = [hours[hour].values if hour in hours else blank for hour in range(first, last + 1)]
        if first == self.head.first_hour and self.head.statics:
            rows[0] = fill_gaps(self.head.statics, rows[0])
        return rows
