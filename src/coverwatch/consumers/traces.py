"""The traces that commits leave in Kafka. They differ from what Redis holds only if one has lost data."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import closing, suppress

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.errors import (
    CoordinatorLoadInProgressError,
    CoordinatorNotAvailableError,
    KafkaTimeoutError,
    NotCoordinatorError,
)

from coverwatch.consumers.group import Offsets, look_up
from coverwatch.consumers.stages import Record, stamp_of
from coverwatch.producers.settings import REQUEST_SECONDS, KafkaSettings
from coverwatch.state.redis_meta import Landmark, Stamp

COORDINATOR_SECONDS = 60

_OUTPUTS = ("outcomes", "predictions", "alerts", "dead-letters")


def newest_mirrored(admin: KafkaAdminClient, group: str) -> Stamp:
    """From the group's offsets, which are up to a second old."""
    # A new cluster makes its coordinator when it is first asked for, and the admin client does not wait.
    deadline = time.monotonic() + COORDINATOR_SECONDS
    while time.monotonic() < deadline:
        with suppress(CoordinatorLoadInProgressError, CoordinatorNotAvailableError, NotCoordinatorError):
            copies = admin.list_group_offsets(group)[group].values()
            return max((Stamp.parse(copy.metadata) for copy in copies), default=Stamp())
        time.sleep(0.2)
    raise CoordinatorNotAvailableError


def newest_published(settings: KafkaSettings) -> Stamp:
    """From the last record of each partition that workers write to, which covers that second."""
    with _consumer(settings) as consumer:
        partitions = [
            TopicPartition(topic, number)
            for topic in map(settings.topic, _OUTPUTS)
            for number in consumer.partitions_for_topic(topic) or ()
        ]
        beginnings = look_up(consumer.beginning_offsets, partitions)
        ends = look_up(consumer.end_offsets, partitions)
        lasts = {each: ends[each] - 1 for each in partitions if beginnings[each] < ends[each]}
        return max(map(stamp_of, _records_at(consumer, lasts).values()), default=Stamp())


def overwritten(settings: KafkaSettings, landmarks: Mapping[TopicPartition, Landmark]) -> set[TopicPartition]:
    """The partitions that have another record at their landmark's offset, which must be in their range."""
    if not landmarks:
        return set()
    with _consumer(settings) as consumer:
        found = _records_at(consumer, {each: landmark.offset for each, landmark in landmarks.items()})
    return {each for each, record in found.items() if record.timestamp != landmarks[each].timestamp}


def _consumer(settings: KafkaSettings) -> closing[KafkaConsumer]:
    options = {"allow_auto_create_topics": False, "auto_offset_reset": "none", "fetch_max_wait_ms": 10}
    return closing(settings.connect_kafka(KafkaConsumer, **options))


def _records_at(consumer: KafkaConsumer, offsets: Offsets) -> dict[TopicPartition, Record]:
    """Less any that compaction has removed."""
    consumer.assign(unread := list(offsets))
    for partition, offset in offsets.items():
        consumer.seek(partition, offset)
    found, deadline = {}, time.monotonic() + REQUEST_SECONDS
    while unread:
        if time.monotonic() > deadline:
            raise KafkaTimeoutError
        for partition, (first, *_) in consumer.poll(100).items():
            consumer.pause(partition)
            if first.offset == offsets[partition]:
                found[partition] = first
        unread = [each for each in unread if (consumer.position(each, 1000) or 0) <= offsets[each]]
    return found
