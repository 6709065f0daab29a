"""A stay's hours as strips on one axis: its sets, the model's probability, and its measurements."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from coverwatch.model.explain import Explanation
from coverwatch.schema.catalogue import CATALOGUE, Variable
from coverwatch.streaming.status import HourView, StayView
from coverwatch.web.axes import value_ticks
from coverwatch.web.dashboard.wording import number, unit, variable

LEFT, RIGHT, HEIGHT = 138, 596, 30
MAX_CLASSES = 8


@dataclass(frozen=True)
class Line:
    title: str
    reading: str
    """As of the chosen hour."""
    low: str
    high: str
    dots: list[tuple[float, float]]


class Strips:
    left, right, height = LEFT, RIGHT, HEIGHT

    def __init__(self, stay: StayView, chosen: HourView, explanation: Explanation | None) -> None:
        self.hours, self.chosen = stay.hours, chosen
        self._first, last = stay.hours[0].hour, stay.hours[-1].hour
        self.step = min((RIGHT - LEFT) / (last - self._first + 1), 38)
        ticks = value_ticks(self._first, max(last, self._first + 5))
        self.ticks = [round(tick) for tick in ticks if self._first <= tick <= last]

        classes = list(chosen.probabilities)
        often = Counter(name for hour in stay.hours for name in hour.prediction_set)
        ranked = sorted(
            classes, key=lambda name: (name != stay.label, -chosen.probabilities[name] if often[name] else 0)
        )
        shown = set(ranked[:MAX_CLASSES])
        self.classes = [name for name in classes if name in shown]
        self.hidden_classes = len(often.keys() - shown)

        target = explanation.class_name if explanation else ranked[0]
        shares = {hour.hour: round(hour.probabilities[target] * 100, 1) for hour in stay.hours}
        top = value_ticks(0, max(10, *shares.values()))[-1]
        self.target, self.probability = target, self._line("Probability", "%", shares, 0, top)
        effects = explanation.hours if explanation else []
        most = max((each.weight for each in effects), default=0) or 1
        self.weights = {each.hour: each.weight / most for each in effects if each.hour >= self._first}

        self.measurements = [
            self._line(variable(name), unit(about.unit), values, *_scale(values.values(), about))
            for name, about in CATALOGUE.items()
            if not about.static
            and (values := {h.hour: h.values[name] for h in stay.hours if name in h.values})
        ]

    def x(self, hour: float) -> float:
        """The left edge of an hour."""
        return round(LEFT + (hour - self._first) * self.step, 1)

    def _line(self, title: str, units: str, values: Mapping[int, float], low: float, high: float) -> Line:
        dots = [
            (self.x(hour + 0.5), round(HEIGHT * (high - value) / (high - low), 1))
            for hour, value in values.items()
        ]
        latest = max((hour for hour in values if hour <= self.chosen.hour), default=None)
        reading = "not measured yet" if latest is None else f"{number(values[latest])} {units}"
        if latest is not None and latest < self.chosen.hour:
            reading += f", {self.chosen.hour - latest} h old"
        return Line(title, reading, number(low), number(high), dots)


def _scale(values: Collection[float], about: Variable) -> tuple[float, float]:
    """Wide enough that a trivial change does not look like a large one."""
    low, high = min(values), max(values)
    least = min((about.high - about.low) / 10, max(abs(low), abs(high)) or 1)
    margin = max(least - (high - low), 0) / 2
    ticks = value_ticks(max(low - margin, about.low), min(high + margin, about.high))
    return ticks[0], ticks[-1]
