"""From deliveries to Kafka. This is the one place where the order of writes matters.

Kafka is written first, then the directory, and only then is the sender answered. A failure anywhere leaves
the sender with a refusal and the directory as it was, so a resend makes the same messages again, and the
engine takes a repeated message as one.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import closing

from kafka import KafkaAdminClient
from kafka.errors import KafkaError
from redis import RedisError

from coverwatch.errors import CoverwatchError
from coverwatch.producers.gateway.directory import Directory
from coverwatch.producers.gateway.facts import Delivery, Refusal
from coverwatch.producers.gateway.placing import Placer
from coverwatch.producers.gateway.settings import FeedSettings
from coverwatch.producers.publisher import Publisher
from coverwatch.producers.settings import KafkaSettings
from coverwatch.state.contract import Store
from coverwatch.state.redis_outbox import Message

log = logging.getLogger(__name__)

OUTAGES = (KafkaError, RedisError, CoverwatchError)


class Intake:
    """For one thread at a time."""

    def __init__(
        self, settings: FeedSettings, store: Store, publish: Callable[[list[Message]], None], keep: int
    ) -> None:
        """A patient's chart is kept for ``keep`` seconds after its last change."""
        self.directory = Directory(store)
        self._settings, self._publish, self._keep = settings, publish, keep

    def take(self, deliveries: Sequence[Delivery], now: int) -> list[Delivery]:
        """What became of each. All share one round trip to Kafka."""

        def change() -> list[Delivery]:
            self.directory.fetch({fact.subject for delivery in deliveries for fact in delivery.facts})
            done = [
                Placer(self.directory, self._settings, now).place(each, self._keep) for each in deliveries
            ]
            self._publish([message for each in done for message in each.messages])
            return done

        try:
            # Coverwatch's own messages name their stays, and need no chart.
            return self.directory.store.edit(change) if any(each.facts for each in deliveries) else change()
        except OUTAGES as error:
            cause = describe(error)
            log.warning("Refused %d deliveries: %s.", len(deliveries), cause)
            return [Delivery.refused(Refusal.UNAVAILABLE, f"{cause}; send it again") for _ in deliveries]


def describe(error: Exception) -> str:
    """A client's own text can quote a key, and so a patient."""
    if isinstance(error, CoverwatchError):
        return str(error)
    return f"{'Kafka' if isinstance(error, KafkaError) else 'Redis'} failed with {type(error).__name__}"


class KafkaLink:
    """A publisher that is made afresh after a failure, since one that has failed may never recover."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._publisher: Publisher | None = None

    def publish(self, messages: list[Message]) -> None:
        if not messages:
            return
        try:
            self._publisher = self._publisher or Publisher(self._settings)
            self._publisher.publish(messages)
        except KafkaError:
            self.close()
            raise

    def check(self) -> None:
        """Safe beside ``publish``, in another thread."""
        with closing(self._settings.connect_kafka(KafkaAdminClient)) as admin:
            if self._settings.topic("observations") not in admin.list_topics():
                raise CoverwatchError(f"Kafka has no topic {self._settings.topic('observations')}")

    def close(self) -> None:
        publisher, self._publisher = self._publisher, None
        if publisher:
            publisher.close()
