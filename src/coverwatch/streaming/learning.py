"""What a site learns from its labelled stays, and the versions that this leaves behind."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from coverwatch.model.consolidation import consolidate
from coverwatch.model.explain import memory_drift
from coverwatch.model.folder import Model
from coverwatch.model.memory import Memory
from coverwatch.model.stays import LabelledStay
from coverwatch.schema.times import DAY
from coverwatch.state.contract import Listing, Store
from coverwatch.state.packed import Packed
from coverwatch.streaming.candidates import Candidate, model_id
from coverwatch.streaming.editions import Edition, Editions
from coverwatch.streaming.notes import Lesson, Outcome
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.site import Learning, Site
from coverwatch.streaming.snapshots import About, Cause, Version

CONSOLIDATE_EVERY = 64
LESSONS_PER_CLASS = 4
"""Consolidation encodes its stays again, so each round takes a few of each class and skips the rest."""

FIRST_REFRESH = 2_000
REFRESH_EVERY = 2_000
KEPT_LESSONS = 10_000
"""All three count a site's labelled stays. Once there are that many to keep, refreshes come half as often."""

KEPT_MEMORIES = 50
KEPT_MODELS = 5


class KeptLesson(Packed):
    """Under its stay's pseudonym."""

    site: str
    number: int
    due: int
    lesson: Lesson

    @property
    def listing(self) -> Listing:
        return self.site, self.number

    @property
    def stay(self) -> LabelledStay:
        classes = np.frombuffer(self.lesson.classes, np.int16)
        values = np.frombuffer(self.lesson.values, np.float32).reshape(len(classes), -1)
        return LabelledStay(values, self.lesson.first_hour, classes)


class Learner:
    def __init__(self, editions: Editions, policy: Policy, store: Store) -> None:
        self._editions, self._snapshots, self._policy = editions, editions.snapshots, policy
        self.lessons = store.table("lesson", KeptLesson.load)
        self.candidates = store.table("candidate", Candidate.load)

    def learn(self, site: Site, outcome: Outcome, first_time: bool, now: int) -> None:
        """Keep the stay's lesson. One that is corrected replaces the old, whose effects so far stand."""
        assert outcome.lesson is not None
        id_ = outcome.stay.partition("@")[0]
        kept = self.lessons.get([id_]).get(id_)
        if not first_time:
            if kept:
                kept.lesson = outcome.lesson
                self.lessons.put({id_: kept})
            return
        state = site.change(Learning)
        state.lessons += 1
        state.next_refresh = state.next_refresh or FIRST_REFRESH
        classes = {verdict.counts.k for verdict in outcome.verdicts}
        if wanted := any(state.pending_by_class.get(k, 0) < LESSONS_PER_CLASS for k in classes):
            state.pending.append(id_)
            state.pending_by_class |= {k: state.pending_by_class.get(k, 0) + 1 for k in classes}
        if wanted or self._policy.refreshes:
            due = now + round(self._policy.lesson_days * DAY)
            self.lessons.put({id_: KeptLesson(site.name, state.lessons, due, outcome.lesson)})
        if state.lessons % CONSOLIDATE_EVERY == 0 or self._policy.as_paper:
            self._consolidate(site, state, now)
        if self._policy.refreshes and state.lessons >= state.next_refresh:
            self._ask_for_refresh(site.name, state, now)

    def _ask_for_refresh(self, name: str, state: Learning, now: int) -> None:
        state.next_refresh = state.lessons + REFRESH_EVERY
        state.next_refresh += REFRESH_EVERY * (state.next_refresh >= KEPT_LESSONS)
        oldest = self.lessons.listed_between(name, 0, state.lessons - KEPT_LESSONS)
        self.lessons.delete(self.lessons.get([id_ for id_, _ in oldest]))
        if not self.candidates.get([name]):  # One that awaits approval is not swapped under its reader.
            self.candidates.put({name: Candidate("wanted", now)})

    def promote(self, site: Site, candidate: Candidate, now: int) -> Edition | None:
        """Make an approved candidate the site's model, unless the model that it beat has been rolled back."""
        models, name = self._snapshots.models, site.name
        stored = models.get([model_id(name)])[model_id(name)]
        self.discard(name)
        if candidate.parent != self._editions.get(name).number:
            return None
        about = self.release(site, stored.model, None, stored.model.memory, "refresh", now, candidate.detail)
        models.get([id_ := f"{name}/{about.number}"])
        models.put({id_: stored})
        return self._editions.get(name)

    def discard(self, site: str) -> None:
        """Remove the site's candidate, which the caller has got."""
        self.candidates.delete([site])
        self._snapshots.models.delete(self._snapshots.models.get([model_id(site)]))

    def _consolidate(self, site: Site, state: Learning, now: int) -> None:
        kept = self.lessons.get(state.pending)
        stays = [kept[id_].stay for id_ in state.pending if id_ in kept]
        if not self._policy.refreshes:
            self.lessons.delete(kept)
        state.pending, state.pending_by_class = [], {}
        model, number, _, memory = self._editions.get(site.name)
        assert isinstance(model, Model)
        moved = consolidate(
            model, memory or model.memory, stays, "paper" if self._policy.as_paper else "safe"
        )
        self.release(site, model, number, moved, "consolidation", now)

    def release(
        self,
        site: Site,
        model: Model,
        number: int | None,
        memory: Memory,
        cause: Cause,
        now: int,
        detail: str = "",
    ) -> About:
        """Make this the site's memory, as its next version. A new model has no ``number`` yet."""
        state, name = site.change(Learning), site.name
        state.latest += 1
        number = state.latest if number is None else number
        drift = memory_drift(model.memory, memory)
        about = About(name, state.latest, number, model.version, now, cause, drift, detail)
        version = Version(about, replace(memory, version=state.latest))
        for table, id_ in (
            (self._snapshots.current, name),
            (self._snapshots.versions, f"{name}/{state.latest}"),
        ):
            table.get([id_])
            table.put({id_: version})
        state.kept.append((state.latest, number))
        self._prune(name, state)
        return about

    def _prune(self, name: str, state: Learning) -> None:
        """Keep the newest memories, and each of the newest models with the memory that it came with."""
        models = list(dict.fromkeys(model for _, model in reversed(state.kept) if model))
        alive, newest = {0, *models[:KEPT_MODELS]}, state.kept[-KEPT_MEMORIES:][0][0]
        kept = [(n, model) for n, model in state.kept if model in alive and (n >= newest or n == model)]
        dropped = {n for n, _ in state.kept} - {n for n, _ in kept}
        for table, numbers in (
            (self._snapshots.versions, dropped),
            (self._snapshots.models, models[KEPT_MODELS:]),
        ):
            table.delete(table.get([f"{name}/{number}" for number in numbers]))
        state.kept = kept
