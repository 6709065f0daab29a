"""The records that the service refused: reading them, and sending them again."""

from __future__ import annotations

import time
from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError
from pydantic import ValidationError
from redis import Redis

from coverwatch.consumers.group import INPUTS, look_up
from coverwatch.errors import CoverwatchError
from coverwatch.producers.publisher import DELIVERY_SECONDS
from coverwatch.producers.settings import REQUEST_SECONDS, KafkaSettings
from coverwatch.schema.messages import DeadLetter
from coverwatch.state.redis_layout import LAYOUT

BATCH = 500
_TURN_SECONDS = 60


def _mark(letter: DeadLetter) -> str:
    """With the time, since offsets begin again in a topic that is made anew."""
    return f"{letter.id}@{letter.time.timestamp():.0f}"


class DeadLetters:
    def __init__(self, settings: KafkaSettings, client: Redis) -> None:
        self._settings = settings
        self._client: Any = client
        self._key = f"{settings.namespace}:{LAYOUT}:resent"

    def read(self) -> Iterator[tuple[DeadLetter, bool]]:
        """Each letter that Kafka still holds, once, and whether it has been sent again."""
        resent, seen = {mark.decode() for mark in self._client.smembers(self._key)}, set()
        for value in self._values():
            try:
                letter = DeadLetter.model_validate_json(value or b"")
            except ValidationError:
                continue  # Someone else wrote to the topic.
            if (mark := _mark(letter)) not in seen:
                seen.add(mark)
                yield letter, mark in resent
        if expired := resent - seen:
            self._client.srem(self._key, *expired)

    def can_resend(self, letter: DeadLetter) -> bool:
        whole = letter.value_base64 is not None and not letter.truncated
        return whole and letter.topic in map(self._settings.topic, INPUTS)

    def resend(self, letters: Sequence[DeadLetter]) -> int:
        """Send those that have not been, with their first key, partition and timestamp. Returns how many."""
        turn = self._client.lock(f"{self._key}:turn", _TURN_SECONDS)
        if not turn.acquire(blocking=False):
            raise CoverwatchError("dead letters are being sent by another command; try again in a minute")
        sent = 0
        try:
            with self._connected(KafkaProducer, enable_idempotence=True, linger_ms=100) as producer:
                for start in range(0, len(letters), BATCH):
                    turn.reacquire()
                    sent += self._send(producer, letters[start : start + BATCH])
        finally:
            turn.release()
        return sent

    def _send(self, producer: KafkaProducer, letters: Sequence[DeadLetter]) -> int:
        done = self._client.smismember(self._key, [_mark(letter) for letter in letters])
        sends = {
            _mark(letter): producer.send(
                letter.topic,
                b64decode(letter.value_base64 or ""),
                None if letter.key_base64 is None else b64decode(letter.key_base64),
                partition=letter.partition,
                # A message without a time of its own is placed by this one.
                timestamp_ms=round((letter.sent or letter.time).timestamp() * 1000),
            )
            for letter, already in zip(letters, done, strict=True)
            if not already
        }
        try:
            producer.flush(DELIVERY_SECONDS)
        finally:
            if arrived := [mark for mark, send in sends.items() if send.succeeded()]:
                self._client.sadd(self._key, *arrived)
        for send in sends.values():
            send.get(0)
        return len(sends)

    def _values(self) -> Iterator[bytes | None]:
        topic = self._settings.topic("dead-letters")
        with self._connected(KafkaConsumer, auto_offset_reset="earliest", fetch_max_wait_ms=100) as consumer:
            if topic not in consumer.topics():
                raise CoverwatchError(f"Kafka has no topic {topic}; check --kafka and --namespace")
            partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
            consumer.assign(partitions)
            ends, heard = look_up(consumer.end_offsets, partitions), time.monotonic()
            while any((consumer.position(each, REQUEST_SECONDS * 1000) or 0) < ends[each] for each in ends):
                for batch in consumer.poll(200, max_records=BATCH).values():
                    yield from (record.value for record in batch)
                    heard = time.monotonic()
                if time.monotonic() > heard + 3 * REQUEST_SECONDS:
                    raise KafkaTimeoutError

    @contextmanager
    def _connected(self, kind: Any, **options: Any) -> Iterator[Any]:
        try:
            with closing(self._settings.connect_kafka(kind, allow_auto_create_topics=False, **options)) as it:
                yield it
        except KafkaError as error:
            raise CoverwatchError(
                f"Kafka failed with {type(error).__name__}; it is safe to run this again"
            ) from None
