"""How good a batch of sets is: coverage from every side, and size."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

from coverwatch.conformal.columns import Traits, class_codes, stay_codes, subgroup_codes, task_of
from coverwatch.conformal.coverage import Coverage
from coverwatch.errors import CoverwatchError
from coverwatch.schema.arrays import Bools, Ints
from coverwatch.schema.subgroups import Bands

SIZE_STRATA = Bands((0, 2, 4, 7, 11, 101))
"""The strata of set size in which RAPS is judged (Angelopoulos et al., 2021)."""


class Figures(BaseModel):
    """Of some labelled rows. With no rows, the rates are ``None``."""

    stays: int = 0
    hours: int = 0
    coverage: float | None = None
    coverage_interval: tuple[float, float] | None = None
    """At 95%, with the stay as the unit."""
    mean_set_size: float | None = None


class Subgroup(Figures):
    classes: dict[str, Figures]
    """Those that occur in it."""


class Worst(Figures):
    subgroup: str
    class_name: str | None
    """``None`` stands for all classes together."""


class Metrics(BaseModel):
    """The size and the shares are of all predictions, and coverage is of those that have a label."""

    predictions: int
    unlabelled_share: float | None
    mean_set_size: float | None
    singleton_share: float | None
    empty_share: float | None
    overall: Figures
    classes: dict[str, Figures]
    macro_coverage: float | None
    """The mean over the classes that occur."""
    macro_coverage_interval: tuple[float, float] | None
    set_sizes: dict[str, Figures]
    subgroups: dict[str, Subgroup]
    worst_subgroup: Worst | None
    """That whose interval has the lowest upper end, so that one unlucky stay does not win."""


def measure(
    sets: ArrayLike,
    labels: ArrayLike,
    *,
    classes: Iterable[Any] | None = None,
    stays: ArrayLike | None = None,
    traits: Traits | None = None,
) -> Metrics:
    """``sets`` has a row for each prediction and a true or false for each class.

    >>> metrics = measure([[1, 0], [1, 1], [1, 0]], [0, 1, 1], traits={"sex": ["female", "female", "male"]})
    >>> metrics.macro_coverage, metrics.worst_subgroup.subgroup
    (0.75, 'sex=male')
    """
    members = np.asarray(sets)
    if members.ndim != 2 or (members.dtype != bool and not np.isin(members, (0, 1)).all()):
        raise CoverwatchError("sets must be a matrix of true and false, with a column for each class")
    rows, task = len(members), task_of(classes, members.shape[1])
    sizes, truth = np.count_nonzero(members, axis=1), class_codes(labels, rows, task)
    judged = np.flatnonzero(truth >= 0)
    truth = truth[judged]
    tally = _Tally(stay_codes(stays, rows)[judged], members[judged, truth] == 0, sizes[judged])
    by_class = tally.by(truth)
    macro, macro_interval = _macro(list(by_class.values()))

    subgroups: dict[str, Subgroup] = {}
    for trait, values in (traits or {}).items():
        names, codes = subgroup_codes(trait, values, rows)
        subgroups |= tally.subgroups(names, codes[judged], task.classes, truth)
    return Metrics(
        predictions=rows,
        unlabelled_share=1 - len(judged) / rows if rows else None,
        mean_set_size=sizes.mean() if rows else None,
        singleton_share=(sizes == 1).mean() if rows else None,
        empty_share=(sizes == 0).mean() if rows else None,
        overall=tally.by(np.zeros_like(truth)).get(0, Figures()),
        classes={name: by_class.get(k, Figures()) for k, name in enumerate(task.classes)},
        macro_coverage=macro,
        macro_coverage_interval=macro_interval,
        set_sizes={SIZE_STRATA.names[i]: f for i, f in tally.by(SIZE_STRATA.find(sizes[judged])).items()},
        subgroups=subgroups,
        worst_subgroup=_worst({name: s for name, s in subgroups.items() if s.hours < len(judged)}),
    )


class _Tally:
    def __init__(self, stays: Ints, missed: Bools, sizes: Ints) -> None:
        self._stays, self._missed, self._sizes = stays, missed, sizes
        self._span = int(stays.max(initial=0)) + 1

    def by(self, cells: Ints) -> dict[int, Figures]:
        """The figures of each cell that has rows."""
        pairs, pair = np.unique(cells * self._span + self._stays, return_inverse=True)
        hours, misses, size = (np.bincount(pair, weights) for weights in (None, self._missed, self._sizes))
        found, cell = np.unique(pairs // self._span, return_inverse=True)
        terms = (None, hours, misses, hours**2, misses**2, hours * misses, size)
        sums = np.column_stack([np.bincount(cell, term) for term in terms]).astype(np.int64).tolist()
        figures = {}
        for key, (*counts, members) in zip(found.tolist(), sums, strict=True):
            coverage = Coverage(*counts)
            figures[key] = Figures(
                stays=coverage.stays,
                hours=coverage.hours,
                coverage=coverage.rate,
                coverage_interval=coverage.interval,
                mean_set_size=members / coverage.hours,
            )
        return figures

    def subgroups(
        self, names: Sequence[str], codes: Ints, classes: Sequence[str], truth: Ints
    ) -> dict[str, Subgroup]:
        found = {names[code]: Subgroup(**dict(whole), classes={}) for code, whole in self.by(codes).items()}
        for cell, figures in self.by(codes * len(classes) + truth).items():
            code, k = divmod(cell, len(classes))
            found[names[code]].classes[classes[k]] = figures
        return found


def _macro(classes: Sequence[Figures]) -> tuple[float | None, tuple[float, float] | None]:
    """The classes' distances to their own bounds add in quadrature, as those of independent rates do."""
    if not classes:
        return None, None
    rates = np.array([figures.coverage for figures in classes])
    bounds = np.array([figures.coverage_interval for figures in classes])
    below, above = np.linalg.norm(bounds - rates[:, None], axis=0) / len(classes)
    return rates.mean(), (rates.mean() - below, rates.mean() + above)


def _worst(subgroups: dict[str, Subgroup]) -> Worst | None:
    cells = [
        (name, class_name, figures)
        for name, subgroup in subgroups.items()
        for class_name, figures in (*subgroup.classes.items(), (None, subgroup))
    ]
    if not cells:
        return None
    name, class_name, figures = min(cells, key=lambda cell: (cell[2].coverage_interval or (0, math.inf))[1])
    shared = {field: getattr(figures, field) for field in Figures.model_fields}
    return Worst(**shared, subgroup=name, class_name=class_name)
