"""``set_size``: the sets have become much less informative."""

from __future__ import annotations

from typing import Self

import msgspec
import numpy as np

from coverwatch.alerts.betting import Alarm
from coverwatch.alerts.findings import Finding, over
from coverwatch.schema.arrays import Bools

LOST = 1 / 2
"""The alert is for losing this share of the information that the sets gave on the calibration data."""

_PARTS = 1_000
"""A stay is bet on as this many trials, of which its vagueness is the share missed."""


def vagueness(sets: Bools) -> float:
    """The mean of log(size) / log(classes): 0 for single classes, 1 for sets that say nothing.

    >>> vagueness(np.array([[True, False], [True, True]]))
    0.5
    """
    return float(np.log(np.maximum(sets.sum(axis=1), 1)).mean() / np.log(sets.shape[1]))


class SetSizeWatch(msgspec.Struct):
    classes: int
    alarm: Alarm

    @classmethod
    def above(cls, usual: float, classes: int, evidence: float, settle: int) -> Self:
        """``usual`` is a vagueness below 1. ``settle`` is how many stays a swing of the thresholds lasts."""
        lost = LOST * (1 - usual)
        return cls(classes, Alarm(usual, usual + lost, usual + lost / 2, _PARTS, evidence, settle))

    def update(self, stay_vagueness: float, time: int) -> list[Finding]:
        bet = self.alarm.update(_PARTS, round(stay_vagueness * _PARTS), time)
        if bet is None:
            return []
        size, usual = (self._size(each) for each in (bet.run.misses / bet.run.hours, self.alarm.usual))
        clause = (
            f"the sets {'have become much less informative' if bet.above else 'are informative again'}: "
            f"{size:.2f} of {self.classes:,} classes against {usual:.2f} at calibration, "
            f"{over(bet.run.stays, bet.since)}"
        )
        evidence = {"set_size": size, "usual_set_size": usual}
        return [Finding("set_size", bet.above, clause, bet.since, bet.run.stays, evidence=evidence)]

    def _size(self, vagueness: float) -> float:
        """With two classes the mean size is known. With more, this is the geometric mean."""
        return 1 + vagueness if self.classes == 2 else self.classes**vagueness
