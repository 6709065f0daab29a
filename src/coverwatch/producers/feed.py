"""A timeline, played into Kafka."""

from __future__ import annotations

import time
from contextlib import closing

from kafka.errors import KafkaError

from coverwatch.errors import CoverwatchError
from coverwatch.producers.publisher import Publisher
from coverwatch.producers.settings import KafkaSettings
from coverwatch.producers.topics import create_topics
from coverwatch.schema.events import to_payload
from coverwatch.schema.times import HOUR
from coverwatch.simulation.timeline import Timeline


def feed(timeline: Timeline, settings: KafkaSettings, speed: float | None = None) -> int:
    """Send every event, at ``speed`` simulated hours a second or else flat out. Returns how many."""
    if speed is not None and not speed > 0:
        raise CoverwatchError("the speed must be above 0")
    create_topics(settings)
    sent, first = 0, None
    with closing(Publisher(settings)) as publisher:
        started = time.monotonic()
        for now, events in timeline:
            first = now if first is None else first
            if speed and events:
                time.sleep(max(started + (now - first) / HOUR / speed - time.monotonic(), 0))
            try:
                publisher.publish(to_payload(event, timeline.variables) for event in events)
            except KafkaError as error:
                raise CoverwatchError(
                    f"Kafka stopped taking messages after {sent:,} ({type(error).__name__}); "
                    "it is safe to send them all again"
                ) from None
            sent += len(events)
    return sent
