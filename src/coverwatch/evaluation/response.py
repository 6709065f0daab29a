"""How a run answered each shift: how soon it was noticed, how far coverage fell, and when it was back."""

from __future__ import annotations

from datetime import datetime
from typing import Self

import numpy as np
from pydantic import BaseModel

from coverwatch.alerts.coverage import TOLERANCE
from coverwatch.evaluation.periods import Periods, Stretch
from coverwatch.evaluation.replay import Run
from coverwatch.schema.messages import AlertKind
from coverwatch.schema.times import HOUR, to_datetime, to_seconds


class Span(BaseModel):
    start: datetime
    end: datetime
    stays: int
    coverage: float
    coverage_interval: tuple[float, float]

    @classmethod
    def of(cls, stretch: Stretch) -> Self | None:
        start, end, coverage = stretch
        if coverage.rate is None or coverage.interval is None:
            return None
        return cls(
            start=to_datetime(start),
            end=to_datetime(end),
            stays=coverage.stays,
            coverage=coverage.rate,
            coverage_interval=coverage.interval,
        )


class ClassResponse(BaseModel):
    before: Span | None
    """Since the shift before this one, or the start. ``None`` in too short a stream."""
    after: Span
    """Until the next shift, or the end."""
    worst: Span
    fell: bool
    """The whole interval of some period, or of ``after``, is under the line of ``coverage_gap``."""
    low_before: bool
    """So is that of ``before``: the shift is then not the cause, or not the only one."""
    hours_to_recovery: float | None
    """``None`` if it never fell, or never came back."""


class Detection(BaseModel):
    kind: AlertKind
    class_name: str | None
    hours: float
    admissions: int


class Response(BaseModel):
    """To the shifts that began at one moment, until the next began."""

    shifts: list[str]
    began: datetime
    stays_before: int
    already_firing: list[AlertKind]
    """An incident that is still open cannot fire again."""
    detections: list[Detection]
    """The first alert of each kind, the earliest first."""
    hours_to_detection: float | None
    worst_class: str | None
    worst_coverage: float | None
    fell: bool
    hours_to_recovery: float | None
    """That of the worst class. ``None`` if it never fell, or if any class that fell never came back."""
    set_size_before: float | None
    set_size_after: float | None
    classes: dict[str, ClassResponse]

    def has_older_cause(self, detection: Detection) -> bool:
        """Its class was low before the shift, so the alert may have been on its way."""
        return detection.class_name in [name for name, each in self.classes.items() if each.low_before]


def alerts_before_shift(run: Run) -> int | None:
    """They are false alerts, if the model was calibrated on stays like those before the shift."""
    if not run.timeline.episodes:
        return None
    first = to_datetime(run.timeline.episodes[0].begins)
    return sum(alert.status == "firing" and alert.time <= first for alert in run.alerts)


def responses(periods: Periods) -> list[Response]:
    return [_response(periods, phase) for phase in range(1, len(periods.cuts) - 1)]


def _response(periods: Periods, phase: int) -> Response:
    run, began = periods.run, periods.cuts[phase]
    is_last = phase == len(periods.cuts) - 2
    stays_before = int(np.searchsorted(run.timeline.admitted, began))
    firing: dict[str, AlertKind | None] = {}
    detections: dict[AlertKind, Detection] = {}
    for alert in run.alerts:
        time = to_seconds(alert.time)
        if time <= began:
            firing[alert.incident] = alert.kind if alert.status == "firing" else None
        elif alert.status == "firing" and (is_last or time <= periods.cuts[phase + 1]):
            admissions = int(np.searchsorted(run.timeline.admitted, time)) - stays_before
            hours = (time - began) / HOUR
            found = Detection(
                kind=alert.kind, class_name=alert.class_name, hours=hours, admissions=admissions
            )
            detections.setdefault(alert.kind, found)

    classes = {name: each for name in periods.classes if (each := _class_response(periods, name, phase))}
    # The upper end decides, so that a class is not called the worst for having few stays.
    ranked = sorted(
        classes, key=lambda name: (not classes[name].fell, classes[name].worst.coverage_interval[1])
    )
    worst = next(iter(ranked), None)
    waits = [classes[name].hours_to_recovery for name in ranked if classes[name].fell]
    return Response(
        shifts=[episode.words for episode in run.timeline.episodes if episode.begins == began],
        began=to_datetime(began),
        stays_before=stays_before,
        already_firing=sorted({kind for kind in firing.values() if kind}),
        detections=sorted(detections.values(), key=lambda each: each.hours),
        hours_to_detection=min((each.hours for each in detections.values()), default=None),
        worst_class=worst,
        worst_coverage=None if worst is None else classes[worst].worst.coverage,
        fell=bool(waits),
        hours_to_recovery=waits[0] if waits and None not in waits else None,
        set_size_before=None if periods.too_short else periods.mean_set_size(phase - 1),
        set_size_after=periods.mean_set_size(phase),
        classes=classes,
    )


def _class_response(periods: Periods, name: str, phase: int) -> ClassResponse | None:
    earlier, began, end = periods.cuts[phase - 1 : phase + 2]
    if (after := Span.of(periods.stretch(name, began, end))) is None:
        return None
    stretches = periods.classes[name][phase]
    spans = [span for span in map(Span.of, stretches) if span]
    line = 1 - TOLERANCE * periods.run.policy.alpha
    low = [n for n, span in enumerate(spans) if span.coverage_interval[1] < line]
    fell = bool(low) or after.coverage_interval[1] < line
    # Back is the first period that reaches the line, if the rest do too. A last one alone may be luck.
    back = (
        (stretches[n].start - began) / HOUR
        for n in range(max(low, default=0) + 1, len(spans) - 1)
        if min(spans[n].coverage, periods.stretch(name, stretches[n].start, end).coverage.rate or 0) >= line
    )
    before = None if periods.too_short else Span.of(periods.stretch(name, earlier, began))
    return ClassResponse(
        before=before,
        low_before=before is not None and before.coverage_interval[1] < line,
        after=after,
        worst=min(spans, key=lambda span: span.coverage),
        fell=fell,
        hours_to_recovery=next(back, None) if fell else None,
    )


class Assessed:
    """A run under a name, with what is worked out from it."""

    def __init__(self, name: str, run: Run) -> None:
        self.name, self.run = name, run
        self.periods = Periods(run)
        self.responses = responses(self.periods)
