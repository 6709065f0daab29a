"""One stay: what has been read and issued for it, and what each event does to that.

Invariants:

- Only the latest hour can be open. A later hour, a discharge or a long silence closes it.
- Every hour that has had a reading has an issued set. Only the open hour's set is ever replaced.
- A change to the open hour is issued at once or held, and a held change is issued before the hour closes.
- An event that is refused, or that repeats what is known, changes nothing.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Self

import msgspec

from coverwatch.errors import CoverwatchError
from coverwatch.model.stream import Carry, Stream
from coverwatch.schema.events import Admitted, Discharged, Labelled, Reading, Withdrawn
from coverwatch.schema.messages import DEFAULT_SITE
from coverwatch.schema.subgroups import Trait, subgroup
from coverwatch.schema.times import HOUR, MAX_HOUR
from coverwatch.state.contract import Listing
from coverwatch.streaming.merging import Merger, fill_gaps, without
from coverwatch.streaming.notes import pseudonym

MAX_JUMP_HOURS = 90 * 24
"""A reading further than this from the rest of its stay has a wrong time."""

MERGE_HOURS = 6
"""How long an hour's separate readings are kept. A reading later than that only fills the hour's gaps."""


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


def _place(hour: int, since_origin: int) -> tuple[int, int]:
    """The hour that keeps a reading, and its second there. A sender who names the hour is believed."""
    second = since_origin - hour * HOUR
    if not 0 <= second < HOUR:
        second = 0 if second < 0 else HOUR - 1
    return (hour, second) if hour >= 0 else (0, second + hour * HOUR)


class Stay:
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

    def hour_of(self, reading: Reading | Withdrawn) -> int:
        if reading.hour is not None:
            return reading.hour
        return 0 if self.head.origin is None else (reading.time - self.head.origin) // HOUR

    def read(self, reading: Reading, merger: Merger, revise_after: int, now: int) -> bool:
        """Take a reading. Like the other events, it returns whether anything changed."""
        head, hour = self.head, self.hour_of(reading)
        if hour > MAX_HOUR:
            raise CoverwatchError(f"the reading falls in hour {hour:,}; a stay ends at hour {MAX_HOUR:,}")
        if hour + MAX_JUMP_HOURS < max(head.first_hour, 0) or hour - MAX_JUMP_HOURS > head.last_hour >= 0:
            raise CoverwatchError(
                f"the reading is over {MAX_JUMP_HOURS // 24} days from the rest of its stay"
            )
        if head.discharged is not None and hour > head.last_hour and reading.time > head.discharged + HOUR:
            raise CoverwatchError("the reading is from after the discharge; a new stay needs a new stay_id")
        if head.origin is None:
            head.origin = reading.time - reading.time % HOUR - hour * HOUR
        hour, second = _place(hour, reading.time - head.origin)
        if hour not in self.hours:
            self._add_hour(hour, second, reading)
        elif not self._merge(hour, second, reading.values, merger):
            return False
        else:
            if reading.dropped:
                head.dropped = {**(head.dropped or {}), **reading.dropped}
            if hour == head.last_hour and head.open:
                head.latest_time = max(head.latest_time, reading.time)
                self._revise(revise_after, now)
        self._rewrite(hour)
        return True

    def withdraw(self, event: Withdrawn, merger: Merger, revise_after: int, now: int) -> bool:
        """Take back a reading's values, or the whole hour's once its readings are no longer kept apart."""
        head = self.head
        number, second = _place(self.hour_of(event), event.time - (head.origin or 0))
        hour = self.hours.get(number)
        if hour is None or (hour.second not in (None, second) and number > head.last_hour - MERGE_HOURS):
            return False
        before = hour.values, hour.readings
        if hour.readings:
            hour.readings = merger.remove(hour.readings, event.columns, second)
            hour.values = merger.reduce(hour.readings)
        else:
            hour.values = without(hour.values, event.columns)
        if hour.values != before[0] and number == head.last_hour and head.open:
            self._revise(revise_after, now)
        self._rewrite(number)
        return (hour.values, hour.readings) != before

    def _rewrite(self, hour: int) -> None:
        self._changed.add(hour)
        if hour < self.encoded_to:  # the carry can redo its last hour, and no earlier one
            self.carry = None

    def _add_hour(self, hour: int, second: int, reading: Reading) -> None:
        head = self.head
        self.hours[hour] = Hour(reading.values, second)
        if head.first_hour < 0 or hour < head.first_hour:
            head.first_hour = hour
        if hour > head.last_hour:
            self.issue_held()
            self._drop_readings(head.last_hour - MERGE_HOURS + 1, min(hour - MERGE_HOURS, head.last_hour))
            head.last_hour, head.open, head.revision = hour, head.discharged is None, 0
            head.issued_time = head.latest_time = reading.time
        if hour <= head.judged_to or not head.open:
            head.judge_now = True
        self._owe(hour, 0, reading.time, reading.dropped)

    def _drop_readings(self, first: int, last: int) -> None:
        for number in range(first, last + 1):
            hour = self.hours.get(number)
            if hour is not None and hour.readings:
                hour.readings = b""
                self._changed.add(number)

    def _merge(self, number: int, second: int, values: bytes, merger: Merger) -> bool:
        """Add a reading to an hour that has one already, and say whether the hour's values changed."""
        hour = self.hours[number]
        before = hour.values
        if number <= self.head.last_hour - MERGE_HOURS:
            hour.values = fill_gaps(before, values)
        elif hour.second != second or values != before:
            if hour.second is not None:
                hour.readings, hour.second = merger.add(b"", before, hour.second), None
            hour.readings = merger.add(hour.readings, values, second)
            hour.values = merger.reduce(hour.readings)
            self._changed.add(number)
        return hour.values != before

    def _revise(self, revise_after: int, now: int) -> None:
        head = self.head
        if head.held_since is None:
            head.held_since = now
        if head.latest_time - head.issued_time >= revise_after:
            self.issue_held()

    def issue_held(self) -> None:
        head = self.head
        if head.held_since is not None:
            head.held_since, head.issued_time = None, head.latest_time
            head.revision += 1
            self._owe(head.last_hour, head.revision, head.latest_time, None)

    def _owe(self, hour: int, revision: int, time: int, dropped: Mapping[str, str] | None) -> None:
        if self.head.dropped:
            dropped, self.head.dropped = {**self.head.dropped, **(dropped or {})}, None
        self.owed.append(Issue(hour, revision, time, dropped, self.head.history))
        self._changed.add(hour)

    def admit(self, admitted: Admitted, merger: Merger, revise_after: int, now: int) -> bool:
        head = self.head
        before, traits = (head.origin, head.earlier_hours, head.statics), (head.age, head.sex, head.unit)
        if admitted.history and self.hours and not head.history:
            raise CoverwatchError("a stay that has been monitored live cannot be sent again as history")
        origin = head.origin if head.origin is not None and self.hours else admitted.time
        earlier_hours = max(round((origin - admitted.time) / HOUR), 0)
        if earlier_hours > MAX_HOUR:
            raise CoverwatchError(f"the admission is over {MAX_HOUR:,} hours before the stay's readings")
        if head.discharged is not None and admitted.time > head.discharged:
            raise CoverwatchError("the admission is from after the discharge; a new stay needs a new stay_id")
        head.origin, head.earlier_hours = origin, earlier_hours
        head.history |= admitted.history
        head.age = head.age if admitted.age is None else admitted.age
        head.sex, head.unit = admitted.sex or head.sex, admitted.unit or head.unit
        head.statics = merger.statics(head.age, head.sex)
        inputs_changed = before != (head.origin, head.earlier_hours, head.statics)
        if not inputs_changed and traits == (head.age, head.sex, head.unit):
            return False
        head.judge_now |= head.outcomes > 0  # It has been counted, perhaps under other subgroups.
        if inputs_changed:
            self.carry = None
            if head.open:
                self._revise(revise_after, now)
        return True

    def discharge(self, discharged: Discharged) -> bool:
        if self.head.discharged == discharged.time:
            return False
        self.head.discharged = discharged.time
        self.close()
        return True

    def close(self) -> None:
        if self.head.open:
            self.issue_held()
            self.head.open, self.head.judge_now = False, True

    def label(self, labelled: Labelled) -> bool:
        """Take a label. Of two that differ, the one with the later time stands."""
        head, claim = self.head, (labelled.label, labelled.onset, labelled.onset_hour)
        if head.label_time is not None and labelled.time < head.label_time:
            return False
        head.label_time = labelled.time
        if claim == (head.label, head.onset, head.onset_hour):
            return False
        head.label, head.onset, head.onset_hour = claim
        head.judge_now = True
        return True
