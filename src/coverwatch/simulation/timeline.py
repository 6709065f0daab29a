"""A cohort as the stream of events that a hospital would have sent."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from coverwatch.datasets.cohort import Cohort
from coverwatch.errors import CoverwatchError
from coverwatch.schema.catalogue import count_by_variable, drop_impossible
from coverwatch.schema.events import Admitted, Discharged, Event, Labelled, Reading, pack_rows
from coverwatch.schema.times import HOUR
from coverwatch.simulation.case_mix import arrange
from coverwatch.simulation.faults import Fault, Readings, VariableFault
from coverwatch.simulation.label_faults import LabelFault, Labels
from coverwatch.simulation.schedule import START as START
from coverwatch.simulation.schedule import Schedule as Schedule
from coverwatch.simulation.shifts import Episode, Shift

_IDLE_STRIDE = 24
_IDLE_STEPS = 100


class Timeline:
    """Iterating gives the end of each simulated hour, and its events.

    Alerts about what has not come need the clock to go on, so an hour without events is given too: each
    one while a stay is open, and else one a day, or a hundred for the whole of a longer stretch.
    """

    def __init__(
        self,
        cohort: Cohort,
        variables: tuple[str, ...],
        schedule: Schedule,
        shifts: Sequence[Shift] = (),
        checked: bool = True,
    ) -> None:
        """``checked`` drops injected values that cannot be true, as the service does on receipt."""
        if schedule.shuffle is None:
            # A file's own order can be a shift too, and eICU's goes hospital by hospital.
            hospitals = cohort.stays["hospital"].n_unique() if "hospital" in cohort.stays else 0
            schedule = replace(schedule, shuffle=bool(shifts) or hospitals > 2)
        self.left_out = len(cohort)
        cohort, self.episodes = arrange(cohort, schedule, shifts)
        self.left_out -= len(cohort)
        self.cohort = cohort
        """The stays that are admitted, in that order, with their true values and labels."""
        self.variables = variables
        self.schedule = schedule
        self.admitted = schedule.admissions(len(cohort))
        self.discharged = self.admitted + (cohort.hours[cohort.offsets[1:] - 1].astype(np.int64) + 1) * HOUR
        self._labels = self._faulty_labels()
        self._readings = self._faulty_readings()
        self.end = int(self._labels.due.max())
        self.impossible: Counter[str] = Counter()
        """How many injected values were dropped, by variable."""
        self._dropped: dict[int, dict[str, str]] = {}
        if checked and any(isinstance(shift, VariableFault) for shift in shifts):
            self._drop_impossible()

    def _faulty_labels(self) -> Labels:
        stays = self.cohort.stays
        due, lost = self.schedule.labels(self.discharged)
        labels = Labels(
            self.cohort, due.copy(), lost, stays["label"].to_list(), stays["onset_hour"].to_list()
        )
        for episode in self.episodes:
            if isinstance(fault := episode.shift, LabelFault):
                fault.apply(labels, episode.strength(due), self._random(episode))
        return labels

    def _faulty_readings(self) -> Readings:
        cohort = self.cohort
        stays = np.repeat(np.arange(len(cohort)), cohort.lengths)
        times = self.admitted[stays] + cohort.hours.astype(np.int64) * HOUR
        values = cohort.columns(self.variables)
        if self.episodes and values is cohort.values:
            values = values.copy()
        readings = Readings(self.variables, values, stays, times, np.ones(len(stays), bool))
        for episode in self.episodes:
            if isinstance(fault := episode.shift, Fault):
                fault.apply(readings, episode.strength(times), self._random(episode))
        if not readings.sent.any():
            raise CoverwatchError("the outage would leave no reading at all")
        return readings

    def _random(self, episode: Episode) -> np.random.Generator:
        return self.schedule.random(f"{episode.shift.describe()} {episode.begins}")

    def _drop_impossible(self) -> None:
        cells = drop_impossible(self._readings.values, self.variables) & self._readings.sent[:, None]
        self.impossible = count_by_variable(cells, self.variables)
        for row, column in np.argwhere(cells).tolist():
            self._dropped.setdefault(row, {})[self.variables[column]] = "impossible"

    def __iter__(self) -> Iterator[tuple[int, list[Event]]]:
        cohort, readings = self.cohort, self._readings
        ids, sites = (np.array(cohort.stays[column].to_list(), object) for column in ("stay_id", "site"))
        order = np.argsort(readings.times, kind="stable")
        order = order[readings.sent[order]]
        clock_hours, starts = np.unique(readings.times[order] // HOUR, return_index=True)
        by_hour = dict(zip(clock_hours.tolist(), np.split(order, starts[1:]), strict=True))
        before, after = self._milestones()
        for hour in self._clock(sorted(by_hour.keys() | before.keys() | after.keys())):
            events = before.pop(hour, [])
            if (rows := by_hour.get(hour)) is not None:
                stays = readings.stays[rows]
                columns = ids[stays], sites[stays], readings.times[rows], cohort.hours[rows]
                values, dropped = pack_rows(readings.values[rows]), map(self._dropped.get, rows.tolist())
                events += map(Reading, *(column.tolist() for column in columns), values, dropped)
            yield (hour + 1) * HOUR, events + after.pop(hour, [])

    def _clock(self, eventful: list[int]) -> Iterator[int]:
        """The hours that have events, and those between them that the clock stops at."""
        admitted, discharged = (
            np.searchsorted(np.sort(times // HOUR), eventful, side="right")
            for times in (self.admitted, self.discharged)
        )
        following = [*eventful[1:], eventful[-1] + 1]
        for hour, until, open_stays in zip(eventful, following, admitted - discharged, strict=True):
            yield from range(
                hour, until, 1 if open_stays else max(_IDLE_STRIDE, (until - hour) // _IDLE_STEPS)
            )

    def _milestones(self) -> tuple[dict[int, list[Event]], dict[int, list[Event]]]:
        """By clock hour: the events that go before its readings, and those that go after."""
        before: dict[int, list[Event]] = defaultdict(list)
        after: dict[int, list[Event]] = defaultdict(list)
        stays, labels = self.cohort.stays, self._labels
        traits = [
            pl.col(name) if name in stays else pl.lit(None).alias(name) for name in ("age", "sex", "unit")
        ]
        rows = stays.select("stay_id", "site", *traits).iter_rows()
        columns = (column.tolist() for column in (self.admitted, self.discharged, labels.due, labels.lost))
        for (id_, site, *about), label, onset_hour, admitted, discharged, due, lost in zip(
            rows, labels.names, labels.onset_hours, *columns, strict=True
        ):
            before[admitted // HOUR].append(Admitted(id_, site, admitted, *about))
            after[discharged // HOUR].append(Discharged(id_, site, discharged))
            if label is not None and not lost:
                after[due // HOUR].append(Labelled(id_, site, due, label, onset_hour=onset_hour))
        return before, after
