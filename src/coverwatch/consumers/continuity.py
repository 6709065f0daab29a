"""Whether Redis, Kafka and this worker still belong together. Any break is refused or reported."""

from __future__ import annotations

import logging
from contextlib import closing

from kafka import KafkaAdminClient
from redis import Redis

from coverwatch.consumers.group import INPUTS, Offsets
from coverwatch.consumers.registry import Registry
from coverwatch.consumers.settings import Settings
from coverwatch.consumers.stages import partition_name
from coverwatch.consumers.traces import newest_mirrored, newest_published, overwritten
from coverwatch.errors import CoverwatchError
from coverwatch.model.outputs import AnyModel
from coverwatch.state.redis_meta import Meta, Stamp
from coverwatch.state.redis_store import FencedError

log = logging.getLogger(__name__)

CHANGEABLE = {
    "revise_after_minutes",
    "quiet_hours",
    "label_wait_days",
    "correction_days",
    "lesson_days",
    "refresh",
    "approval_sites",
}
"""Settings that only say what to do next, and when. Nothing that has been counted depends on them."""


class Continuity:
    def __init__(self, settings: Settings, model: AnyModel, client: Redis) -> None:
        self._settings, self._model = settings, model
        self._meta = Meta(client, settings.namespace)
        self.registry = Registry(client, settings.namespace)
        policy = settings.policy.model_dump(mode="json")
        self._identity = {"model": model.version} | {name: str(value) for name, value in policy.items()}
        self.newest = Stamp()
        """The newest commit that Redis is known to have held."""

    def witness(self, stamp: Stamp) -> None:
        self.newest = max(self.newest, stamp)

    def read_outputs(self) -> None:
        """Run whenever Redis may have restarted unseen: a worker that died with it has left only these."""
        self.witness(newest_published(self._settings))

    def check_servers(self) -> None:
        """Run before claiming partitions."""
        group = self._settings.namespace
        # Kafka is read before Redis, so it is ahead only if Redis went back.
        with closing(self._settings.connect_kafka(KafkaAdminClient)) as admin:
            self.witness(newest_mirrored(admin, group))
            topics = admin.describe_topics([self._settings.topic(name) for name in INPUTS])
        if self.newest > Stamp() and not self._meta.exists():
            self._loss(
                f"Redis has no state for {group!r}, yet Kafka shows that records were consumed: it has been "
                "emptied, or is another server",
                "restore it",
                "rebuild from what Kafka still holds",
            )
        self._check_identity()
        self._check_topics({f"topic:{each['name']}": str(each["topic_id"]) for each in topics})
        self.registry.record(self._model, self._settings.policy)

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
            self._meta.renew(self.newest)  # Offsets, and so the ids of dead letters, will come again.
            self._meta.forget_offsets(topic)
            self._meta.replace({fact: ids[fact]})

    def resume(self, stored: Offsets, beginnings: Offsets, ends: Offsets) -> Offsets:
        """Where to read from, given the offsets that Redis had for the partitions just claimed."""
        if not self._meta.exists():
            raise FencedError  # It was emptied just now. The next check says so.
        if generation := self._meta.renew_if_behind(self.newest):
            log.warning(
                "Redis has gone back, as after a restore. What it has lost will be read again from Kafka, "
                "and what is issued from now on is of generation %s.",
                generation,
            )
        held = {
            each: landmark
            for each in stored
            if (landmark := self._meta.landmark(partition_name(*each)))
            and beginnings[each] <= landmark.offset < stored[each] <= ends[each]
        }
        # Senders may have filled a log up again since it lost its tail.
        cut = overwritten(self._settings, held) | {each for each in stored if stored[each] > ends[each]}
        lost = cut | {each for each in stored if stored[each] < beginnings[each]}
        for each in sorted(lost):
            cause = "lost records that were read" if each in cut else "dropped unread records"
            self._loss(
                f"Kafka has {cause}: {partition_name(*each)} should resume at offset {stored[each]:,}, "
                f"but holds {'other records, ' * (each in cut)}{beginnings[each]:,} to {ends[each]:,}",
                "use another --namespace",
                "carry on without them",
            )
        if cut:
            self._meta.renew(self.newest)
        # Nothing says where the new records of a cut log begin. A repeated one does no harm.
        return stored | {each: beginnings[each] for each in lost}

    def _loss(self, what: str, remedy: str, consequence: str) -> None:
        if not self._settings.accept_loss:
            raise CoverwatchError(f"{what}; {remedy}, or start once with --accept-loss to {consequence}")
        log.warning("Loss accepted: %s. The worker will %s.", what, consequence)
