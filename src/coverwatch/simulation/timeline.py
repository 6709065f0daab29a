"""A cohort as the stream of events that a hospital would have sent."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import polars as pl

from coverwatch.datasets.cohort import Cohort
from coverwatch.schema.events import Admitted, Discharged, Event, Labelled, Reading, pack_rows
from coverwatch.schema.times import HOUR
from coverwatch.simulation.schedule import START as START
from coverwatch.simulation.schedule import Schedule as Schedule

_IDLE_STRIDE = 24
_IDLE_STEPS = 100


class Timeline:
    """Iterating gives the end of each simulated hour, and its events.

    Alerts about what has not come need the clock to go on, so an hour without events is given too: each
    one while a stay is open, and else one a day, or a hundred for the whole of a longer stretch.
    """

    def __init__(self, cohort: Cohort, variables: tuple[str, ...], schedule: Schedule) -> None:
        if schedule.shuffle:
            cohort = cohort.take(schedule.random("order").permutation(len(cohort)))
        self.cohort = cohort
        self.variables = variables
        self.schedule = schedule
        self.admitted = schedule.admissions(len(cohort))
        self.discharged = self.admitted + (cohort.hours[cohort.offsets[1:] - 1].astype(np.int64) + 1) * HOUR
        self._due, self._lost = schedule.labels(self.discharged)
        self.end = int(self._due.max())
        self._stay_of_row = np.repeat(np.arange(len(cohort)), cohort.lengths)
        self._times = self.admitted[self._stay_of_row] + cohort.hours.astype(np.int64) * HOUR

    def __iter__(self) -> Iterator[tuple[int, list[Event]]]:
        cohort = self.cohort
        ids, sites = (np.array(cohort.stays[column].to_list(), object) for column in ("stay_id", "site"))
        values = cohort.columns(self.variables)
        order = np.argsort(self._times, kind="stable")
        clock_hours, starts = np.unique(self._times[order] // HOUR, return_index=True)
        readings = dict(zip(clock_hours.tolist(), np.split(order, starts[1:]), strict=True))
        before, after = self._milestones()
        for hour in self._clock(sorted(readings.keys() | before.keys() | after.keys())):
            events = before.pop(hour, [])
            if (rows := readings.get(hour)) is not None:
                stays = self._stay_of_row[rows]
                columns = ids[stays], sites[stays], self._times[rows], cohort.hours[rows]
                events += map(Reading, *(column.tolist() for column in columns), pack_rows(values[rows]))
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
        stays = self.cohort.stays
        traits = [
            pl.col(name) if name in stays else pl.lit(None).alias(name) for name in ("age", "sex", "unit")
        ]
        rows = stays.select("stay_id", "site", "label", "onset_hour", *traits).iter_rows()
        columns = self.admitted, self.discharged, self._due, self._lost
        for (id_, site, label, onset_hour, *about), admitted, discharged, due, lost in zip(
            rows, *(column.tolist() for column in columns), strict=True
        ):
            before[admitted // HOUR].append(Admitted(id_, site, admitted, *about))
            after[discharged // HOUR].append(Discharged(id_, site, discharged))
            if label is not None and not lost:
                after[due // HOUR].append(Labelled(id_, site, due, label, onset_hour=onset_hour))
        return before, after
