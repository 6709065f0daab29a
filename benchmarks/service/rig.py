"""What the service's benchmarks share: servers of their own, data, and a sender that costs little."""

import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import numpy as np
from confluent_kafka import Producer

from coverwatch.datasets.read import read_cohort
from coverwatch.model.folder import Model
from coverwatch.schema.events import to_payload
from coverwatch.simulation.schedule import Schedule
from coverwatch.simulation.timeline import Timeline
from coverwatch.state.redis_outbox import Message
from tests.consumers.deployment import Deployment
from tests.servers.kafka import Kafka
from tests.servers.redis import Redis

data_option = click.option(
    "--data", envvar="COVERWATCH_DATA", type=click.Path(exists=True, path_type=Path), required=True
)


def hospital_b(data: Path, stays: int | None) -> Timeline:
    cohort = read_cohort(data / "physionet2019/training_setB.tar.xz")
    return Timeline(cohort.take(np.arange(len(cohort))[:stays]), Model.load().variables, Schedule())


def payloads(timeline: Timeline) -> list[Message]:
    return [to_payload(event, timeline.variables) for _, events in timeline for event in events]


@contextmanager
def broker() -> Iterator[Kafka]:
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch, Kafka(Path(scratch, "kafka")) as kafka:
        yield kafka


@contextmanager
def deployed(kafka: Kafka, **options: object) -> Iterator[Deployment]:
    """New topics, and a new Redis with ``appendfsync always``."""
    folder = kafka.folder.with_name(name := uuid.uuid4().hex[:8])
    with Redis(folder) as redis, Deployment(kafka, redis, name, folder, **options) as deployment:
        yield deployment


class Sender:
    """librdkafka with its defaults, but for Java's partitioner and no loss."""

    def __init__(self, deployment: Deployment) -> None:
        self._topics = {name: deployment.settings.topic(name) for name in ("observations", "labels")}
        options = {"partitioner": "murmur2_random", "enable.idempotence": True}
        self._producer = Producer({"bootstrap.servers": deployment.settings.kafka} | options)

    def send(self, topic: str, key: str, value: bytes) -> None:
        self._producer.produce(self._topics[topic], value, key)
        self._producer.poll(0)

    def send_all(self, messages: Iterable[Message]) -> None:
        for count, message in enumerate(messages):
            self.send(*message)
            if count % 50_000 == 0:  # Its queue holds twice that.
                self._producer.flush()
        self._producer.flush()
