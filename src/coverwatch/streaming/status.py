"""What ``Views`` returns: plain models that are ready to print or send as JSON."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import date, datetime
from typing import Self

from msgspec.structs import astuple
from pydantic import BaseModel

from coverwatch.conformal.coverage import Coverage
from coverwatch.errors import CoverwatchError
from coverwatch.schema.messages import Alert, Guarantee
from coverwatch.schema.times import to_datetime
from coverwatch.streaming.candidates import Stage
from coverwatch.streaming.site import Tally
from coverwatch.streaming.snapshots import Cause


class NotFoundError(CoverwatchError):
    """There is no such stay, hour, incident or version."""


def maybe_time(seconds: int | None) -> datetime | None:
    return to_datetime(seconds) if seconds else None


def _summed(parts: Iterable[Coverage]) -> Coverage:
    return Coverage(*map(sum, zip(*map(astuple, parts), strict=True)))


class Figures(BaseModel):
    """Over some judged hours of one class. The figures are ``None`` until there is one."""

    stays: int
    hours: int
    coverage: float | None
    coverage_interval: tuple[float, float] | None
    frozen_coverage: float | None
    """What the model's own thresholds would have covered."""
    mean_set_size: float | None

    @classmethod
    def of(cls, *tallies: Tally, **more: object) -> Self:
        coverage = _summed(tally.coverage for tally in tallies)
        set_sizes = sum(tally.set_sizes for tally in tallies)
        return cls(
            stays=coverage.stays,
            hours=coverage.hours,
            coverage=coverage.rate,
            coverage_interval=coverage.interval,
            frozen_coverage=_summed(tally.frozen_coverage for tally in tallies).rate,
            mean_set_size=set_sizes / coverage.hours if coverage.hours else None,
            **more,
        )


class ClassStatus(Figures):
    """Since the site began."""

    guarantee: Guarantee
    shared_calibration: bool
    """The threshold rests more on the model's calibration stays than on the site's own."""
    subgroups: dict[str, Figures]


class IncidentStatus(BaseModel):
    firing: Alert
    resolved: Alert | None
    acknowledged_by: str | None
    acknowledged_at: datetime | None


class SiteStatus(BaseModel):
    site: str
    target: float
    open_stays: int
    awaiting_labels: int
    """Stays that are over and have no label yet."""
    labelled_stays: int
    unlabelled_stays: int
    """Stays that expired without a label."""
    last_reading: datetime | None
    """To the minute."""
    model_version: str
    memory_version: int
    memory_drift: float
    classes: dict[str, ClassStatus]
    open_incidents: list[IncidentStatus]


class Period(BaseModel):
    first_day: date
    last_day: date
    stays: int
    mean_set_size: float | None
    """Both over the stays whose first hours fell in the period, so they need no labels."""
    classes: dict[str, Figures]
    """Over the labelled stays that ended in the period. A class without any is left out."""


class HourView(BaseModel):
    hour: int
    time: datetime
    """When the hour began."""
    values: dict[str, float]
    prediction_set: list[str]
    probabilities: dict[str, float]
    label: str | None
    memory_version: int
    thresholds_version: int


class StayView(BaseModel):
    stay_id: str
    site: str
    open: bool
    age: float | None
    sex: str | None
    unit: str | None
    label: str | None
    discharged: datetime | None
    first_hour: int
    last_hour: int
    hours: list[HourView]


class VersionView(BaseModel):
    number: int
    model: int
    """The number of the version that brought the encoder."""
    time: datetime
    cause: Cause
    memory_drift: float
    detail: str
    current: bool


class CandidateView(BaseModel):
    stage: Stage
    time: datetime
    """When it reached this stage."""
    detail: str
