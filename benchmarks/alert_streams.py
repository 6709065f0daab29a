"""Many frozen streams through the real site engine, without scoring every stay again for each.

With fixed thresholds, what a stay tells its site does not depend on the stream. So each stay is run
through the stay engine once, and a stream is its stays' notes moved to their times of admission.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from coverwatch.schema.times import DAY
from coverwatch.simulation.schedule import Schedule
from coverwatch.simulation.timeline import Timeline
from coverwatch.state.memory import MemoryStore
from coverwatch.streaming.notes import Outcome, Sighting, pseudonym
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.sites import SiteEngine
from coverwatch.streaming.stays import StayEngine

POLICY = Policy(frozen=True)
SEPSIS = 1


@dataclass(frozen=True)
class Recorded:
    """One stay's notes."""

    admitted: int
    sighting: Sighting
    outcome: Outcome

    @property
    def sepsis(self):
        return next((each for each in self.outcome.verdicts if each.counts.k == SEPSIS), None)


def record(cohort, model):
    timeline = Timeline(cohort, model.variables, Schedule(admissions_per_hour=100))
    engine = StayEngine(model, POLICY, MemoryStore())
    notes = [note for now, events in timeline for note in engine.step(events, now).notes]
    found = {(type(note), note.stay.partition("@")[0]): note for note in notes}
    return [
        Recorded(admitted, found[Sighting, pseudonym(id_)], found[Outcome, pseudonym(id_)])
        for id_, admitted in zip(cohort.stays["stay_id"], timeline.admitted.tolist(), strict=True)
    ]


def draw(stays, septic, rng):
    """Stays drawn with replacement until this many are septic."""
    is_septic = np.array([stay.sepsis is not None for stay in stays])
    drawn = rng.integers(len(stays), size=round(2 * septic / is_septic.mean()))
    return [stays[i] for i in drawn[: np.searchsorted(is_septic[drawn].cumsum(), septic) + 1]]


class Stream:
    def __init__(self, stays, schedule):
        self.stays, self.admitted = stays, schedule.admissions(len(stays)).tolist()
        self.notes, self.septic = [], []
        for position, (stay, admitted) in enumerate(zip(stays, self.admitted, strict=True)):
            late, sighting, outcome = admitted - stay.admitted, stay.sighting, stay.outcome
            same = {"site": "site", "stay": str(position)}
            times = {
                "time": outcome.time + late,
                "began": outcome.began + late,
                "ended": outcome.ended + late,
            }
            self.notes += (
                replace(sighting, time=sighting.time + late, **same),
                replace(outcome, **same, **times),
            )
            if stay.sepsis:
                self.septic.append((times["time"], position))
        self.notes.sort(key=lambda note: note.time)
        self.septic.sort()
        """When each septic stay is labelled, and its position."""

    def alerts(self, engine: SiteEngine):
        """Through the final drain, a day at a time."""
        days = np.array([note.time // DAY for note in self.notes])
        bounds = [0, *np.flatnonzero(np.diff(days)) + 1, len(days)]
        alerts = []
        for start, end in pairwise(bounds):
            now = self.notes[end - 1].time
            alerts += engine.step(self.notes[start:end], now) + engine.tick(now)
        return [alert for alert in alerts if alert.status == "firing"]
