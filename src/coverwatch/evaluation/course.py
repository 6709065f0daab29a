"""How coverage and set size went over time, in a replay or at a live site."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple, Self

from coverwatch.schema.messages import Alert
from coverwatch.streaming.status import Figures, IncidentStatus, Period


class Point(NamedTuple):
    time: datetime
    value: float
    stays: int
    interval: tuple[float, float] | None = None
    frozen: float | None = None
    """What the model's own thresholds would have covered."""


@dataclass(frozen=True)
class Course:
    """One site over a period, or one stream under one policy."""

    name: str
    classes: dict[str, Figures]
    """Over the whole time."""
    coverage: dict[str, list[Point]]
    """By class, or for ``ALL_CLASSES``."""
    set_size: list[Point]
    alerts: list[Alert]

    @classmethod
    def of_history(
        cls,
        name: str,
        classes: dict[str, Figures],
        periods: Sequence[Period],
        incidents: Sequence[IncidentStatus],
    ) -> Self:
        """From what ``Views.history`` and ``Views.incidents`` return."""
        coverage: dict[str, list[Point]] = {}
        sizes = []
        for period in periods:
            length = period.last_day - period.first_day + timedelta(days=1)
            middle = datetime.combine(period.first_day, time(), UTC) + length / 2
            if period.mean_set_size is not None:
                sizes.append(Point(middle, period.mean_set_size, period.stays))
            for class_name, each in period.classes.items():
                if each.coverage is not None:
                    point = Point(
                        middle, each.coverage, each.stays, each.coverage_interval, each.frozen_coverage
                    )
                    coverage.setdefault(class_name, []).append(point)
        alerts = [alert for each in incidents for alert in (each.firing, each.resolved) if alert]
        return cls(name, classes, coverage, sizes, alerts)


ALL_CLASSES = ""
"""Stands for every class together. No class has this name."""
