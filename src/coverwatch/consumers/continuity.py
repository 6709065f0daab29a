"""Whether Redis, Kafka and this worker still belong together. Any break is refused or reported."""

from __future__ import annotations

import logging
import time
from contextlib import closing, suppress

from kafka import KafkaAdminClient, OffsetAndMetadata, TopicPartition
from kafka.errors import CoordinatorLoadInProgressError, CoordinatorNotAvailableError, NotCoordinatorError
from redis import Redis

from coverwatch.consumers.group import INPUTS, Offsets
from coverwatch.consumers.settings import Settings
from coverwatch.consumers.stages import partition_name
from coverwatch.errors import CoverwatchError
from coverwatch.state.redis_meta import Meta

log = logging.getLogger(__name__)

COORDINATOR_SECONDS = 60

CHANGEABLE = {
    "revise_after_minutes",
    "quiet_hours",
    "label_wait_days",
    "correction_days",
    "lesson_days",
    "refresh",
}
"""Settings that only say what to do next, and when. Nothing that has been counted depends on them."""


def _group_offsets(admin: KafkaAdminClient, group: str) -> dict[TopicPartition, OffsetAndMetadata]:
    # A new cluster makes its coordinator when it is first asked for, and the admin client does not wait.
    deadline = time.monotonic() + COORDINATOR_SECONDS
    while time.monotonic() < deadline:
        with suppress(CoordinatorLoadInProgressError, CoordinatorNotAvailableError, NotCoordinatorError):
            return dict(admin.list_group_offsets(group)[group])
        time.sleep(0.2)
    raise CoordinatorNotAvailableError


class Continuity:
    def __init__(self, settings: Settings, model_version: str, client: Redis) -> None:
        self._settings = settings
        self._meta = Meta(client, settings.namespace)
        policy = settings.policy.model_dump(mode="json")
        self._identity = {"model": model_version} | {name: str(value) for name, value in policy.items()}
        self.reached: Offsets = {}
        """Offsets that Redis is known to have held."""

    def check_servers(self) -> None:
        """Run before claiming partitions."""
        # Kafka's copy is read before Redis's offsets, so it is ahead of them only if Redis went back.
        with closing(self._settings.connect_kafka(KafkaAdminClient)) as admin:
            group = self._settings.namespace
            for partition, copy in _group_offsets(admin, group).items():
                self.reached[partition] = max(self.reached.get(partition, 0), copy.offset)
            topics = admin.describe_topics([self._settings.topic(name) for name in INPUTS])
        if any(self.reached.values()) and not self._meta.exists():
            self._loss(
                f"Redis has no state for {group!r}, yet Kafka shows that records were consumed: it has been "
                "emptied, or is another server",
                "restore it",
                "rebuild from what Kafka still holds",
            )
        self._check_identity()
        self._check_topics({f"topic:{each['name']}": str(each["topic_id"]) for each in topics})

    def _check_identity(self) -> None:
        recorded = self._meta.differences(self._identity)
        changes = {name: f"{name} {old} (now {self._identity[name]})" for name, old in recorded.items()}
        if fixed := [change for name, change in changes.items() if name not in CHANGEABLE]:
            raise CoverwatchError(
                f"the state in Redis was made with {', '.join(fixed)}; "
                "start as before, or use another --namespace"
            )
        if changes:
            log.warning("The state in Redis was made with %s.", ", ".join(changes.values()))
            self._meta.replace({name: self._identity[name] for name in changes})

    def _check_topics(self, ids: dict[str, str]) -> None:
        for fact in self._meta.differences(ids):
            topic = fact.removeprefix("topic:")
            self._loss(
                f"the topic {topic} is not the one that Redis has offsets for: it has been deleted, or this "
                "is another cluster",
                "use another --namespace",
                "read it from its start",
            )
            self._meta.forget_offsets(topic)
            self._meta.replace({fact: ids[fact]})
            self.reached = {each: offset for each, offset in self.reached.items() if each.topic != topic}

    def resume(self, stored: Offsets, beginnings: Offsets, ends: Offsets) -> Offsets:
        """Where to read from, given the offsets that Redis had for the partitions just claimed."""
        offsets = {each: self._within(each, stored[each], beginnings[each], ends[each]) for each in stored}
        if behind := sum(max(self.reached.get(each, 0) - offset, 0) for each, offset in offsets.items()):
            log.warning(
                "Redis has gone back by %s records, as after a restore. They will be read again, and what is "
                "issued from now on carries a new generation header.",
                f"{behind:,}",
            )
            self._meta.begin_generation()
        self.reached = dict(offsets)
        return offsets

    def _within(self, partition: TopicPartition, offset: int, beginning: int, end: int) -> int:
        if beginning <= offset <= end:
            return offset
        cause = "dropped unread records" if offset < beginning else "lost records that were read"
        self._loss(
            f"Kafka has {cause}: {partition_name(*partition)} should resume at offset {offset:,}, "
            f"but holds {beginning:,} to {end:,}",
            "use another --namespace",
            "carry on without them",
        )
        # After a truncation, nothing says where the new records begin. A repeated one does no harm.
        return beginning

    def _loss(self, what: str, remedy: str, consequence: str) -> None:
        if not self._settings.accept_loss:
            raise CoverwatchError(f"{what}; {remedy}, or start once with --accept-loss to {consequence}")
        log.warning("Loss accepted: %s. The worker will %s.", what, consequence)
