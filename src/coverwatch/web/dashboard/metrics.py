"""``/metrics``. A label names a site, a class, a topic, a receiver or a catalogue variable, never a stay."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import get_args

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import Metric

from coverwatch.consumers.attachment import Health
from coverwatch.schema.catalogue import CATALOGUE
from coverwatch.schema.messages import AlertKind
from coverwatch.web.service_status import ServiceStatus
from coverwatch.web.trust import MIN_STAYS, SiteBrief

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


def exposition(status: ServiceStatus) -> bytes:
    samples = _Samples()
    samples.add("target_coverage", 1 - status.policy.alpha)
    for brief in status.sites:
        _add_site(samples, brief)
    if status.health:
        _add_health(samples, status.health)
    dropped: Counter[tuple[str, str]] = Counter()
    for key, count in status.counters.items():
        reason, _, name = key.partition(":")
        if reason in _DROPS:  # A name that the catalogue lacks is a feed's own text, and could be anything.
            dropped[reason, name if name in CATALOGUE else "other"] += count
    for (reason, name), count in sorted(dropped.items()):
        samples.add("dropped_values_total", count, reason=reason, variable=name)
    return generate_latest(samples)


def _add_site(samples: _Samples, brief: SiteBrief) -> None:
    status, site = brief.status, brief.status.site
    for name, value in {
        "set_size": brief.recent.mean_set_size if brief.recent else None,
        "open_stays": status.open_stays,
        "stays_awaiting_labels": status.awaiting_labels,
        "last_reading_timestamp_seconds": status.last_reading.timestamp() if status.last_reading else None,
        "memory_drift": status.memory_drift,
        "models_awaiting_approval": brief.awaits_approval,
    }.items():
        samples.add(name, value, site=site)
    kinds = Counter(each.firing.kind for each in status.open_incidents)
    for kind in get_args(AlertKind):
        samples.add("open_incidents", kinds[kind], site=site, kind=kind)
    for class_name, figures in brief.recent.classes.items() if brief.recent else ():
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
            samples.add(name, value, site=site, class_name=class_name)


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
