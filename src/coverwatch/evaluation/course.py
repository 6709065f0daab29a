"""How coverage and set size went over time, in a replay or at a live site."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple, Self

from coverwatch.conformal import metrics
from coverwatch.schema.messages import Alert
from coverwatch.streaming import status
from coverwatch.streaming.status import IncidentStatus, Period

Figures = metrics.Figures | status.Figures

ALL_CLASSES = ""
"""Stands for every class together. No class has this name."""


class Point(NamedTuple):
    start: datetime
    end: datetime
    value: float
    stays: int
    interval: tuple[float, float] | None = None
    frozen: float | None = None
    """What the model's own thresholds would have covered."""

    @property
    def time(self) -> datetime:
        return self.start + (self.end - self.start) / 2


@dataclass(frozen=True)
class Course:
    """One site over a period, or one stream under one policy."""

    name: str
    classes: Mapping[str, Figures]
    """Over the whole time."""
    coverage: dict[str, list[Point]]
    """By class, or for ``ALL_CLASSES``."""
    set_size: list[Point]
    alerts: list[Alert]

    @classmethod
    def of_history(
        cls,
        name: str,
        classes: Mapping[str, Figures],
        periods: Sequence[Period],
        incidents: Sequence[IncidentStatus],
    ) -> Self:
        """From what ``Views.history`` and ``Views.incidents`` return."""
        coverage: dict[str, list[Point]] = {}
        sizes = []
        for period in periods:
            start, last = (datetime.combine(day, time(), UTC) for day in (period.first_day, period.last_day))
            span = start, last + timedelta(days=1)
            if period.mean_set_size is not None:
                sizes.append(Point(*span, period.mean_set_size, period.stays))
            for class_name, each in period.classes.items():
                if each.coverage is not None:
                    point = Point(
                        *span, each.coverage, each.stays, each.coverage_interval, each.frozen_coverage
                    )
                    coverage.setdefault(class_name, []).append(point)
        alerts = [alert for each in incidents for alert in (each.firing, each.resolved) if alert]
        return cls(name, classes, coverage, sizes, alerts)
