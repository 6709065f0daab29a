"""Both engines in one process, joined by a list where the service has a topic."""

from __future__ import annotations

from collections.abc import Sequence

from coverwatch.model.folder import Model
from coverwatch.schema.events import Event
from coverwatch.schema.messages import Alert
from coverwatch.state.memory import MemoryStore
from coverwatch.streaming.outcomes import Outcome
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.predictions import Predictions
from coverwatch.streaming.sites import SiteEngine
from coverwatch.streaming.stays import StayEngine, StayOutput


class Embedded:
    """Sites learn at ticks only, and in a fixed order, so how events are batched changes nothing."""

    def __init__(self, model: Model, policy: Policy) -> None:
        self.store = MemoryStore()
        self.stays = StayEngine(model, policy, self.store)
        self.sites = SiteEngine(model, policy, self.store)
        self._outcomes: list[Outcome] = []

    def step(self, events: Sequence[Event], now: int) -> StayOutput:
        output = self.stays.step(events, now)
        self._outcomes += output.outcomes
        return output

    def tick(self, now: int) -> tuple[Predictions, list[Alert]]:
        output = self.stays.tick(now)
        outcomes, self._outcomes = self._outcomes + output.outcomes, []
        outcomes.sort(key=lambda outcome: (outcome.time, outcome.stay, outcome.revision))
        alerts = self.sites.step(outcomes, now) if outcomes else []
        return output.predictions, alerts + self.sites.tick(now)
