"""The stay and site consumers, less everything that they share: records in, messages out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from base64 import b64encode
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import ClassVar, Protocol

from coverwatch.errors import CoverwatchError
from coverwatch.model.outputs import AnyModel
from coverwatch.producers.publisher import STAMP_HEADER
from coverwatch.schema.events import Event, Topic
from coverwatch.schema.messages import MAX_MESSAGE_BYTES, Alert, DeadLetter
from coverwatch.schema.times import to_datetime
from coverwatch.state.redis_meta import Stamp
from coverwatch.state.redis_outbox import Message
from coverwatch.state.redis_store import RedisStore
from coverwatch.streaming.decoding import Decoder
from coverwatch.streaming.incidents import Incidents
from coverwatch.streaming.notes import Note
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.sites import SiteEngine
from coverwatch.streaming.snapshots import Version
from coverwatch.streaming.stay import Stay
from coverwatch.streaming.stays import StayEngine, StayOutput

MAX_KEY_BYTES = 1_024

_YEAR_10000 = 253_402_300_800
"""A timestamp in the wrong unit can lie past any date."""


class Record(Protocol):
    """What is used of kafka-python's ``ConsumerRecord``."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


def partition_name(topic: str, partition: int) -> str:
    return f"{topic}:{partition}"


def stamp_of(record: Record) -> Stamp:
    """Of the commit that issued it."""
    return Stamp.parse(dict(record.headers).get(STAMP_HEADER))


@dataclass
class Result:
    messages: list[Message] = field(default_factory=list)
    homes: dict[str, str] = field(default_factory=dict)
    """The partition that each stay came in on."""


class Stage(ABC):
    topics: ClassVar[tuple[str, ...]]

    def __init__(self, store: RedisStore) -> None:
        self.store = store

    @abstractmethod
    def step(self, records: Sequence[Record], now: int) -> Result: ...

    @abstractmethod
    def tick(self, now: int) -> Result: ...

    def reject(self, record: Record, reason: str, now: int) -> Message:
        key, value = record.key or b"", record.value or b""
        letter = DeadLetter(
            id=f"{partition_name(record.topic, record.partition)}:{record.offset}",
            topic=record.topic,
            partition=record.partition,
            offset=record.offset,
            time=to_datetime(now),
            sent=to_datetime(sent) if 0 < (sent := record.timestamp // 1000) < _YEAR_10000 else None,
            reason=reason,
            key_base64=None if record.key is None else b64encode(key[:MAX_KEY_BYTES]).decode(),
            value_base64=None if record.value is None else b64encode(value[:MAX_MESSAGE_BYTES]).decode(),
            truncated=len(key) > MAX_KEY_BYTES or len(value) > MAX_MESSAGE_BYTES,
        ).of_generation(self.store.stamp.generation)
        self.store.count({"dead_letters": 1})
        return "dead-letters", letter.id, letter.model_dump_json().encode()


class StayStage(Stage):
    topics: ClassVar[tuple[Topic, ...]] = ("observations", "labels")

    def __init__(self, model: AnyModel, policy: Policy, store: RedisStore, cached_stays: int) -> None:
        super().__init__(store)
        store.table("stay", Stay.load).keep_live(cached_stays, attrgetter("head.open"))
        self._decoder = Decoder(model, store)
        self._engine = StayEngine(model, policy, store)

    def step(self, records: Sequence[Record], now: int) -> Result:
        events: list[Event] = []
        sources: list[Record] = []
        refused: list[tuple[Record, str]] = []
        for topic in self.topics:
            if some := [record for record in records if record.topic.endswith(topic)]:
                # A record without a timestamp has -1, and one from a fast clock would be refused.
                received = [min(each.timestamp // 1000, now) if each.timestamp > 0 else now for each in some]
                decoded = self._decoder.decode([record.value for record in some], received, topic)
                events += decoded.events
                sources += [some[position] for position in decoded.positions]
                refused += [(some[position], reason) for position, reason in decoded.rejected]
        output = self._engine.step(events, now)
        refused += [(sources[position], reason) for position, reason in output.rejected]
        latest = {event.stay_id: record for event, record in zip(events, sources, strict=True)}
        return Result(
            self._messages(output) + [self.reject(record, reason, now) for record, reason in refused],
            {stay_id: partition_name(record.topic, record.partition) for stay_id, record in latest.items()},
        )

    def tick(self, now: int) -> Result:
        return Result(self._messages(self._engine.tick(now)))

    def _messages(self, output: StayOutput) -> list[Message]:
        predictions = output.predictions.messages(self.store.stamp.generation)
        messages: list[Message] = [("predictions", key, value) for key, value in predictions]
        return messages + [("outcomes", note.site, note.encode()) for note in output.notes]


class SiteStage(Stage):
    """Goes one partition at a time, so that all of a site's timers follow its partition to any owner."""

    topics = ("outcomes",)

    def __init__(self, model: AnyModel, policy: Policy, store: RedisStore) -> None:
        super().__init__(store)
        self._engine = SiteEngine(model, policy, store)
        self._incidents = Incidents(store).table
        store.table("version", Version.load).keep_live(0)  # They are large, and read only to roll back.

    def step(self, records: Sequence[Record], now: int) -> Result:
        outcomes: defaultdict[str, list[Note]] = defaultdict(list)
        messages = []
        for record in self._standing(records):
            try:
                outcomes[partition_name(record.topic, record.partition)].append(Note.decode(record.value))
            except CoverwatchError as error:
                messages.append(self.reject(record, str(error), now))
        for partition, some in outcomes.items():
            with self.store.working_on(partition):
                messages += map(self._message, self._engine.step(some, now))
        return Result(messages)

    def tick(self, now: int) -> Result:
        messages: list[Message] = []
        for partition in self.store.offsets:
            with self.store.working_on(partition):
                messages += map(self._message, self._engine.tick(now))
        return Result(messages)

    def _standing(self, records: Sequence[Record]) -> Sequence[Record]:
        """Less those from commits that a restore undid. Their stays will be judged again, maybe otherwise."""
        if not (generation := self.store.stamp.generation):
            return records
        stamps = [stamp_of(record) for record in records]
        undone = self.store.meta.undone({stamp for stamp in stamps if stamp.generation < generation})
        return [record for record, stamp in zip(records, stamps, strict=True) if stamp not in undone]

    def _message(self, alert: Alert) -> Message:
        """The engine knows nothing of generations, so the copy that it keeps for notifiers is marked here."""
        text = alert.of_generation(self.store.stamp.generation).model_dump_json()
        incidents = self._incidents.get([alert.incident])
        setattr(incidents[alert.incident], alert.status, text)
        self._incidents.put(incidents)
        return "alerts", alert.site, text.encode()
