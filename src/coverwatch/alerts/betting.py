"""Change detection by betting, one bet a stay."""

from __future__ import annotations

import copy
import math

import msgspec

from coverwatch.conformal.coverage import Coverage

STAKES = (0.08, 0.16, 0.25, 0.4, 0.7)
"""The shares of its wealth that each bettor can lose on one stay. Bold ones find large shifts fast."""

RECOVERY_EVIDENCE = 30

_RICHEST = 1e30


class MissRateBet(msgspec.Struct):
    """A Shiryaev-Roberts mixture of bets that the miss rate is above ``line``, or below it.

    While the rate is on the other side, each bet is fair at best, so ``wealth`` grows on average no
    faster than it is paid in. Reaching ``w`` then takes a mean of at least ``w`` units paid in.

    >>> bet = MissRateBet(line=0.12, cap=10)
    >>> for stay in range(5):
    ...     bet.update(hours=10, misses=10, time=stay)
    >>> bet.wealth > 1_000, bet.run.stays
    (True, 5)
    """

    line: float
    cap: int
    """Stays are weighted by their hours, up to this many."""
    above: bool = True
    purses: list[float] = msgspec.field(default_factory=lambda: [0.0] * len(STAKES))
    run: Coverage = msgspec.field(default_factory=Coverage)
    """The stays since the likeliest start of the change, which is ``since``."""
    since: int = 0
    lead: float = 0.0
    """Page's CUSUM of the middle bettor. A run ends when this falls to zero."""

    @property
    def wealth(self) -> float:
        return sum(self.purses) / len(self.purses)

    def update(self, hours: int, misses: int, time: int, paid_in: float = 1.0) -> None:
        excess = (misses - self.line * hours) / max(hours, self.cap)
        payoff = excess / self.line if self.above else -excess / (1 - self.line)  # never below -1
        self.purses = [
            min((purse + paid_in) * (1 + stake * payoff), _RICHEST)
            for purse, stake in zip(self.purses, STAKES, strict=True)
        ]
        if self.lead == 0:
            self.run, self.since = Coverage(), time
        self.run.add(hours, misses)
        self.lead = max(self.lead + math.log1p(STAKES[len(STAKES) // 2] * payoff), 0.0)


class Alarm(msgspec.Struct):
    """Quiet until the miss rate is shown to be above ``line``, then firing until it is shown to be back.

    "Back" is below the midpoint of ``usual`` and the rate during the incident, raised to ``line`` and then
    capped at ``lenient``. A lasting shift, however small, stays above that, and so is one incident.
    """

    usual: float
    line: float
    lenient: float
    cap: int
    evidence: float
    """The wealth at which to fire."""
    settle: int = 0
    """A change must last this many stays to fire, and its end three times as many."""
    firing: bool = False
    bet: MissRateBet | None = None
    incident: Coverage = msgspec.field(default_factory=Coverage)

    def update(
        self, hours: int, misses: int, time: int, paid_in: float = 1.0, allowance: float = 1.0
    ) -> MissRateBet | None:
        """Weigh a stay. If that changes ``firing``, the result is the bet that showed it.

        ``allowance`` multiplies the line, for a stay from a group that is known to miss more.
        """
        bet = self.bet = self.bet or MissRateBet(self.line, self.cap, above=not self.firing)
        if not self.firing:
            bet.line = min(self.line * allowance, (1 + self.line) / 2)
        else:
            so_far = self.incident.misses / self.incident.hours
            bet.line = min(max((self.usual + so_far) / 2, self.line), self.lenient)
            self.incident.add(hours, misses)
            # The sum paid in hardly grows with the incident's length, nor then the chance of a wrong end.
            paid_in = 1 / (self.incident.stays + 10)
        bet.update(hours, misses, time, paid_in)
        evidence, stays = (
            (RECOVERY_EVIDENCE, 3 * self.settle) if self.firing else (self.evidence, self.settle)
        )
        # What is paid in can reach the evidence by itself, as for a class first seen after many stays.
        if bet.wealth < evidence or bet.run.stays < stays or bet.lead == 0:
            return None
        self.firing, self.bet, self.incident = not self.firing, None, copy.copy(bet.run)
        return bet
