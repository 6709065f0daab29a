"""Subgroups of a site's hours, named like ``sex=female`` or ``hours=72+``."""

from __future__ import annotations

from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coverwatch.schema.arrays import Ints

Trait = Literal["unit", "sex", "age", "hours"]

UNKNOWN = "unknown"


class Bands(NamedTuple):
    """Each band runs from its edge up to the next.

    >>> [AGE.names[band] for band in AGE.find([30, 65, 90])]
    ['0-44', '65-79', '80+']
    """

    edges: tuple[int, ...]

    @property
    def names(self) -> list[str]:
        return [*(f"{low}-{high - 1}" for low, high in pairwise(self.edges)), f"{self.edges[-1]}+"]

    def find(self, values: ArrayLike) -> Ints:
        return np.searchsorted(self.edges[1:], np.asarray(values), side="right")


AGE = Bands((0, 45, 65, 80))
HOURS = Bands((0, 24, 72))
"""In the ICU so far. A stay's final length is not known when its sets are issued."""


def subgroup(trait: Trait, value: str | float | None) -> str:
    """The name of the subgroup that has this value of the trait.

    >>> subgroup("age", 71.5), subgroup("unit", None)
    ('age=65-79', 'unit=unknown')
    """
    if isinstance(value, int | float):
        bands = AGE if trait == "age" else HOURS
        value = bands.names[bands.find(value)]
    return f"{trait}={value or UNKNOWN}"
