"""Both engines in one process, joined by a list where the service has a topic."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from functools import cached_property

from coverwatch.model.folder import Model
from coverwatch.model.outputs import AnyModel
from coverwatch.model.refresh import Refreshed
from coverwatch.schema.events import Event
from coverwatch.schema.messages import Alert
from coverwatch.state.memory import MemoryStore
from coverwatch.streaming.actions import Actions
from coverwatch.streaming.notes import Note
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.predictions import Predictions
from coverwatch.streaming.refresher import Job, Refresher
from coverwatch.streaming.sites import SiteEngine
from coverwatch.streaming.stays import StayEngine, StayOutput
from coverwatch.streaming.views import Views

log = logging.getLogger(__name__)


class Embedded:
    """Sites learn at ticks only, and in a fixed order, so how events are batched changes nothing."""

    def __init__(self, model: AnyModel, policy: Policy, trainer: Executor | None = None) -> None:
        """Without a ``trainer``, a tick waits for any refresh, so that one stream gives one result."""
        self.store = MemoryStore()
        self.stays = StayEngine(model, policy, self.store)
        self.sites = SiteEngine(model, policy, self.store)
        self._parts = model, policy, self.store
        self._notes: list[Note] = []
        self._refresher = Refresher(*self._parts) if policy.refreshes and isinstance(model, Model) else None
        self._trainer = trainer
        self._training: tuple[Job, Future[Refreshed | None]] | None = None

    @cached_property
    def views(self) -> Views:
        return Views(*self._parts)

    @cached_property
    def actions(self) -> Actions:
        return Actions(*self._parts)

    def step(self, events: Sequence[Event], now: int) -> StayOutput:
        output = self.stays.step(events, now)
        self._notes += output.notes
        return output

    def tick(self, now: int) -> tuple[Predictions, list[Alert]]:
        output = self.stays.tick(now)
        notes, self._notes = self._notes + output.notes, []
        notes.sort(key=lambda note: (note.time, note.stay, note.revision))
        alerts = self.sites.step(notes, now) if notes else []
        if self._refresher:
            self._refresh(self._refresher, now)
        return output.predictions, alerts + self.sites.tick(now)

    def _refresh(self, refresher: Refresher, now: int) -> None:
        if self._training and self._training[1].done():
            (job, future), self._training = self._training, None
            refresher.deliver(job.site, job.parent, future.result(), now)
        while not self._training and (site := refresher.lease(now)):
            job = refresher.gather(site)
            if self._trainer:
                self._training = job, self._trainer.submit(_attempt, job)
            else:
                refresher.deliver(site, job.parent, _attempt(job), now)


def _attempt(job: Job) -> Refreshed | None:
    try:
        return job.train()
    except Exception:
        log.exception("A refresh failed. Scoring goes on with the present model.")
        return None
