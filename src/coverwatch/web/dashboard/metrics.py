"""``/metrics``. A label names a site, a class, a topic, a receiver or a catalogue variable, never a stay."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import get_args

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import Metric

from coverwatch.consumers.attachment import Health, Source
from coverwatch.schema.catalogue import CATALOGUE
from coverwatch.schema.messages import AlertKind
from coverwatch.web.trust import MIN_STAYS, SiteBrief, brief

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4

METRICS = {
    "target_coverage": "1 - alpha.",
    "coverage": "The share of a class's recent labelled hours whose set held it.",
    "coverage_lower": "The lower end of its 95% interval.",
    "coverage_upper": "The upper end of its 95% interval.",
    "frozen_coverage": "What the model's own thresholds would have covered of those hours.",
    "coverage_stays": "The recent stays that these rest on.",
    "set_size": "The mean size of the sets in the first hours of the last week's stays.",
    "open_stays": "Stays under way.",
    "stays_awaiting_labels": "Stays that are over and have no label yet.",
    "last_reading_timestamp_seconds": "When the site last had a reading.",
    "memory_drift": "How far the memory has moved since calibration.",
    "models_awaiting_approval": "1 while a refreshed model waits for coverwatch approve.",
    "open_incidents": "Incidents that have not resolved, acknowledged or not.",
    "lag_records": "Records that the workers had not read when they last reported.",
    "partitions": "Partitions that a worker has ever reported on.",
    "unattended_partitions": "Those without a report in the last minute.",
    "dead_letters_total": "Records that were refused.",
    "dropped_values_total": "Values that were not used.",
    "receiver_waiting_alerts": "Alerts that a receiver has not had yet.",
    "receiver_failing": "1 while sends to a receiver fail.",
    "receiver_seen_timestamp_seconds": "When a notifier last attended to a receiver.",
}

_DROPS = ("impossible", "not_a_number", "unknown_variable")

READ_SECONDS = 0.3
TURN_SECONDS = 300

_Sample = tuple[str, float | None, dict[str, str]]


class _Samples:
    def __init__(self) -> None:
        self._families = {
            name: Metric(
                f"coverwatch_{name.removesuffix('_total')}", about, "counter" if "_total" in name else "gauge"
            )
            for name, about in METRICS.items()
        }

    def add(self, name: str, value: float | None, /, **labels: str) -> None:
        """What is not known has no sample, since any number would be taken for a figure."""
        if value is not None:
            self._families[name].add_sample(f"coverwatch_{name}", labels, value)

    def collect(self) -> Iterable[Metric]:
        return self._families.values()


class Metrics:
    """Hundreds of sites take seconds to read, so their figures take turns. Incidents are always read.

    A scrape reads figures for ``READ_SECONDS``, or for as long as gives each site a turn in ``TURN_SECONDS``.
    """

    def __init__(self, source: Source) -> None:
        self._source, self._lock = source, threading.Lock()
        self._sites: dict[str, list[_Sample]] = {}
        """The one that was read longest ago is first."""
        self._scraped = time.monotonic()

    def exposition(self) -> bytes:
        samples = _Samples()
        if health := self._source.health():
            _add_health(samples, health)
        with self._source.open() as live:
            samples.add("target_coverage", 1 - live.views.policy.alpha)
            _add_drops(samples, live.store.counters())
            for site in (sites := live.views.sites()):
                kinds = Counter(each.firing.kind for each in live.views.incidents(site))
                for kind in get_args(AlertKind):
                    samples.add("open_incidents", kinds[kind], site=site, kind=kind)
        with self._lock:
            self._take_turns(set(sites))
            for site in sites:
                for name, value, labels in self._sites[site]:
                    samples.add(name, value, site=site, **labels)
        return generate_latest(samples)

    def _take_turns(self, sites: set[str]) -> None:
        began = time.monotonic()
        self._sites = {site: figures for site, figures in self._sites.items() if site in sites}
        new = sites - self._sites.keys()
        due = len(new) + len(self._sites) * (began - self._scraped) / TURN_SECONDS
        for count, site in enumerate([*new, *self._sites]):
            if count >= due and time.monotonic() - began >= READ_SECONDS:
                break
            with self._source.open() as live:  # One at a time, so that a page need not wait for them all.
                figures = list(_of_site(brief(live, site)))
            self._sites.pop(site, None)
            self._sites[site] = figures
        self._scraped = began


def _add_drops(samples: _Samples, counters: dict[str, int]) -> None:
    dropped: Counter[tuple[str, str]] = Counter()
    for key, count in counters.items():
        reason, _, name = key.partition(":")
        if reason in _DROPS:  # A name that the catalogue lacks is a feed's own text, and could be anything.
            dropped[reason, name if name in CATALOGUE else "other"] += count
    for (reason, name), count in sorted(dropped.items()):
        samples.add("dropped_values_total", count, reason=reason, variable=name)


def _of_site(site: SiteBrief) -> Iterator[_Sample]:
    status, recent = site.status, site.recent
    for name, value in {
        "set_size": recent.mean_set_size if recent else None,
        "open_stays": status.open_stays,
        "stays_awaiting_labels": status.awaiting_labels,
        "last_reading_timestamp_seconds": status.last_reading.timestamp() if status.last_reading else None,
        "memory_drift": status.memory_drift,
        "models_awaiting_approval": site.awaits_approval,
    }.items():
        yield name, value, {}
    for class_name, figures in recent.classes.items() if recent else ():
        if figures.stays < MIN_STAYS:
            continue  # Rare classes would be most of the series, and all noise.
        lower, upper = figures.coverage_interval or (None, None)
        for name, value in {
            "coverage": figures.coverage,
            "coverage_lower": lower,
            "coverage_upper": upper,
            "frozen_coverage": figures.frozen_coverage,
            "coverage_stays": figures.stays,
        }.items():
            yield name, value, {"class_name": class_name}


def _add_health(samples: _Samples, health: Health) -> None:
    samples.add("dead_letters_total", health.dead_letters)
    samples.add("partitions", health.progress.partitions)
    samples.add("unattended_partitions", health.progress.unattended)
    for topic, records in health.progress.lag.items():
        samples.add("lag_records", records, topic=topic)
    for receiver, standing in health.receivers.items():
        samples.add("receiver_waiting_alerts", standing.waiting, receiver=receiver)
        samples.add("receiver_failing", standing.error is not None, receiver=receiver)
        samples.add("receiver_seen_timestamp_seconds", standing.time, receiver=receiver)
