"""The site engine: notes become new thresholds, a consolidated memory, and alerts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from coverwatch.alerts.budget import MAX_SUBGROUPS
from coverwatch.alerts.findings import Finding
from coverwatch.conformal.pools import Pool
from coverwatch.model.outputs import AnyModel
from coverwatch.schema.messages import Alert
from coverwatch.schema.times import DAY, HOUR, MAX_CLOCK_SKEW
from coverwatch.state.contract import Store
from coverwatch.streaming.editions import Editions
from coverwatch.streaming.incidents import KEEP_HISTORY, Incidents
from coverwatch.streaming.learning import Learner
from coverwatch.streaming.notes import Counts, Note, Outcome, Sighting
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.recalibration import Recalibrator
from coverwatch.streaming.site import Day, Receipt, Site, Tally, cell
from coverwatch.streaming.stay import Stay
from coverwatch.streaming.watching import Watcher

RECEIPT_MARGIN = 60 * DAY
"""A receipt outlives its stay by this much, in case the stay's last outcome is slow to come."""


def _day_of(time: int, now: int) -> int:
    """A mistyped ``hour`` can end a stay months ahead, and recent figures count back from the latest day."""
    return min(time, now + MAX_CLOCK_SKEW + HOUR) // DAY


class SiteEngine:
    """The one writer of a site's windows, memory and detectors."""

    def __init__(self, model: AnyModel, policy: Policy, store: Store) -> None:
        self._policy = policy
        self._sites = store.table("site", Site.load)
        self._receipts = store.table("receipt", Receipt.load)
        self._days = store.table("day", Day.load)
        self._stays = store.table("stay", Stay.load)
        self._editions = editions = Editions(model, policy, store)
        self._recalibrator = Recalibrator(editions, policy)
        self._learner = Learner(editions, policy, store)
        self._watcher = Watcher(editions.original, policy)
        self._incidents = Incidents(store)
        self._open_days: dict[str, Day] = {}

    def step(self, notes: Sequence[Note], now: int) -> list[Alert]:
        sites = self._sites.get({note.site for note in notes})
        receipts = self._receipts.get({note.stay for note in notes if note.stay})
        self._open_days = {}
        touched: defaultdict[str, set[Pool]] = defaultdict(set)
        alerts = []
        for note in notes:
            site = sites.get(note.site) or sites.setdefault(note.site, self._new_site(note.site))
            if isinstance(note, Outcome | Sighting):
                receipt = receipts.get(note.stay) or receipts.setdefault(note.stay, Receipt())
                receipt.due = now + round(self._policy.correction_days * DAY) + RECEIPT_MARGIN
            if isinstance(note, Outcome):
                findings = self._judged(site, note, receipt, touched[site.name], now)
            elif isinstance(note, Sighting):
                findings = self._sighted(site, note, receipt, now)
            else:
                findings = site.totals.feed.hear(note.time, partial(self._open_stays, site))
            alerts += [self._incidents.record(site, finding, note.time, now) for finding in findings]

        for name, pools in touched.items():
            if pools:
                self._recalibrator.publish(sites[name], pools)
        self._sites.put(sites)
        self._receipts.put(receipts)
        self._days.put(self._open_days)
        return alerts

    def tick(self, now: int) -> list[Alert]:
        """Forget what has expired, promote what has been approved, and notice what has not come."""
        for table in (self._receipts, self._days, self._learner.lessons, self._incidents.table):
            table.delete(table.due(now))
        for name, candidate in self._learner.candidates.due(now).items():
            site = self._sites.get([name])[name]
            if edition := self._learner.promote(site, candidate, now):
                self._recalibrator.restart(site, edition)
                self._sites.put({name: site})
        sites, alerts = self._sites.due(now), []
        for name in sorted(sites):
            site = sites[name]
            findings = site.totals.feed.tick(now, partial(self._open_stays, site)) + site.totals.labels.tick(
                now
            )
            findings += self._watcher.catch_up(site, now)
            alerts += [self._incidents.record(site, finding, now, now) for finding in findings]
        self._sites.put(sites)
        return alerts

    def _open_stays(self, site: Site) -> int:
        return self._stays.count_listed(f"open:{site.name}")

    def _new_site(self, name: str) -> Site:
        site = Site(name, self._watcher.new_totals())
        if self._policy.recalibrates:
            self._recalibrator.restart(site, self._editions.original)
        return site

    def _sighted(self, site: Site, sighting: Sighting, receipt: Receipt, now: int) -> list[Finding]:
        if receipt.sighted:
            return []
        receipt.sighted = True
        if not sighting.history:
            if not receipt.revision:
                site.totals.labels.see_stay(now)
            day = self._day(site, _day_of(sighting.time, now), now)
            day.stays += 1
            day.hours += sighting.hours
            day.set_sizes += sighting.set_sizes
        return self._watcher.sight(site, sighting)

    def _judged(
        self, site: Site, outcome: Outcome, receipt: Receipt, touched: set[Pool], now: int
    ) -> list[Finding]:
        """Replace whatever was counted for this stay by what the outcome says now."""
        if outcome.revision <= receipt.revision:
            return []
        if receipt.revision and outcome.history != receipt.history:  # It has expired, and come the other way.
            return []
        totals, before = site.totals, receipt.counts
        totals.began = min(totals.began or outcome.began, outcome.began)
        outcome.verdicts = [each for each in outcome.verdicts if self._has_room(site, each.counts.subgroup)]
        counts, day = [verdict.counts for verdict in outcome.verdicts], _day_of(outcome.ended, now)
        first_time = outcome.complete and bool(counts) and not receipt.weighed
        findings = []
        totals.outcomes += 1
        if not outcome.history:
            totals.live_outcomes += 1
            totals.labelled_stays += bool(counts) - bool(before)
            totals.unlabelled_stays += (not outcome.labelled) - receipt.unlabelled
            self._tally(site, before, receipt.day, -1, now)
            self._tally(site, counts, day, 1, now)
            if outcome.labelled:
                findings += totals.labels.see_label(now)
            if outcome.complete and (fresh := {each.k for each in counts}.difference(receipt.bet_on)):
                findings += self._watcher.weigh(site, outcome, fresh, now)
                receipt.bet_on += sorted(fresh)
        if self._policy.recalibrates:
            touched |= self._recalibrator.take(site, outcome, before)
        if outcome.lesson:
            self._learner.learn(site, outcome, first_time, now)
        receipt.revision, receipt.counts, receipt.day = outcome.revision, counts, day
        receipt.history, receipt.unlabelled = outcome.history, not outcome.labelled
        receipt.weighed |= first_time
        return findings

    @staticmethod
    def _has_room(site: Site, subgroup: str) -> bool:
        known = site.totals.subgroups
        if subgroup and subgroup not in known and len(known) < MAX_SUBGROUPS:
            known.append(subgroup)
        return not subgroup or subgroup in known

    def _tally(self, site: Site, every: Iterable[Counts], day: int, sign: int, now: int) -> None:
        for counts in every:
            site.change(Tally, cell(counts.k, counts.subgroup)).count(counts, sign)
            if not counts.subgroup:
                classes = self._day(site, day, now).classes
                (classes.get(counts.k) or classes.setdefault(counts.k, Tally())).count(counts, sign)

    def _day(self, site: Site, day: int, now: int) -> Day:
        id_ = f"{site.name}/{day}"
        if id_ not in self._open_days:
            self._open_days[id_] = self._days.get([id_]).get(id_) or Day(site.name, day, now + KEEP_HISTORY)
        return self._open_days[id_]
