"""Fine-tunes a site's encoder away from the scoring path."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace

import numpy as np

from coverwatch.model.folder import Model
from coverwatch.model.outputs import AnyModel
from coverwatch.model.refresh import Refreshed, refresh
from coverwatch.model.stays import LabelledStay
from coverwatch.schema.arrays import Bools
from coverwatch.schema.times import HOUR
from coverwatch.state.contract import Store
from coverwatch.streaming.candidates import Candidate, model_id
from coverwatch.streaming.editions import Editions
from coverwatch.streaming.learning import KEPT_LESSONS, KeptLesson
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.snapshots import StoredModel

LEASE = HOUR
"""If a worker dies in training, another may begin again after this long."""

HELD_OUT = 0.25
"""The share of stays that no refresh ever trains on. They judge each candidate, and calibrate it."""


@dataclass(frozen=True)
class Job:
    """Holds all that it needs, so that ``train`` can run on any thread."""

    site: str
    parent: int
    origin: Model
    model: Model
    stays: list[LabelledStay]
    held_out: Bools

    def train(self) -> Refreshed | None:
        return refresh(self.model, self.stays, self.held_out, seed=self.parent, origin=self.origin)


class Refresher:
    """Call ``lease``, ``gather``, the job's ``train``, then ``deliver``. The site engine does the rest."""

    def __init__(self, model: AnyModel, policy: Policy, store: Store) -> None:
        self._policy, self._store = policy, store
        self._editions = Editions(model, policy, store)
        self._candidates = store.table("candidate", Candidate.load)
        self._lessons = store.table("lesson", KeptLesson.load)

    def lease(self, now: int) -> str | None:
        """The site whose refresh has been wanted longest, if any is free."""
        wanted = [site for site, _ in self._candidates.listed("wanted")]
        return self._store.edit(lambda: self._lease(wanted, now)) if wanted else None

    def gather(self, site: str) -> Job:
        ids = [id_ for id_, _ in reversed(self._lessons.listed(site, 0, KEPT_LESSONS))]
        lessons = self._lessons.peek(ids)
        ids = [id_ for id_ in ids if id_ in lessons]
        held_out = np.array([zlib.crc32(id_.encode()) < HELD_OUT * 2**32 for id_ in ids], bool)
        model, number, _, memory = self._editions.peek([site])[site]
        origin = self._editions.original.model
        assert isinstance(model, Model)
        assert isinstance(origin, Model)
        current = replace(model, memory=memory or model.memory)
        return Job(site, number, origin, current, [lessons[id_].stay for id_ in ids], held_out)

    def _lease(self, sites: list[str], now: int) -> str | None:
        found = self._candidates.get(sites)
        for site in sites:
            candidate = found.get(site)
            if candidate and candidate.stage == "wanted" and candidate.leased_until <= now:
                candidate.leased_until = now + LEASE
                self._candidates.put({site: candidate})
                return site
        return None

    def deliver(self, site: str, parent: int, result: Refreshed | None, now: int) -> bool:
        """Say whether the result has become the site's candidate."""

        def change() -> bool:
            models = self._editions.snapshots.models
            candidate = self._candidates.get([site]).get(site)
            if candidate is None or candidate.stage != "wanted":
                return False  # The lease ran out, and another worker was quicker.
            rolled_back = parent != self._editions.peek([site])[site].number
            if result is None or not result.wins or rolled_back:
                self._candidates.delete([site])
                self._store.count({"refreshes_declined": 1})
                return False
            candidate.stage = "awaiting_approval" if self._policy.needs_approval(site) else "approved"
            candidate.time, candidate.parent, candidate.detail = now, parent, str(result)
            self._candidates.put({site: candidate})
            models.get([model_id(site)])
            models.put({model_id(site): StoredModel(result.model)})
            return True

        return self._store.edit(change)
