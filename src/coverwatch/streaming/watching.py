"""Hands a site's notes to its detectors."""

from __future__ import annotations

from coverwatch.alerts.budget import Budget
from coverwatch.alerts.coverage import CoverageWatch, Evidence, miss_alarm
from coverwatch.alerts.findings import Finding
from coverwatch.alerts.input_drift import BLOCK_STAYS, REFERENCE_STAYS, Block, InputWatch, Reference
from coverwatch.alerts.set_size import SetSizeWatch
from coverwatch.alerts.silence import FeedWatch, LabelWatch
from coverwatch.conformal.rolling import MAX_STEP
from coverwatch.schema.times import DAY, HOUR, MAX_CLOCK_SKEW
from coverwatch.streaming.editions import Edition
from coverwatch.streaming.notes import Counts, Outcome, Sighting
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.sightings import Sighter
from coverwatch.streaming.site import Site, Totals, cell

MAX_SETTLE = 2_000

PAUSE = 20
"""Seconds without a label after which no more of a batch or backlog is expected."""


class Watcher:
    def __init__(self, original: Edition, policy: Policy) -> None:
        self._task, self._baseline, self._policy = original.model.task, original.baseline, policy
        self._signals = Sighter(original.model, b"").signals
        self._budget = Budget(
            policy.false_alert_stays, len(self._task.classes), policy.recalibrates, bool(policy.subgroups)
        )
        self._watched = tuple(f"{trait}=" for trait in policy.subgroups)

    def new_totals(self) -> Totals:
        policy, usual, classes = self._policy, self._baseline.vagueness, len(self._task.classes)
        # Adaptive thresholds wander, and sizes with them, as slowly as the rarest class is labelled.
        settle = round(min(2 / MAX_STEP / self._baseline.rarest, MAX_SETTLE)) if policy.recalibrates else 0
        return Totals(
            FeedWatch(round(policy.feed_silent_hours * HOUR)),
            LabelWatch(round(policy.labels_stalled_days * DAY)),
            SetSizeWatch.above(usual, classes, self._budget.label_free, settle) if usual < 1 else None,
        )

    def weigh(self, site: Site, outcome: Outcome, classes: set[int], now: int) -> list[Finding]:
        totals, findings = site.totals, []
        totals.catch_up_at = now + PAUSE
        site_hours = (outcome.ended - (totals.began or outcome.began)) // HOUR
        timed = outcome.ended <= outcome.time + MAX_CLOCK_SKEW
        for verdict in outcome.verdicts:
            counts = verdict.counts
            if counts.k in classes and (not counts.subgroup or counts.subgroup.startswith(self._watched)):
                misses = counts.misses, counts.frozen_misses
                allowance = self._baseline.allowance(counts.k, site_hours)
                stay = Evidence(counts.hours, *misses, outcome.began, outcome.ended, allowance, timed)
                findings += self._watch(site, counts).update(stay, totals.labelled_stays, now)
        return findings

    def catch_up(self, site: Site, now: int) -> list[Finding]:
        if site.totals.catch_up_at is None or site.totals.catch_up_at > now:
            return []
        site.totals.catch_up_at = None
        overdue = sorted(key for key, watch in site.all(CoverageWatch).items() if watch.overdue)
        return [finding for key in overdue for finding in site.change(CoverageWatch, key).catch_up()]

    def sight(self, site: Site, sighting: Sighting) -> list[Finding]:
        findings = self._compare_inputs(site, sighting)
        if site.totals.set_size and not sighting.history:
            findings += site.totals.set_size.update(sighting.vagueness, sighting.time)
        return findings

    def _compare_inputs(self, site: Site, sighting: Sighting) -> list[Finding]:
        row, reference = sighting.signals, site.see(Reference) or Reference()
        full = REFERENCE_STAYS * len(row)
        # Until live stays are compared with it, a backfill keeps the reference at its latest stays.
        if len(reference.rows) < full or (sighting.history and not site.see(Block)):
            site.change(Reference).rows = (reference.rows + row)[-full:]
            return []
        if sighting.history:
            return []
        block = site.change(Block)
        block.began, block.rows = block.began or sighting.time, block.rows + row
        if len(block.rows) < BLOCK_STAYS * len(row):
            return []
        watch = site.change(InputWatch, make=lambda: InputWatch(self._budget.label_free))
        findings = watch.update(block, reference, self._signals)
        block.began, block.rows = 0, b""
        return findings

    def _watch(self, site: Site, counts: Counts) -> CoverageWatch:
        def make() -> CoverageWatch:
            name, longest = self._task.classes[counts.k], self._baseline.longest[counts.k]
            alpha, budget, in_subgroup = self._policy.alpha, self._budget, bool(counts.subgroup)
            return CoverageWatch(
                name,
                counts.subgroup or None,
                miss_alarm(alpha, longest, budget.gap(in_subgroup)),
                miss_alarm(alpha, longest, budget.drift(in_subgroup)) if budget.adapts else None,
                # The hours around an onset are as many in a long stay as in a short one.
                hold_hours=None if self._task.needs_onset(name) else longest,
            )

        return site.change(CoverageWatch, cell(counts.k, counts.subgroup), make)
