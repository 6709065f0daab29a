"""The newest commit that has left a trace in Kafka. Redis cannot be behind it unless it has lost data."""

from __future__ import annotations

import time
from contextlib import closing, suppress

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.errors import (
    CoordinatorLoadInProgressError,
    CoordinatorNotAvailableError,
    KafkaTimeoutError,
    NotCoordinatorError,
)

from coverwatch.consumers.group import look_up
from coverwatch.consumers.stages import stamp_of
from coverwatch.producers.settings import REQUEST_SECONDS, KafkaSettings
from coverwatch.state.redis_meta import Stamp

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
    options = {"allow_auto_create_topics": False, "auto_offset_reset": "none", "fetch_max_wait_ms": 10}
    with closing(settings.connect_kafka(KafkaConsumer, **options)) as consumer:
        partitions = [
            TopicPartition(topic, number)
            for topic in map(settings.topic, _OUTPUTS)
            for number in consumer.partitions_for_topic(topic) or ()
        ]
        beginnings = look_up(consumer.beginning_offsets, partitions)
        ends = look_up(consumer.end_offsets, partitions)
        unread = [each for each in partitions if beginnings[each] < ends[each]]
        consumer.assign(unread)
        for partition in unread:
            consumer.seek(partition, ends[partition] - 1)
        newest, deadline = Stamp(), time.monotonic() + REQUEST_SECONDS
        while unread:
            if time.monotonic() > deadline:
                raise KafkaTimeoutError
            for partition, records in consumer.poll(100).items():
                consumer.pause(partition)
                newest = max(newest, stamp_of(records[-1]))
            unread = [each for each in unread if (consumer.position(each, 1000) or 0) < ends[each]]
        return newest
