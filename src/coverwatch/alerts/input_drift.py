"""``input_drift``: a variable's values, or how often it is measured, have moved. It needs no labels.

A stay gives one number for each signal. The number becomes its rank among the site's first stays, so that
units and outliers do not matter, and a block of stays gives one standard score, which goes to river's
Page-Hinkley detector.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from coverwatch.alerts.findings import Finding, over
from coverwatch.schema.arrays import Floats

if TYPE_CHECKING:
    from river.drift import PageHinkley

REFERENCE_STAYS = 256
BLOCK_STAYS = 16

TOLERANCE = 1.0
"""In standard errors of a block, so a quarter of the spread between stays. Less is never an alert."""

MEMORY_BLOCKS = 64
"""A detector compares with at least this many blocks, and at most twice as many."""

RETURN_BLOCKS = 16
"""A signal is back once its mean over this many blocks is within half the tolerance of where it was."""


class Signal(NamedTuple):
    variable: str
    rose: str
    fell: str


class Reference(msgspec.Struct):
    """The site's first stays, a float32 row each."""

    rows: bytes = b""


class Trend(msgspec.Struct, dict=True):
    """One signal's recent blocks. The detector is a cache: these scores rebuild it."""

    scores: list[float] = []
    before: float | None = None
    """While the signal has moved: its mean until then."""
    direction: str = ""

    def update(self, score: float, threshold: float) -> None:
        if self.before is not None:
            self.scores = [*self.scores, score][-RETURN_BLOCKS:]
            if len(self.scores) == RETURN_BLOCKS and abs(np.mean(self.scores) - self.before) < TOLERANCE / 2:
                self.before = None
            return
        detector = self._detector(threshold)
        self.scores.append(score)
        detector.update(score)
        if detector.drift_detected or len(self.scores) == 2 * MEMORY_BLOCKS:
            del self.__dict__["detector"]
            if detector.drift_detected:
                self.before = float(np.mean(self.scores[: self.change_point]))
            else:
                self.scores = self.scores[MEMORY_BLOCKS:]

    @property
    def change_point(self) -> int:
        """How many scores lie before the likeliest change in their mean."""
        scores = np.array(self.scores)
        before = np.arange(1, len(scores))
        sums = np.cumsum(scores - scores.mean())[:-1]
        return int(np.argmax(sums**2 / (before * (len(scores) - before)))) + 1

    def _detector(self, threshold: float) -> PageHinkley:
        detector: PageHinkley | None = self.__dict__.get("detector")
        if detector is None:
            from river.drift import PageHinkley  # It takes a second or two, which few commands need.

            detector = self.__dict__["detector"] = PageHinkley(2, TOLERANCE, threshold, alpha=1)
            for score in self.scores:
                detector.update(score)
        return detector


class Block(msgspec.Struct):
    began: int = 0
    rows: bytes = b""


class InputWatch(msgspec.Struct):
    evidence: float
    """The mean number of stays between false alerts to aim for."""
    trends: list[Trend] = []
    times: list[int] = []
    """When each recent block began."""
    firing: bool = False

    def update(self, block: Block, reference: Reference, signals: Sequence[Signal]) -> list[Finding]:
        """Weigh a full block."""
        # The reference is at zero by construction, and gives the detectors something to start from.
        known = REFERENCE_STAYS // BLOCK_STAYS
        self.trends = self.trends or [Trend([0.0] * known) for _ in signals]
        self.times = [*self.times, block.began][-2 * MEMORY_BLOCKS :]
        # A CUSUM of standard scores runs for about exp(2 * tolerance * threshold) steps between false alarms.
        threshold = math.log(1 + self.evidence * 2 * len(signals) / BLOCK_STAYS) / (2 * TOLERANCE)
        rows, usual = (np.frombuffer(each.rows, np.float32) for each in (block, reference))
        scores = _standard_scores(rows.reshape(-1, len(signals)), usual.reshape(-1, len(signals)))

        blocks = RETURN_BLOCKS
        moved: defaultdict[str, list[str]] = defaultdict(list)
        for signal, trend, score in zip(signals, self.trends, scores.tolist(), strict=True):
            steady = trend.before is None
            trend.update(score, threshold)
            if steady and trend.before is not None:
                trend.scores = trend.scores[trend.change_point :]
                trend.direction = signal.rose if np.mean(trend.scores) > trend.before else signal.fell
                blocks = len(trend.scores)
            if trend.before is not None:
                moved[signal.variable].append(trend.direction)
        if bool(moved) == self.firing:
            return []
        self.firing = bool(moved)
        return [_finding(dict(moved), self.times[-blocks:])]


def _standard_scores(rows: Floats, usual: Floats) -> Floats:
    """For each column, the sum of the rows' centred ranks among the usual ones, in standard errors."""
    leads = (rows[:, None] > usual).view(np.int8) - (rows[:, None] < usual).view(np.int8)  # 0 for NaN.
    lead = leads.sum(axis=0, dtype=np.int8).sum(axis=0)
    sizes, known = np.isfinite(rows).sum(axis=0), np.isfinite(usual).sum(axis=0)
    # Ranks spread evenly over -1 to 1 have a variance of a third. Ties only lower it.
    scores: Floats = lead / np.maximum(known, BLOCK_STAYS) / np.sqrt(np.maximum(sizes, 1) / 3)
    return scores


def _finding(moved: dict[str, list[str]], times: list[int]) -> Finding:
    since, stays = times[0], len(times) * BLOCK_STAYS
    named = [f"{variable} is {' and '.join(changes)}" for variable, changes in moved.items()]
    if len(named) > 8:
        named[8:] = [f"and {len(named) - 8} more"]
    what = f"the inputs have moved ({'; '.join(named)})" if moved else "the inputs are back where they were"
    clause = f"{what}, {over(stays, since)}"
    return Finding("input_drift", bool(moved), clause, since, stays, evidence={"variables": moved})
