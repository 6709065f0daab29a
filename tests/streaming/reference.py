"""The rules of docs/engine.md in plain Python, one message at a time. It shares no code with the engine.

A message is a tuple: its kind, its stay, and then as the method of that name takes.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field

MERGE_HOURS = 6


def split_threshold(scores, alpha):
    return sorted(scores)[math.ceil((len(scores) + 1) * (1 - alpha)) - 1]


def lac_set(probabilities, thresholds):
    within = [name for name, p in probabilities.items() if 1 - p <= thresholds[name] + 1e-6]
    return within or [max(probabilities, key=probabilities.get)]


@dataclass
class Stay:
    readings: dict = field(default_factory=lambda: defaultdict(lambda: defaultdict(dict)))
    """By hour, variable and minute."""
    values: dict = field(default_factory=dict)
    issued: dict = field(default_factory=dict)
    """For each hour, what was issued in each revision."""
    discharged: bool = False
    label: tuple | None = None


class Reference:
    def __init__(self, merge, predict):
        """``merge`` makes one value of an hour's, in time order. ``predict`` takes an hour's values."""
        self.stays, self.merge, self.predict = defaultdict(Stay), merge, predict

    def take(self, message):
        kind, stay, *rest = message
        getattr(self, kind)(self.stays[stay], *rest)

    def reading(self, stay, hour, minute, values):
        if self._is_old(stay, hour):
            stay.values[hour] = values | stay.values[hour]
            return
        for name, value in values.items():
            stay.readings[hour][name][minute] = value
        self._update(stay, hour)

    def withdrawal(self, stay, hour, minute, name):
        if self._is_old(stay, hour):
            stay.values[hour].pop(name, None)
        elif hour in stay.values:
            stay.readings[hour][name].pop(minute, None)
            self._update(stay, hour)

    def discharge(self, stay):
        stay.discharged = True

    def label(self, stay, time, name, onset):
        if stay.label is None or time >= stay.label[0]:
            stay.label = time, name, onset

    def _is_old(self, stay, hour):
        return hour in stay.values and hour <= max(stay.values) - MERGE_HOURS

    def _update(self, stay, hour):
        before = stay.values.get(hour)
        stay.values[hour] = values = {
            name: self.merge([by_minute[minute] for minute in sorted(by_minute)])
            for name, by_minute in stay.readings[hour].items()
            if by_minute
        }
        is_open = hour == max(stay.values) and not stay.discharged
        if before is None or (is_open and values != before):
            stay.issued.setdefault(hour, []).append(self.predict(values))

    def predictions(self):
        return {
            f"{id_}/{hour}/{revision}": issued
            for id_, stay in self.stays.items()
            for hour, revisions in stay.issued.items()
            for revision, issued in enumerate(revisions)
        }

    def judged(self, negative, window):
        """Once every stay is over: the stay, true class and last revision of each hour that has a class."""
        for id_, stay in self.stays.items():
            for hour, revisions in sorted(stay.issued.items()) if stay.label else ():
                _, name, onset = stay.label
                if name == negative or hour < onset + window[0]:
                    yield id_, negative, revisions[-1]
                elif hour <= onset + window[1]:
                    yield id_, name, revisions[-1]
