"""The stay and site consumers, less everything that they share: records in, messages out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from base64 import b64encode
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

from coverwatch.errors import CoverwatchError
from coverwatch.model.outputs import AnyModel
from coverwatch.schema.events import Event, Topic
from coverwatch.schema.messages import MAX_MESSAGE_BYTES, Alert, DeadLetter
from coverwatch.schema.times import to_datetime
from coverwatch.state.redis_outbox import Message
from coverwatch.state.redis_store import RedisStore
from coverwatch.streaming.decoding import Decoder
from coverwatch.streaming.notes import Note
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.sites import SiteEngine
from coverwatch.streaming.stays import StayEngine, StayOutput

MAX_KEY_BYTES = 1_024


class Record(Protocol):
    """What is used of kafka-python's ``ConsumerRecord``."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


def partition_name(topic: str, partition: int) -> str:
    return f"{topic}:{partition}"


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
            reason=reason,
            key_base64=None if record.key is None else b64encode(key[:MAX_KEY_BYTES]).decode(),
            value_base64=None if record.value is None else b64encode(value[:MAX_MESSAGE_BYTES]).decode(),
            truncated=len(key) > MAX_KEY_BYTES or len(value) > MAX_MESSAGE_BYTES,
        )
        self.store.count({"dead_letters": 1})
        return "dead-letters", letter.id, letter.model_dump_json().encode()


class StayStage(Stage):
    topics: ClassVar[tuple[Topic, ...]] = ("observations", "labels")

    def __init__(self, model: AnyModel, policy: Policy, store: RedisStore) -> None:
        super().__init__(store)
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
            _stay_messages(output) + [self.reject(record, reason, now) for record, reason in refused],
            {stay_id: partition_name(record.topic, record.partition) for stay_id, record in latest.items()},
        )

    def tick(self, now: int) -> Result:
        return Result(_stay_messages(self._engine.tick(now)))


class SiteStage(Stage):
    """Goes one partition at a time, so that all of a site's timers follow its partition to any owner."""

    topics = ("outcomes",)

    def __init__(self, model: AnyModel, policy: Policy, store: RedisStore) -> None:
        super().__init__(store)
        self._engine = SiteEngine(model, policy, store)

    def step(self, records: Sequence[Record], now: int) -> Result:
        outcomes: defaultdict[str, list[Note]] = defaultdict(list)
        messages = []
        for record in records:
            try:
                outcomes[partition_name(record.topic, record.partition)].append(Note.decode(record.value))
            except CoverwatchError as error:
                messages.append(self.reject(record, str(error), now))
        for partition, some in outcomes.items():
            with self.store.working_on(partition):
                messages += _alert_messages(self._engine.step(some, now))
        return Result(messages)

    def tick(self, now: int) -> Result:
        messages = []
        for partition in self.store.offsets:
            with self.store.working_on(partition):
                messages += _alert_messages(self._engine.tick(now))
        return Result(messages)


def _stay_messages(output: StayOutput) -> list[Message]:
    messages: list[Message] = [("predictions", key, value) for key, value in output.predictions.messages()]
    return messages + [("outcomes", outcome.site, outcome.encode()) for outcome in output.notes]


def _alert_messages(alerts: Sequence[Alert]) -> list[Message]:
    return [("alerts", alert.site, alert.model_dump_json().encode()) for alert in alerts]
