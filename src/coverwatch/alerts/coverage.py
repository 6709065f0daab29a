"""``coverage_gap`` and ``calibration_drift`` for one class, at a site or in one of its subgroups."""

from __future__ import annotations

import heapq
from typing import NamedTuple

import msgspec

from coverwatch.alerts.betting import Alarm, MissRateBet
from coverwatch.alerts.findings import Finding, over
from coverwatch.schema.messages import AlertKind
from coverwatch.schema.times import HOUR, MINUTE

TOLERANCE = 1.2
"""A gap is a miss rate above this multiple of alpha. Calibration error alone gives smaller ones."""

RECOVERED = 1.5
"""Even a deep gap lasts until the miss rate is shown to be below this multiple of alpha."""

MAX_WAITING = 20_000

_CLAUSES: dict[tuple[AlertKind, bool], str] = {
    ("coverage_gap", True): "coverage of {} is too low:",
    ("coverage_gap", False): "coverage of {} has recovered:",
    ("calibration_drift", True): "the model's own thresholds would now fail for {}: they would cover",
    ("calibration_drift", False): "the model's own thresholds would hold again for {}: they would cover",
}


def miss_alarm(alpha: float, longest: int, evidence: float) -> Alarm:
    line, lenient = (min(alpha * multiple, (1 + alpha) / 2) for multiple in (TOLERANCE, RECOVERED))
    return Alarm(alpha, line, lenient, longest, evidence)


class Evidence(NamedTuple):
    """One stay's hours of one class."""

    hours: int
    misses: int
    frozen_misses: int
    began: int
    ended: int
    allowance: float = 1.0
    """How many times the usual miss rate the stays that can be labelled by now are expected to have."""
    timed: bool = True
    """False if its hours ran ahead of its times, so that it has no place in the order of admissions."""


class CoverageWatch(msgspec.Struct):
    class_name: str
    subgroup: str | None
    gap: Alarm
    """On the sets as they were issued."""
    drift: Alarm | None
    """On the sets that the model's own thresholds would have given, if those are not the same."""
    hold_hours: int | None
    """If set, stays are weighed in admission order, each once a stay that ended this much later is labelled.

    Long stays miss more and are labelled last, so label order shows a gap whenever admissions fall.
    """
    waiting: list[tuple[int, int, int, int, int]] = []
    site_stays: int = 0
    minute: int = 0
    earliest_ends: tuple[int, int] = (0, 0)
    """Among the stays that came in that minute of the clock, and in the last one before it that had any."""
    latest_end: int = 0

    def update(self, stay: Evidence, site_stays: int, now: int) -> list[Finding]:
        """Weigh a labelled stay. ``site_stays`` counts the site's labelled stays of any class."""
        paid_in = max(site_stays - self.site_stays, 0)  # A correction can lower the count.
        self.site_stays += paid_in
        if self.hold_hours is None or not stay.timed:
            return self._weigh(
                stay.ended, stay.hours, stay.misses, stay.frozen_misses, paid_in, stay.allowance
            )
        heapq.heappush(self.waiting, (stay.began, stay.hours, stay.misses, stay.frozen_misses, paid_in))
        self.latest_end = max(self.latest_end, stay.ended)
        return self._release(self._slowest_end(stay.ended, now))

    @property
    def overdue(self) -> bool:
        return bool(self.waiting) and self.waiting[0][0] <= self.latest_end - (self.hold_hours or 0) * HOUR

    def catch_up(self) -> list[Finding]:
        """For when labels have paused, so that no partition can be behind any more."""
        return self._release(self.latest_end)

    def _release(self, end: int) -> list[Finding]:
        horizon, findings = end - (self.hold_hours or 0) * HOUR, []
        while self.waiting and (self.waiting[0][0] <= horizon or len(self.waiting) > MAX_WAITING):
            findings += self._weigh(*heapq.heappop(self.waiting))
        return findings

    def _weigh(
        self, time: int, hours: int, misses: int, frozen_misses: int, paid_in: int, allowance: float = 1.0
    ) -> list[Finding]:
        findings = []
        if bet := self.gap.update(hours, misses, time, paid_in, allowance):
            findings.append(self._finding("coverage_gap", bet))
        if self.drift and (bet := self.drift.update(hours, frozen_misses, time, paid_in, allowance)):
            findings.append(self._finding("calibration_drift", bet))
        return findings

    def _slowest_end(self, ended: int, now: int) -> int:
        """In a backlog, partitions drift apart in event time, so this goes by the one furthest behind."""
        earlier, latest = self.earliest_ends
        same_minute, self.minute = now // MINUTE == self.minute, now // MINUTE
        self.earliest_ends = (earlier, min(latest, ended)) if same_minute else (latest, ended)
        return min(self.earliest_ends)

    def _finding(self, kind: AlertKind, bet: MissRateBet) -> Finding:
        run, target = bet.run, 1 - self.gap.usual
        assert run.interval is not None
        low, high = run.interval
        subject = self.class_name if self.subgroup is None else f"{self.class_name} where {self.subgroup}"
        clause = (
            f"{_CLAUSES[kind, bet.above].format(subject)} {run.rate:.1%} (95% interval {low:.1%} to "
            f"{high:.1%}) against a target of {target:.1%}, {over(run.stays, bet.since)}"
        )
        evidence = {
            "hours": run.hours,
            "coverage": run.rate,
            "coverage_interval": (low, high),
            "target": target,
        }
        return Finding(
            kind, bet.above, clause, bet.since, run.stays, self.class_name, self.subgroup, evidence
        )
