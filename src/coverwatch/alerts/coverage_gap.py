"""The ``coverage_gap`` incident of one site and class: it fires once, and ends when recovery is shown."""

from __future__ import annotations

import heapq

import msgspec

from coverwatch.alerts.betting import MissRateBet
from coverwatch.schema.messages import Alert
from coverwatch.schema.times import HOUR, to_datetime

TOLERANCE = 1.2
"""A gap is a miss rate above this multiple of alpha. Calibration error alone gives smaller ones."""

RECOVERED = 1.5
"""An incident ends once the miss rate is shown to be below this multiple of alpha."""

RECOVERY_EVIDENCE = 1_000
"""The mean number of stays before an incident that has not ended is wrongly resolved, at least."""

MAX_WAITING = 20_000


class CoverageWatch(msgspec.Struct):
    site: str
    class_name: str
    alpha: float
    longest: int
    """The most hours that a stay of this class had in calibration."""
    evidence: float
    """The wealth at which to fire: the mean number of the site's stays between false alerts, at least."""
    in_admission_order: bool
    """Long stays miss more and are labelled last, so label order shows a gap whenever admissions fall."""
    bet: MissRateBet | None = None
    firing: bool = False
    incidents: int = 0
    waiting: list[tuple[int, int, int, int]] = []
    site_stays: int = 0

    def update(
        self, hours: int, misses: int, began: int, ended: int, now: int, site_stays: int
    ) -> list[Alert]:
        """Weigh a labelled stay. ``site_stays`` counts the site's labelled stays of any class."""
        paid_in, self.site_stays = site_stays - self.site_stays, site_stays
        heapq.heappush(self.waiting, (began, hours, misses, paid_in))
        # Whoever was admitted before this has left by now, and is labelled about as promptly.
        horizon = ended - self.longest * HOUR if self.in_admission_order else began
        alerts = []
        while self.waiting and (self.waiting[0][0] <= horizon or len(self.waiting) > MAX_WAITING):
            began, hours, misses, paid_in = heapq.heappop(self.waiting)
            bet = self.bet = self.bet or self._new_bet()
            bet.update(
                hours, misses, began if self.in_admission_order else ended, 1 if self.firing else paid_in
            )
            if bet.wealth >= (RECOVERY_EVIDENCE if self.firing else self.evidence):
                self.firing, self.bet = not self.firing, None
                self.incidents += self.firing
                alerts.append(self._alert(bet, now))
        return alerts

    def _new_bet(self) -> MissRateBet:
        line = min(self.alpha * (RECOVERED if self.firing else TOLERANCE), (1 + self.alpha) / 2)
        return MissRateBet(line, self.longest, above=not self.firing)

    def _alert(self, bet: MissRateBet, now: int) -> Alert:
        rate, interval, since = bet.run.rate, bet.run.interval, to_datetime(bet.since)
        assert rate is not None
        assert interval is not None
        incident = f"{self.site}/coverage_gap/{self.class_name}/{self.incidents}"
        return Alert(
            id=f"{incident}/{'firing' if self.firing else 'resolved'}",
            incident=incident,
            kind="coverage_gap",
            status="firing" if self.firing else "resolved",
            site=self.site,
            class_name=self.class_name,
            time=to_datetime(now),
            message=(
                f"Coverage of {self.class_name} at {self.site} "
                f"{'is too low' if self.firing else 'has recovered'}: "
                f"{rate:.1%} (95% interval {interval[0]:.1%} to {interval[1]:.1%}) against a target of "
                f"{1 - self.alpha:.1%}, over {bet.run.stays:,} stays since {since:%Y-%m-%d}."
            ),
            since=since,
            stays=bet.run.stays,
            hours=bet.run.hours,
            coverage=rate,
            coverage_interval=interval,
            target=1 - self.alpha,
        )
