"""Keeps a site's rolling windows, and publishes the thresholds that follow from them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from coverwatch.conformal.pools import Pool
from coverwatch.conformal.rolling import RollingCalibrator
from coverwatch.conformal.split import enough_stays
from coverwatch.schema.times import HOUR
from coverwatch.streaming.editions import Edition, Editions
from coverwatch.streaming.notes import Counts, Outcome
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.site import Site
from coverwatch.streaming.snapshots import Thresholds


def _key(pool: Pool) -> str:
    return f"{pool.guarantee}|{pool.name}"


class Recalibrator:
    """A stay enters every window on its class's ladder, and its misses count for the one in use."""

    def __init__(self, editions: Editions, policy: Policy) -> None:
        self._policy = policy
        self._table = editions.snapshots.thresholds
        self._pooling = editions.original.baseline.pooling
        self._apart = f"{policy.calibrate_by}="

    def restart(self, site: Site, edition: Edition) -> None:
        """Fill the windows from this model's calibration data. The misses so far are still owed."""
        site.totals.model = edition.number
        for key in site.all(RollingCalibrator):
            site.change(RollingCalibrator, key).restart([], borrowed=False)
        for pool, stays in edition.baseline.windows.items():
            self._window(site, pool).restart(stays, borrowed=edition.number == 0)
        self._table.get([site.name])
        self._publish(site, edition.baseline.thresholds, set(self._pooling.members))

    def take(self, site: Site, outcome: Outcome, before: Sequence[Counts]) -> set[Pool]:
        """Replace what this stay has told the windows, and say which pools that touched."""
        touched = set() if outcome.history else self._account(site, outcome, before)
        began = site.totals.began or outcome.began
        scores: defaultdict[Pool, bytes] = defaultdict(bytes)
        for verdict in outcome.verdicts if outcome.model == site.totals.model else ():
            for pool in self._fed(verdict.counts):
                scores[pool] += verdict.scores
        had = {pool for counts in before for pool in self._fed(counts)}
        for pool in had | scores.keys():
            window = self._window(site, pool)
            if pool not in scores:
                window.forget(outcome.stay)
            elif pool not in had or outcome.stay in window.window:  # else it has rolled out already
                window.remember(outcome.stay, scores[pool], (outcome.ended - began) / HOUR)
        return touched | had | scores.keys()

    def publish(self, site: Site, touched: set[Pool]) -> None:
        self._publish(site, self._table.get([site.name])[site.name], touched)

    def _account(self, site: Site, outcome: Outcome, before: Sequence[Counts]) -> set[Pool]:
        sums: defaultdict[Pool, list[int]] = defaultdict(lambda: [0, 0])
        for sign, every in ((-1, before), (1, [verdict.counts for verdict in outcome.verdicts])):
            for counts in every:
                if pool := self._answerable(site, counts):
                    sums[pool][0] += sign * counts.hours
                    sums[pool][1] += sign * counts.misses
        outcomes = site.totals.outcomes
        for verdict in () if before else outcome.verdicts:
            if pool := self._answerable(site, counts := verdict.counts):
                window = self._window(site, pool)
                share = (window.delays + 1) / site.totals.live_outcomes
                since_sets, since_admission = (
                    (outcomes - version) * share
                    for version in (verdict.thresholds_version, outcome.first_version)
                )
                window.note_delay(since_sets, since_admission, counts.hours, counts.misses)
        for pool, (hours, misses) in sums.items():
            self._window(site, pool).account(hours, misses)
        return set(sums)

    def _answerable(self, site: Site, counts: Counts) -> Pool | None:
        """The pool whose level answers for these hours. Each hour has at most one."""
        counted = (
            counts.subgroup.startswith(self._apart) if self._policy.calibrate_by else not counts.subgroup
        )
        return self._in_use(site, counts.k, counts.subgroup) if counted else None

    def _fed(self, counts: Counts) -> Iterator[Pool]:
        if not counts.subgroup:
            yield from self._pooling.ladders[counts.k]
        elif counts.subgroup.startswith(self._apart):
            yield self._within(counts.k, counts.subgroup)

    def _within(self, k: int, subgroup: str) -> Pool:
        narrowest = self._pooling.ladders[k][0]
        return Pool(narrowest.guarantee, f"{narrowest.name} where {subgroup}")

    def _in_use(self, site: Site, k: int, subgroup: str) -> Pool | None:
        def stays_in(pool: Pool) -> int:
            window = site.see(RollingCalibrator, _key(pool))
            return len(window.window) if window else 0

        if subgroup:
            stays = stays_in(pool := self._within(k, subgroup))
            if stays >= self._policy.min_class_stays and enough_stays(stays, self._policy.alpha):
                return pool
        return self._pooling.choose(k, stays_in)

    def _window(self, site: Site, pool: Pool) -> RollingCalibrator:
        policy = self._policy
        return site.change(
            RollingCalibrator, _key(pool), lambda: RollingCalibrator(policy.alpha, policy.window_stays)
        )

    def _publish(self, site: Site, current: Thresholds, touched: set[Pool]) -> None:
        @cache
        def reading(pool: Pool | None) -> tuple[float, bool]:
            window = pool and site.see(RollingCalibrator, _key(pool))
            return (window.threshold(), window.mostly_borrowed) if window else (math.inf, False)

        subgroups = ["", *(name for name in site.totals.subgroups if name.startswith(self._apart))]
        values = {name: list(current.values.get(name, current.values[""])) for name in subgroups}
        guarantees, shared = list(current.guarantees), list(current.shared)
        for k in {k for pool in touched for k in self._pooling.members.get(pool, ())}:
            for subgroup in subgroups:
                pool = self._in_use(site, k, subgroup)
                if pool is not None and pool not in touched:
                    continue
                values[subgroup][k], borrowed = reading(pool)
                if not subgroup:
                    guarantees[k], shared[k] = pool.guarantee if pool else "too_few_labels", borrowed
        totals = site.totals
        self._table.put({site.name: Thresholds(totals.outcomes, totals.model, values, guarantees, shared)})
