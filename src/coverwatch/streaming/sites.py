"""The site engine: outcomes become new thresholds, a consolidated memory, and alerts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from coverwatch.alerts.coverage_gap import CoverageWatch
from coverwatch.conformal.rolling import RollingCalibrator
from coverwatch.model.consolidation import LabelledStay, consolidate
from coverwatch.model.folder import Model
from coverwatch.schema.messages import Alert
from coverwatch.schema.times import DAY
from coverwatch.state.contract import Store
from coverwatch.streaming.baseline import Baseline
from coverwatch.streaming.outcomes import Outcome
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.site import ClassState, Receipt, Site, Totals
from coverwatch.streaming.snapshots import SiteMemory, Snapshots, Thresholds
from coverwatch.streaming.status import SiteStatus, site_status

CONSOLIDATE_EVERY = 32
LESSONS_PER_CLASS = 4
"""Consolidation encodes its stays again, so each round takes a few of each class and skips the rest."""

RECEIPT_MARGIN = 60 * DAY
"""A receipt outlives its stay by this much, in case the stay's last outcome is slow to come."""


class SiteEngine:
    """The one writer of a site's windows, memory and detectors."""

    def __init__(self, model: Model, policy: Policy, store: Store) -> None:
        self._model = model
        self._policy = policy
        self._baseline = Baseline(model, policy)
        self._sites = store.table("site", Site.load)
        self._receipts = store.table("receipt", Receipt.load)
        self._snapshots = Snapshots(store)

    def step(self, outcomes: Sequence[Outcome], now: int) -> list[Alert]:
        sites = self._sites.get({outcome.site for outcome in outcomes})
        receipts = self._receipts.get({outcome.stay for outcome in outcomes})
        touched: dict[str, set[int]] = {}
        alerts = []
        for outcome in outcomes:
            receipt = receipts.setdefault(outcome.stay, Receipt())
            if outcome.revision <= receipt.revision:
                continue
            if outcome.site not in sites:
                sites[outcome.site] = self._new_site(outcome.site)
            site = sites[outcome.site]
            touched.setdefault(outcome.site, set()).update(receipt.counts, outcome.verdicts)
            self._count(site, outcome, receipt)
            if outcome.complete and outcome.verdicts and not receipt.weighed:
                receipt.weighed = True
                alerts += self._weigh(site, outcome)
                self._learn(site, outcome)
            receipt.due = now + round(self._policy.correction_days * DAY) + RECEIPT_MARGIN

        for name, classes in touched.items():
            sites[name].changed |= classes
            if self._policy.recalibrates:
                self._publish_thresholds(name, sites[name], classes)
        self._sites.put({name: sites[name] for name in touched})
        self._receipts.put({stay: receipt for stay, receipt in receipts.items() if receipt.revision})
        return alerts

    def tick(self, now: int) -> list[Alert]:
        self._receipts.delete(self._receipts.due(now))
        return []

    def status(self, name: str) -> SiteStatus:
        return site_status(self._sites.peek([name]).get(name) or self._new_site(name))

    def _new_site(self, name: str) -> Site:
        policy, task = self._policy, self._model.task
        classes = []
        for class_name, stays in zip(task.classes, self._baseline.stays, strict=True):
            calibrator = RollingCalibrator(policy.alpha, policy.window_stays)
            if policy.recalibrates:
                for i, scores in enumerate(stays[-policy.window_stays :]):
                    calibrator.remember(str(i), scores.tobytes())
            watch = CoverageWatch(
                site=name,
                class_name=class_name,
                alpha=policy.alpha,
                longest=max(map(len, stays), default=48),
                evidence=policy.false_alert_stays * len(task.classes),
                in_admission_order=class_name == task.negative,
            )
            classes.append(ClassState(calibrator, watch))
        return Site(Totals(), classes, [])

    def _count(self, site: Site, outcome: Outcome, receipt: Receipt) -> None:
        """Replace whatever was counted for this stay by what the outcome says now."""
        totals, before = site.totals, receipt.counts
        totals.outcomes += 1
        totals.labelled_stays += bool(outcome.verdicts) - bool(before)
        totals.unlabelled_stays += not outcome.labelled
        for k in sorted(before.keys() | outcome.verdicts.keys()):
            state, verdict = site.classes[k], outcome.verdicts.get(k)
            hours, misses = state.coverage.hours, state.coverage.misses
            if k in before:
                state.count(before[k], sign=-1)
            if verdict:
                state.count(verdict.counts, sign=1)
            if not self._policy.recalibrates:
                continue
            calibrator = state.calibrator
            if not verdict:
                calibrator.forget(outcome.stay)
            elif k not in before or outcome.stay in calibrator.window:  # else it has rolled out already
                calibrator.remember(outcome.stay, verdict.scores)
                share = state.coverage.stays / totals.outcomes
                delay = (totals.outcomes - verdict.thresholds_version) * share
                age = (totals.outcomes - outcome.first_version) * share
                calibrator.note_delay(delay, age, verdict.counts.hours, verdict.counts.misses)
            calibrator.account(state.coverage.hours - hours, state.coverage.misses - misses)
        receipt.revision = outcome.revision
        receipt.counts = {k: verdict.counts for k, verdict in outcome.verdicts.items()}

    def _weigh(self, site: Site, outcome: Outcome) -> list[Alert]:
        alerts = []
        for k, verdict in outcome.verdicts.items():
            alerts += site.classes[k].watch.update(
                verdict.counts.hours,
                verdict.counts.misses,
                began=outcome.began,
                ended=outcome.ended,
                now=outcome.time,
                site_stays=site.totals.labelled_stays,
            )
        return alerts

    def _learn(self, site: Site, outcome: Outcome) -> None:
        if self._policy.frozen or outcome.lesson is None:
            return
        totals, paper = site.totals, self._policy.as_paper
        if any(totals.lessons_by_class.get(k, 0) < LESSONS_PER_CLASS for k in outcome.verdicts):
            site.lessons.append(outcome.lesson)
            for k in outcome.verdicts:
                totals.lessons_by_class[k] = totals.lessons_by_class.get(k, 0) + 1
        totals.since_consolidation += 1
        if totals.since_consolidation < CONSOLIDATE_EVERY and not paper:
            return
        stays = [
            LabelledStay(
                np.frombuffer(lesson.values, np.float32).reshape(-1, len(self._model.variables)),
                lesson.first_hour,
                np.frombuffer(lesson.classes, np.int16),
            )
            for lesson in site.lessons
        ]
        current = self._snapshots.memories.get([outcome.site]).get(outcome.site) or SiteMemory(
            self._model.memory
        )
        memory = consolidate(self._model, current.memory, stays, "paper" if paper else "safe")
        self._snapshots.memories.put({outcome.site: SiteMemory(memory)})
        site.lessons, totals.lessons_by_class, totals.since_consolidation = [], {}, 0

    def _publish_thresholds(self, name: str, site: Site, classes: set[int]) -> None:
        current = self._snapshots.thresholds.get([name]).get(name, self._baseline.thresholds)
        thresholds = Thresholds(site.totals.outcomes, list(current.values), list(current.guarantees))
        for k in classes:
            calibrator = site.classes[k].calibrator
            thresholds.values[k] = calibrator.threshold()
            thresholds.guarantees[k] = self._baseline.guarantee(len(calibrator.window))
        self._snapshots.thresholds.put({name: thresholds})
