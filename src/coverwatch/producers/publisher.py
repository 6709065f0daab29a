"""Sending messages, and knowing that they arrived."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from kafka import KafkaProducer
from kafka.partitioner.default import DefaultPartitioner, murmur2

from coverwatch.producers.settings import REQUEST_SECONDS, KafkaSettings
from coverwatch.producers.topics import MAX_OUTCOME_BYTES, TOPICS
from coverwatch.state.redis_meta import Stamp
from coverwatch.state.redis_outbox import Message

DELIVERY_SECONDS = REQUEST_SECONDS + 5
STAMP_HEADER = "commit"

_hash = lru_cache(maxsize=1 << 17)(murmur2)


class _Partitioner(DefaultPartitioner):  # type: ignore[misc]
    """Java's partitioner. Hashing in Python is a large part of a send, and the same keys keep coming."""

    def partition(self, topic: str, key: bytes, *rest: Any) -> int:
        cluster = rest[-1]
        return int(_hash(key) & 0x7FFFFFFF) % len(cluster.partitions_for_topic(topic))


class Publisher:
    def __init__(self, settings: KafkaSettings) -> None:
        self._topics = {name: settings.topic(name) for name in TOPICS}
        self._producer = settings.connect_kafka(
            KafkaProducer,
            enable_idempotence=True,
            allow_auto_create_topics=False,
            partitioner=_Partitioner(),
            batch_size=1 << 18,
            linger_ms=1000,  # Every publish ends with a flush, so this only keeps batches whole.
            max_request_size=MAX_OUTCOME_BYTES,
            max_block_ms=REQUEST_SECONDS * 1000,
            delivery_timeout_ms=DELIVERY_SECONDS * 1000,
            metadata_max_age_ms=30_000,
            metrics_enabled=False,
        )

    def publish(self, messages: Iterable[Message], stamp: Stamp | None = None) -> None:
        """Return once all in-sync replicas have every message, or raise a ``KafkaError``."""
        send, topics = self._producer.send, self._topics
        headers = [(STAMP_HEADER, str(stamp).encode())] if stamp else None
        sends = [send(topics[topic], value, key.encode(), headers) for topic, key, value in messages]
        self._producer.flush(DELIVERY_SECONDS)
        # flush() does no more than log a failed send.
        for sent in sends:
            if not sent.succeeded():
                sent.get(DELIVERY_SECONDS)

    def close(self) -> None:
        """Give up whatever is unsent."""
        # With sends outstanding, close() raises before it stops the thread, which would go on sending them.
        self._producer._sender.force_close()
        self._producer._sender.join(REQUEST_SECONDS)
        self._producer.close(timeout=0)
