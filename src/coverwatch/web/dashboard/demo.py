"""The synthetic ward, played in this process for the dashboard to show."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from coverwatch.consumers.attachment import Live
from coverwatch.evaluation.demo import calibrated_on_ward
from coverwatch.model.folder import Model
from coverwatch.schema.times import DAY, to_datetime
from coverwatch.simulation.timeline import Schedule, Timeline
from coverwatch.simulation.ward import synthetic_ward
from coverwatch.streaming.embedded import Embedded
from coverwatch.streaming.policy import Policy

STAYS = 30_000
SHIFT_AT = 2_000
LIVE_BEFORE_SHIFT = DAY
"""Until then it runs flat out, so that there are figures to look at."""


class Demo:
    name = "demo"

    def __init__(self, seed: int = 0, stays: int = STAYS, shift_at: int = SHIFT_AT) -> None:
        model = calibrated_on_ward(Model.load(), seed)
        timeline = Timeline(synthetic_ward(stays, seed, shift_at), model.variables, Schedule(seed=seed))
        self._engine = Embedded(model, Policy(refresh="off"))
        self._hours = iter(timeline)
        self._now, self._shift, self._end = (int(timeline.admitted[n]) for n in (0, shift_at, -1))
        self._lock = threading.Lock()

    @contextmanager
    def open(self) -> Iterator[Live]:
        engine = self._engine
        with self._lock:
            yield Live(engine.views, engine.actions, engine.store, self._now)

    def health(self) -> None:
        return None

    def note(self) -> str:
        shift = f"{to_datetime(self._shift):%Y-%m-%d}"
        if self._now >= self._end:
            return f"The simulation has ended. From {shift}, the signs of sepsis were masked in new patients."
        if self._now < self._shift:
            return f"On {shift} the signs of sepsis will be masked in new patients. Watch for the alert."
        return f"Since {shift} the signs of sepsis are masked in new patients. Their labels come days later."

    def advance(self) -> bool:
        """Play an hour. It ends with the last admission, so the ward is left full."""
        if self._now >= self._end:
            return False
        now, events = next(self._hours)
        with self._lock:
            self._engine.step(events, now)
            self._engine.tick(now)
            self._now = now
        return True

    def play(self, speed: float, stop: threading.Event) -> None:
        """At ``speed`` simulated hours a second."""
        while not stop.is_set() and self.advance():
            # Even the shortest pause lets a waiting page have the lock.
            stop.wait(1 / speed if self._now >= self._shift - LIVE_BEFORE_SHIFT else 0.001)
