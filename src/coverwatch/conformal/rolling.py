"""One class's threshold under shift: a rolling window of stays, read at a level that adapts."""

from __future__ import annotations

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from coverwatch.conformal.split import conformal_quantile

MAX_STEP = 0.02
"""The most that the level moves for a stay of average length that is missed throughout."""

LOOP_GAIN = 0.5
"""The step times the number of stays awaiting labels. Much more, and the delay makes the level swing."""

MAX_STRETCH = 4

_BORROWED = "~"


class RollingCalibrator(msgspec.Struct):
    """Adaptive conformal inference (Gibbs and Candès, 2021) for whole stays and late labels.

    ``credit`` is the number of misses that were allowed and not made by the sets as they were issued.
    The level is ``alpha`` plus a multiple of it, so it can only stay bounded if the long-run miss rate
    is ``alpha``, whatever the data do. Keeping the sum, rather than stepping the level, makes a
    correction exact and lets the step change without leaving a bias behind.

    >>> calibrator = RollingCalibrator(alpha=0.1, capacity=50)
    >>> for stay in range(19):
    ...     calibrator.remember(str(stay), np.float32([stay]).tobytes())
    >>> calibrator.threshold()
    17.0
    >>> calibrator.account(hours=1, misses=1)
    >>> calibrator.threshold()
    18.0
    """

    alpha: float
    capacity: int
    window: dict[str, bytes] = {}
    """The float32 scores of this class's hours, by stay, oldest first."""
    hours: int = 0
    borrowed: int = 0
    """Both in the window."""
    credit: float = 0.0
    awaiting: float = 0.0
    """A running mean of how many stays of this class are labelled between a set and its verdict."""
    under_way: float = 0.0
    """The same, between a stay's admission and its verdict."""
    unreported: float = 0.0
    """The credit that the stays under way are expected to bring."""
    delays: int = 0

    @property
    def mostly_borrowed(self) -> bool:
        return 2 * self.borrowed > len(self.window)

    def restart(self, stays: Sequence[bytes], borrowed: bool) -> None:
        """Replace the window. ``borrowed`` stays are from elsewhere than the stream."""
        self.window, self.hours, self.borrowed = {}, 0, len(stays) * borrowed
        for position, scores in enumerate(stays):
            self.remember(f"{_BORROWED * borrowed}{position}", scores)

    def remember(self, stay: str, scores: bytes, stream_hours: float = math.inf) -> None:
        """Add a stay to the window, or replace its scores where it stands.

        A young stream has only finished its short stays. So a borrowed stay that is longer than
        ``stream_hours`` keeps its place, as nothing like it can have come yet.
        """
        self.hours += (len(scores) - len(self.window.get(stay, b""))) // 4
        self.window[stay] = scores
        # A window shorter than the labels' delay would be noisier and hardly any fresher.
        while len(self.window) > min(max(self.capacity, self.awaiting), MAX_STRETCH * self.capacity):
            oldest_first = self.window.items()
            self.forget(
                next(s for s, own in oldest_first if len(own) <= 4 * stream_hours or s[0] != _BORROWED)
            )

    def forget(self, stay: str) -> None:
        self.borrowed -= stay.startswith(_BORROWED) and stay in self.window
        self.hours -= len(self.window.pop(stay, b"")) // 4

    def note_delay(self, since_sets: float, since_admission: float, hours: int, misses: int) -> None:
        """Learn from a verdict that came this many stays of the class after its sets, and its admission.

        The stays still under way are mostly the long ones, which miss at another rate. By Little's law,
        the credit that they will bring is the covariance of a stay's credit with its time under way.
        """
        self.delays += 1
        self.awaiting += (since_sets - self.awaiting) / min(self.delays, 50)
        self.under_way += (since_admission - self.under_way) / min(self.delays, 50)
        held = (self.alpha * hours - misses) * (since_admission - self.under_way)
        self.unreported += (held - self.unreported) / min(self.delays + 50, 3_000)

    def account(self, hours: int, misses: int) -> None:
        """Count issued sets. Negative counts take them back."""
        # Credit beyond what the level can use would only slow the answer to the next shift.
        rate = self._rate()
        most = min(2 * self.alpha, (1 - self.alpha) / 2) / rate
        self.credit = min(self.credit + self.alpha * hours - misses, most)

    def _rate(self) -> float:
        step = min(MAX_STEP, LOOP_GAIN / max(self.awaiting, 1))
        return step * len(self.window) / self.hours if self.window else step

    def level(self) -> float:
        """The share of the window's hours that the threshold leaves out."""
        return self.alpha + self._rate() * (self.credit + self.unreported)

    def threshold(self) -> float:
        scores = np.frombuffer(b"".join(self.window.values()), np.float32)
        return conformal_quantile(scores, self.level(), stays=len(self.window))
