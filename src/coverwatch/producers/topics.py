"""The topics of a deployment."""

from __future__ import annotations

import logging
from contextlib import closing, suppress

from kafka import KafkaAdminClient
from kafka.errors import KafkaError, TopicAlreadyExistsError

from coverwatch.errors import CoverwatchError
from coverwatch.producers.settings import KafkaSettings

log = logging.getLogger(__name__)

TOPICS = ("observations", "labels", "outcomes", "predictions", "alerts", "dead-letters")

MAX_OUTCOME_BYTES = 16 << 20
"""An outcome grows with its stay, so its topic takes larger records than Kafka's default."""

_DEFAULT_BYTES = 1 << 20
_FRAMING_BYTES = 1 << 12


def fits(topic: str, value: bytes) -> bool:
    """Whether the topic, as it is created here, takes a message of this size."""
    return len(value) + _FRAMING_BYTES <= (MAX_OUTCOME_BYTES if topic == "outcomes" else _DEFAULT_BYTES)


def create_topics(settings: KafkaSettings) -> None:
    """Create those that are missing. One that exists is left as it is."""
    with closing(settings.connect_kafka(KafkaAdminClient)) as admin:
        try:
            existing = admin.list_topics()
            for name in TOPICS:
                if settings.topic(name) not in existing:
                    _create(admin, settings, name)
            admin.wait_for_topics([settings.topic(name) for name in TOPICS])
        except KafkaError as error:
            cause = type(error).__name__
            raise CoverwatchError(f"Kafka did not create the topics {settings.topic('*')}: {cause}") from None


def _create(admin: KafkaAdminClient, settings: KafkaSettings, name: str) -> None:
    configs = {"cleanup.policy": "delete"}  # Compaction would keep only the last record of each stay.
    if name == "outcomes":
        configs["max.message.bytes"] = str(MAX_OUTCOME_BYTES)
    layout = {
        "num_partitions": settings.partitions,
        "replication_factor": settings.replication_factor or -1,
        "configs": configs,
    }
    with suppress(TopicAlreadyExistsError):  # Another worker was quicker.
        admin.create_topics({settings.topic(name): layout})
        log.info("Created the topic %s.", settings.topic(name))
