"""A cohort as the stream of events that a hospital would have sent."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from coverwatch.datasets.cohort import Cohort
from coverwatch.errors import CoverwatchError
from coverwatch.schema.events import Admitted, Discharged, Event, Labelled, Reading, pack_rows
from coverwatch.schema.times import DAY, HOUR

START = 946_684_800
"""2000-01-01, when simulated time begins: plainly not a real patient's date."""


@dataclass(frozen=True)
class Schedule:
    admissions_per_hour: float = 10
    label_delay: int = DAY
    """Seconds from discharge to the label."""
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0.001 <= self.admissions_per_hour <= 1e6:
            raise CoverwatchError("admissions per hour must be between 0.001 and 1,000,000")
        if self.seed < 0:
            raise CoverwatchError("the seed must not be negative")
        if not 0 <= self.label_delay <= 3_000 * DAY:
            raise CoverwatchError("the label delay must be between 0 and 3,000 days")


class Timeline:
    """Stays are admitted in the cohort's order, by a Poisson process that depends on the seed alone.

    Iterating gives, for each simulated hour in which something happens, its end and its events.
    """

    def __init__(self, cohort: Cohort, variables: tuple[str, ...], schedule: Schedule) -> None:
        self.cohort = cohort
        self.variables = variables
        self.schedule = schedule
        rng = np.random.default_rng(schedule.seed)
        gaps = rng.exponential(HOUR / schedule.admissions_per_hour, len(cohort))
        self.admitted = START + np.cumsum(gaps).astype(np.int64)
        self.discharged = self.admitted + (cohort.hours[cohort.offsets[1:] - 1].astype(np.int64) + 1) * HOUR
        self.end = int(self.discharged.max()) + schedule.label_delay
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
        for hour in sorted(readings.keys() | before.keys() | after.keys()):
            events = before.pop(hour, [])
            if (rows := readings.get(hour)) is not None:
                stays = self._stay_of_row[rows]
                columns = ids[stays], sites[stays], self._times[rows], cohort.hours[rows]
                events += map(Reading, *(column.tolist() for column in columns), pack_rows(values[rows]))
            yield (hour + 1) * HOUR, events + after.pop(hour, [])

    def _milestones(self) -> tuple[dict[int, list[Event]], dict[int, list[Event]]]:
        """By clock hour: the events that go before its readings, and those that go after."""
        before: dict[int, list[Event]] = defaultdict(list)
        after: dict[int, list[Event]] = defaultdict(list)
        stays = self.cohort.stays.select("stay_id", "site", "label", "onset_hour").iter_rows()
        for (id_, site, label, onset_hour), admitted, discharged in zip(
            stays, self.admitted.tolist(), self.discharged.tolist(), strict=True
        ):
            before[admitted // HOUR].append(Admitted(id_, site, admitted))
            after[discharged // HOUR].append(Discharged(id_, site, discharged))
            if label is not None:
                known = discharged + self.schedule.label_delay
                after[known // HOUR].append(Labelled(id_, site, known, label, onset_hour=onset_hour))
        return before, after
