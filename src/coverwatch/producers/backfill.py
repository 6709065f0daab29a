"""A site's past stays, as messages that warm its calibration and page nobody.

A stay's id and times follow from the site and the source's id alone. The engine takes a repeated message as
one, so a stay counts once however often it is sent, and whatever it is sent with.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from contextlib import closing

from kafka.errors import KafkaError

from coverwatch.datasets.cohort import Cohort
from coverwatch.errors import CoverwatchError
from coverwatch.producers.publisher import Publisher
from coverwatch.producers.settings import KafkaSettings
from coverwatch.producers.topics import create_topics
from coverwatch.schema.events import Admitted, Discharged, Event, Labelled, Reading, pack_rows, to_payload
from coverwatch.schema.times import HOUR
from coverwatch.simulation.schedule import START

STAYS_PER_BATCH = 200

_SPREAD_HOURS = 10 * 365 * 24
"""Admissions are spread over ten years from 2000. Were they all at once, the engine would take the site for
one so young that its long stays have yet to come."""


def history(cohort: Cohort, site: str) -> Iterator[list[Event]]:
    """The labelled stays in the cohort's order, as batches of which each must be stored before the next."""
    for first in range(0, len(cohort), STAYS_PER_BATCH):
        admissions: list[Event] = []
        rest: list[Event] = []
        for position, stay in enumerate(cohort.stays[first : first + STAYS_PER_BATCH].to_dicts(), first):
            if stay["label"] is None:
                continue
            digest = hashlib.blake2b(f"{len(site)}:{site}{stay['stay_id']}".encode(), digest_size=12)
            # The gateway's ids have a patient between the colons.
            id_ = f"history::{site}:{stay['stay_id']}"
            id_ = id_ if len(id_) <= 128 else f"history::{digest.hexdigest()}"
            began = START + int.from_bytes(digest.digest()) % _SPREAD_HOURS * HOUR
            rows = slice(*cohort.offsets[position : position + 2])
            hours = cohort.hours[rows].tolist()
            ended = began + (hours[-1] + 1) * HOUR
            age, sex, unit = map(stay.get, ("age", "sex", "unit"))
            admissions.append(Admitted(id_, site, began, age, sex, unit, history=True))
            for hour, values in zip(hours, pack_rows(cohort.values[rows]), strict=True):
                rest.append(Reading(id_, site, began + hour * HOUR, hour, values))
            rest.append(Discharged(id_, site, ended))
            rest.append(Labelled(id_, site, ended, stay["label"], onset_hour=stay["onset_hour"]))
        # Readings whose admission was lost would be taken for a live stay's.
        yield from (admissions, rest)


def backfill(
    cohort: Cohort, site: str, settings: KafkaSettings, progress: Callable[[str, float], None]
) -> int:
    """Send the labelled stays, and return how many there were."""
    labelled, sent = cohort.stays["label"].count(), 0
    if not labelled:
        raise CoverwatchError("no stay has a label, and only labelled stays can calibrate")
    create_topics(settings)
    with closing(Publisher(settings)) as publisher:
        for events in history(cohort, site):
            try:
                publisher.publish(to_payload(event, cohort.variables) for event in events)
            except KafkaError as error:
                raise CoverwatchError(
                    f"Kafka stopped taking messages after {sent:,} stays ({type(error).__name__}); "
                    "it is safe to run this again"
                ) from None
            sent += sum(isinstance(event, Labelled) for event in events)
            progress("Sending", sent / labelled)
    return sent
