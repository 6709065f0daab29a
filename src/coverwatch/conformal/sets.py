"""Prediction sets for a batch of outputs, and the fixed thresholds that issue them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coverwatch.conformal.columns import Traits, crossed_subgroups
from coverwatch.conformal.draws import checked_draws, draws_for_outputs
from coverwatch.conformal.examples import blocks
from coverwatch.conformal.metrics import Metrics, measure
from coverwatch.conformal.outputs import checked
from coverwatch.conformal.scores import OutputKind, Score
from coverwatch.conformal.split import prediction_sets
from coverwatch.errors import CoverwatchError
from coverwatch.schema.arrays import Bools, Floats, Ints
from coverwatch.schema.messages import Guarantee

Promise = Guarantee | Literal["none"]
"""The top-k baselines promise nothing."""

_STRONGEST_FIRST = (*get_args(Guarantee), "none")


class Thresholds(NamedTuple):
    values: Floats
    guarantees: Sequence[Promise]
    """Both by class."""
    within_subgroup: bool = False
    """Every class's threshold rests on the subgroup's own stays."""


@dataclass(frozen=True, eq=False)
class Sets:
    """Index it, or iterate over it, for each set as a list of class names."""

    classes: tuple[str, ...]
    members: Bools
    """A row for each prediction and a column for each class."""
    poor_fit: Bools
    """No class met its threshold."""
    _thresholds: Sequence[Thresholds] = field(repr=False)
    _used: Ints = field(repr=False)

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, row: int) -> list[str]:
        return [self.classes[k] for k in np.flatnonzero(self.members[row])]

    def __iter__(self) -> Iterator[list[str]]:
        return map(self.__getitem__, range(len(self)))

    @property
    def sizes(self) -> Ints:
        sizes: Ints = self.members.sum(axis=1)
        return sizes

    @cached_property
    def guarantee(self) -> NDArray[np.object_]:
        """For each prediction the weakest of any class, since any may be the true one."""
        weakest = [max(set(each.guarantees), key=_STRONGEST_FIRST.index) for each in self._thresholds]
        return np.array(weakest, object)[self._used]

    def guarantees(self, row: int) -> dict[str, Promise]:
        """That of each class in one set."""
        every = self._thresholds[self._used[row]].guarantees
        return {self.classes[k]: every[k] for k in np.flatnonzero(self.members[row])}

    @cached_property
    def within_subgroup(self) -> Bools:
        """For each prediction, whether the guarantee also holds within its subgroup."""
        return np.array([each.within_subgroup for each in self._thresholds])[self._used]

    def measure(
        self, labels: ArrayLike, *, stays: ArrayLike | None = None, traits: Traits | None = None
    ) -> Metrics:
        return measure(self.members, labels, classes=self.classes, stays=stays, traits=traits)


@dataclass(frozen=True, eq=False)
class SetPredictor:
    """What ``calibrate`` returns. Predicting never changes it."""

    classes: tuple[str, ...]
    kind: OutputKind
    score: Score
    """With the temperature and the penalty that were fitted, if any."""
    thresholds: Thresholds
    traits: tuple[str, ...] = ()
    subgroups: Mapping[str, Thresholds] = field(default_factory=dict)

    def predict(
        self,
        outputs: ArrayLike,
        *,
        by: Traits | None = None,
        draws: ArrayLike | None = None,
        fill: bool = True,
    ) -> Sets:
        """``by`` has the traits that were calibrated by. ``fill`` gives an empty set its best class."""
        matrix = checked(outputs, self.kind)
        if matrix.shape[1] != len(self.classes):
            raise CoverwatchError(f"there are {matrix.shape[1]:,} columns for {len(self.classes):,} classes")
        every, used = self._thresholds_for(by or {}, len(matrix))
        table, given = np.array([each.values for each in every]), checked_draws(draws, len(matrix))
        members, poor_fit = np.empty(matrix.shape, bool), np.empty(len(matrix), bool)
        for rows in blocks(matrix):
            scores = self.score(matrix[rows], self._draws(matrix, given, rows), self.kind)
            members[rows], poor_fit[rows] = prediction_sets(scores, table[used[rows] if by else 0], fill)
        return Sets(self.classes, members, poor_fit, every, used)

    def _draws(self, outputs: Floats, given: Floats | None, rows: slice) -> Floats | None:
        if not self.score.needs_draws:
            return None
        if "none" in self.thresholds.guarantees:  # Top-k scores a class by the mass before it.
            return np.zeros(len(outputs[rows]))
        return draws_for_outputs(outputs[rows]) if given is None else given[rows]

    def _thresholds_for(self, by: Traits, rows: int) -> tuple[list[Thresholds], Ints]:
        if set(by) != set(self.traits):
            wanted = " and ".join(self.traits) or "no trait"
            raise CoverwatchError(f"the thresholds were calibrated by {wanted}; by= must give the same")
        if not by:
            return [self.thresholds], np.zeros(rows, np.int8)
        names, used = crossed_subgroups(by, rows)
        return [self.subgroups.get(name, self.thresholds) for name in names] or [self.thresholds], used
