"""Membership of the consumer group. Kafka decides who should read what; Redis knows from where."""

from __future__ import annotations

import heapq
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from operator import attrgetter

from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.errors import KafkaTimeoutError, LeaderNotAvailableError
from kafka.structs import MemberState

from coverwatch.consumers.headers import tolerate_any_header_name
from coverwatch.consumers.settings import Settings
from coverwatch.consumers.stages import Record
from coverwatch.producers.settings import REQUEST_SECONDS
from coverwatch.state.redis_meta import Stamp

INPUTS = ("observations", "labels", "outcomes")

MAX_BATCH = 10_000
FETCH_BYTES = 1 << 18
"""From each partition in one round. It is small so that a backlog is read evenly across partitions."""

Offsets = dict[TopicPartition, int]


def look_up(query: Callable[..., Offsets], partitions: list[TopicPartition]) -> Offsets:
    """A consumer's ``beginning_offsets`` or ``end_offsets``, once every partition has a leader."""
    deadline = time.monotonic() + REQUEST_SECONDS
    while time.monotonic() < deadline:
        with suppress(KeyError):  # The client's answer when it knows the leaders of only some.
            return query(partitions, REQUEST_SECONDS * 1000)
        time.sleep(0.1)
    raise LeaderNotAvailableError


class Group(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, settings: Settings) -> None:
        tolerate_any_header_name()
        session_ms = round(settings.session_seconds * 1000)
        self._outcomes = settings.topic("outcomes")
        self._consumer = settings.connect_kafka(
            KafkaConsumer,
            group_id=settings.namespace,
            # It gives one worker the same partition of each topic, and so a stay's label with its readings.
            partition_assignment_strategy=[RangePartitionAssignor],
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            allow_auto_create_topics=False,
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(session_ms // 5, 1000),
            metadata_max_age_ms=session_ms,  # Partitions that are added are found this soon.
            max_poll_records=MAX_BATCH,
            max_partition_fetch_bytes=FETCH_BYTES,
            fetch_max_wait_ms=100,
            metrics_enabled=False,
        )
        self.partitions: list[TopicPartition] = []
        self.reassigned = False
        """There is a new assignment, and nothing is read until ``start_at``."""
        self._consumer.subscribe([settings.topic(name) for name in INPUTS], listener=self)

    def on_partitions_revoked(self, revoked: object) -> None:
        """Nothing is left to do: every batch is committed before the next poll."""

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        # This runs on the client's I/O thread, where little else is allowed.
        self.partitions, self.reassigned = sorted(assigned), True
        self._consumer.pause(*self.partitions)
        for partition in self.partitions:
            self._consumer.seek(partition, 0)

    def start_at(self, offsets: Offsets) -> None:
        for partition, offset in offsets.items():
            self._consumer.seek(partition, offset)
        self._consumer.resume(*offsets)
        self.reassigned = False

    @property
    def stable(self) -> bool:
        """Until it is, only poll: a join that completes between two polls is thrown away."""
        return bool(self._consumer.group_metadata().state == MemberState.STABLE)

    def poll(self) -> list[Record]:
        """The next records, in the order in which they were sent as far as their timestamps tell."""
        if not self.stable:
            # A join that new metadata set off, and that outlasts one poll, is never finished by the client:
            # it sends no more heartbeats and reads nothing, for good. No public call asks it to go on.
            self._consumer._coordinator.request_rejoin()
        batches = self._consumer.poll(timeout_ms=250)
        if not self.reassigned:
            self._put_outcomes_first(batches)
        return list(heapq.merge(*batches.values(), key=attrgetter("timestamp")))

    def _put_outcomes_first(self, batches: Mapping[TopicPartition, list[Record]]) -> None:
        """Read no more of the other topics while outcomes wait, or thresholds would go stale in a backlog."""
        others = [partition for partition in self.partitions if partition.topic != self._outcomes]
        if any(
            partition.topic == self._outcomes and batch[-1].offset + 1 < self._consumer.highwater(partition)
            for partition, batch in batches.items()
        ):
            self._consumer.pause(*others)
        elif paused := self._consumer.paused():
            self._consumer.resume(*paused)

    def positions(self) -> Offsets:
        positions = {partition: self._consumer.position(partition, 1000) for partition in self.partitions}
        if None in positions.values():
            raise KafkaTimeoutError
        return positions

    def beginnings(self) -> Offsets:
        return look_up(self._consumer.beginning_offsets, self.partitions)

    def ends(self) -> Offsets:
        return look_up(self._consumer.end_offsets, self.partitions)

    def mirror(self, offsets: Offsets, stamp: Stamp, *, wait: bool = False) -> None:
        """Copy Redis's offsets to Kafka, for tools that show lag and to notice if Redis loses them."""
        copies = {each: OffsetAndMetadata(offset, str(stamp), -1) for each, offset in offsets.items()}
        if wait:
            self._consumer.commit(copies, timeout_ms=2000)
        else:
            self._consumer.commit_async(copies)

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=2000)
