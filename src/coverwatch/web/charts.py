"""Time charts as inline SVG. They need no script, and nothing in them is told by colour alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from coverwatch.evaluation.course import Point
from coverwatch.schema.messages import Alert
from coverwatch.schema.phrases import count
from coverwatch.web.axes import time_ticks, value_ticks

templates = Environment(
    loader=PackageLoader("coverwatch.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)

WIDE, NARROW = 1_040, 360
_LEFT, _RIGHT, _TOP, _PLOT, _AXIS, _LANE = 44, 22, 22, 140, 24, 28
_TICK_ROOM = 70


@dataclass(frozen=True)
class Frame:
    """What the charts of one page share."""

    start: datetime
    end: datetime
    shifts: Sequence[tuple[datetime, str]] = ()
    """When each began, and a few words for it."""
    width: int = WIDE

    def x(self, time: datetime) -> float:
        share = (time - self.start).total_seconds() / max((self.end - self.start).total_seconds(), 1)
        return round(_LEFT + min(max(share, 0), 1) * (self.width - _LEFT - _RIGHT), 1)


def incidents(alerts: Iterable[Alert]) -> list[tuple[Alert, Alert | None]]:
    """Each firing alert, oldest first, with the one that resolved it."""
    alerts = sorted(alerts, key=lambda alert: alert.time)
    resolved = {alert.incident: alert for alert in alerts if alert.status == "resolved"}
    return [(alert, resolved.get(alert.incident)) for alert in alerts if alert.status == "firing"]


def coverage_chart(
    title: str,
    points: Sequence[Point],
    target: float,
    frame: Frame,
    alerts: Iterable[Alert] = (),
    beside: Iterable[Point] = (),
) -> Markup:
    """Coverage in its interval, against the target. The scale also holds the points ``beside`` it."""
    lows = [min(p.value, 1 if p.frozen is None else p.frozen) for p in (*points, *beside)]
    ticks = value_ticks(max(min([target - 0.15, *lows]) - 0.03, 0), 1)
    return _chart(title, points, ticks, "{:.0%}", frame, alerts, target)


def set_size_chart(
    title: str,
    points: Sequence[Point],
    frame: Frame,
    alerts: Iterable[Alert] = (),
    beside: Iterable[Point] = (),
) -> Markup:
    sizes = [point.value for point in (*points, *beside)]
    ticks = value_ticks(0 if min(sizes, default=1) < 1 or max(sizes, default=1) > 3 else 1, max([2, *sizes]))
    return _chart(title, points, ticks, "{:.3g}", frame, alerts)


def _bound(point: Point, side: int) -> float:
    return point.interval[side] if point.interval else point.value


def _chart(
    title: str,
    points: Sequence[Point],
    ticks: Sequence[float],
    spelling: str,
    frame: Frame,
    alerts: Iterable[Alert],
    target: float | None = None,
) -> Markup:
    def y(value: float) -> float:
        return round(_TOP + _PLOT * min(max((ticks[-1] - value) / (ticks[-1] - ticks[0]), 0), 1), 1)

    def trace(some: Sequence[Point], value: Callable[[Point], float]) -> list[str]:
        """Through the middle of each period, and level from the first and the last to their outer ends."""
        pairs = [(some[0].start, some[0]), *((point.time, point) for point in some), (some[-1].end, some[-1])]
        return [f"{frame.x(time)},{y(value(point))}" for time, point in pairs]

    def pieces(has: Callable[[Point], object]) -> list[list[Point]]:
        """A line breaks at a shift, or it would seem to fall before it."""
        phases = groupby(
            filter(has, points), lambda point: sum(time <= point.time for time, _ in frame.shifts)
        )
        return [list(some) for _, some in phases]

    def band(some: Sequence[Point]) -> list[str]:
        lows, highs = (trace(some, partial(_bound, side=side)) for side in (0, 1))
        return highs + lows[::-1]

    def tip(point: Point) -> str:
        value = f"{point.value:.2f}" if target is None else f"{point.value:.1%}"
        period = f"{point.start:%Y-%m-%d %H:%M} to {point.end:%m-%d %H:%M}"
        return f"{period}: {value} over {count(point.stays, 'stay')}"

    # One lane for each kind of alert, however many incidents it has.
    lanes: dict[str, list[tuple[float, float | None, str]]] = {}
    for firing, resolved in incidents(alerts):
        span = frame.x(firing.time), frame.x(resolved.time) if resolved else None, firing.message
        lanes.setdefault(firing.kind, []).append(span)
    shifts: dict[float, list[str]] = {}
    for time, words in frame.shifts:
        shifts.setdefault(frame.x(time), []).append(words)
    bottom, right = _TOP + _PLOT, frame.width - _RIGHT
    page = templates.get_template("chart.svg").render(
        title=title,
        width=frame.width,
        height=bottom + _AXIS + _LANE * len(lanes),
        left=_LEFT,
        right=right,
        top=_TOP,
        bottom=bottom,
        levels=[(y(tick), spelling.format(tick)) for tick in ticks],
        dates=[
            (frame.x(t), text)
            for t, text in time_ticks(frame.start, frame.end, (right - _LEFT) // _TICK_ROOM)
        ],
        target=target and y(target),
        bands=map(band, pieces(lambda point: point.interval)),
        lines=[trace(some, lambda point: point.value) for some in pieces(bool)],
        frozen=[trace(some, lambda p: p.frozen or 0) for some in pieces(lambda p: p.frozen is not None)],
        dots=[(frame.x(point.time), y(point.value), tip(point)) for point in points],
        shifts=shifts,
        lanes=[
            (bottom + _AXIS + _LANE * n + 20, kind, spans) for n, (kind, spans) in enumerate(lanes.items())
        ],
    )
    return Markup(page)
