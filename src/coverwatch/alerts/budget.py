"""One false-alert budget, shared out among the tests of a site."""

from __future__ import annotations

from dataclasses import dataclass

MAX_SUBGROUPS = 64
"""For each site. They turn up one by one, so each gets this fraction of the subgroups' share."""


@dataclass(frozen=True)
class Budget:
    """Each figure is the mean number of the site's stays between false alerts that one test is allowed.

    Coverage has three quarters of the budget, and the two tests that need no labels an eighth each. Those
    two carry no proof, so they aim at a quarter of their share.

    >>> budget = Budget(stays=1_000, classes=2, adapts=True, subgroups=False)
    >>> 2 / budget.gap() + 2 / budget.drift() + 2 * 4 / budget.label_free
    0.001
    """

    stays: int
    classes: int
    adapts: bool
    """Without adaptation, ``calibration_drift`` is ``coverage_gap``, which gets its share."""
    subgroups: bool

    def gap(self, in_subgroup: bool = False) -> float:
        return self._for_each_class(1 / 2 if self.adapts else 3 / 4, in_subgroup)

    def drift(self, in_subgroup: bool = False) -> float:
        return self._for_each_class(1 / 4, in_subgroup)

    @property
    def label_free(self) -> float:
        return self.stays * 8 * 4

    def _for_each_class(self, share: float, in_subgroup: bool) -> float:
        tests = self.classes * (2 if self.subgroups else 1) * (MAX_SUBGROUPS if in_subgroup else 1)
        return self.stays * tests / share
