"""Coverage over hours, with an interval that treats the stay as the unit."""

from __future__ import annotations

import math

import msgspec

_Z = 1.959964  # two-sided 95%


class Coverage(msgspec.Struct):
    """Running sums over stays, each with its hours and its misses.

    >>> coverage = Coverage()
    >>> for misses in (0, 0, 0, 10):
    ...     coverage.add(hours=10, misses=misses)
    >>> coverage.rate, [round(bound, 2) for bound in coverage.interval]
    (0.75, [0.26, 0.96])
    """

    stays: int = 0
    hours: int = 0
    misses: int = 0
    hours_squared: int = 0
    misses_squared: int = 0
    products: int = 0

    def add(self, hours: int, misses: int, sign: int = 1) -> None:
        """Count one stay, or with ``sign=-1`` take it back."""
        self.stays += sign
        self.hours += sign * hours
        self.misses += sign * misses
        self.hours_squared += sign * hours * hours
        self.misses_squared += sign * misses * misses
        self.products += sign * hours * misses

    def merge(self, other: Coverage) -> None:
        """Count another set of stays too."""
        for field in self.__struct_fields__:
            setattr(self, field, getattr(self, field) + getattr(other, field))

    @property
    def rate(self) -> float | None:
        return 1 - self.misses / self.hours if self.hours else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Wilson's 95% interval, at the sample size that the spread between stays implies."""
        if not self.hours:
            return None
        miss = self.misses / self.hours
        spread = self.misses_squared - 2 * miss * self.products + miss**2 * self.hours_squared
        if self.stays > 1 and spread > 1e-9:
            variance = spread / self.hours**2 * self.stays / (self.stays - 1)
            # A handful of stays can agree by chance, so their spread is only believed so far.
            size = min(miss * (1 - miss) / variance, self.hours, self.stays**2)
        else:
            size = self.hours**2 / self.hours_squared  # as if a stay were covered or missed as a whole
        centre = 1 - miss + _Z**2 / (2 * size)
        half = _Z * math.sqrt(miss * (1 - miss) / size + _Z**2 / (4 * size**2))
        scale = 1 + _Z**2 / size
        return max((centre - half) / scale, 0.0), min((centre + half) / scale, 1.0)
