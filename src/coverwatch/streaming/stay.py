"""What each event does to a stay.

Invariants:

- Only the latest hour can be open. A later hour, a discharge or a long silence closes it.
- Every hour that has had a reading has an issued set. Only the open hour's set is ever replaced.
- A change to the open hour is issued at once or held, and a held change is issued before the hour closes.
- An event that is refused, or that repeats what is known, changes nothing.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice

from coverwatch.errors import CoverwatchError
from coverwatch.schema.events import Admitted, Discharged, Labelled, Reading, Withdrawn
from coverwatch.schema.times import HOUR, MAX_HOUR
from coverwatch.streaming.merging import Merger, fill_gaps, without
from coverwatch.streaming.stay_record import Hour, Issue, StayRecord

MAX_JUMP_HOURS = 90 * 24
"""A reading further than this from the rest of its stay has a wrong time."""

MERGE_HOURS = 6
"""How long an hour's separate readings are kept. A reading later than that only fills the hour's gaps."""

MAX_DROPPED = 100
"""How many dropped values wait for the next prediction to name them. All are counted."""


def _both(earlier: Mapping[str, str] | None, later: Mapping[str, str] | None) -> dict[str, str]:
    return dict(islice({**(earlier or {}), **(later or {})}.items(), MAX_DROPPED))


def _place(hour: int, since_origin: int) -> tuple[int, int]:
    """The hour that keeps a reading, and its second there. A sender who names the hour is believed."""
    second = since_origin - hour * HOUR
    if not 0 <= second < HOUR:
        second = 0 if second < 0 else HOUR - 1
    return (hour, second) if hour >= 0 else (0, second + hour * HOUR)


class Stay(StayRecord):
    __slots__ = ()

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
                head.dropped = _both(head.dropped, reading.dropped)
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
        if hour is None or (hour.second not in (None, second) and self._keeps_readings(number)):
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

    def _keeps_readings(self, number: int) -> bool:
        return number > max(self.head.last_hour - MERGE_HOURS, self.head.merged_to)

    def merge_for_good(self) -> None:
        """The separate readings of its last hours can be most of an ended stay's bytes."""
        last = self.head.merged_to = self.head.last_hour
        self._drop_readings(last - MERGE_HOURS + 1, last)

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
        if not self._keeps_readings(number):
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
            dropped, self.head.dropped = _both(self.head.dropped, dropped), None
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
