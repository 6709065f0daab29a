"""Nonconformity scores: the lower a class scores, the better it fits.

Every score starts from distances, a row for each example and a column for each class, whose negatives'
softmax is the probability. CMA gives them directly, and ``as_distances`` turns other outputs into them.
"""

from __future__ import annotations

from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from coverwatch.schema.arrays import Floats, Ints

OutputKind = Literal["probabilities", "logits", "distances"]
ScoreName = Literal["distance", "lac", "aps", "raps"]

IMPOSSIBLE = 1e6
"""The distance of a class with probability zero. It is finite, so that windows stay clean."""

TEMPERATURES = (0.001, 1_000)


def as_distances(outputs: Floats, kind: OutputKind) -> Floats:
    distances = _working_copy(outputs)
    if kind == "probabilities":
        with np.errstate(divide="ignore"):
            np.maximum(np.log(distances, out=distances), -IMPOSSIBLE, out=distances)
    return distances if kind == "distances" else np.negative(distances, out=distances)


def _working_copy(matrix: Floats) -> Floats:
    """numpy is slow along short rows, so a few classes are laid out by column. Sums come out the same."""
    return matrix.astype(np.float64, order="F" if matrix.shape[1] < 8 else "C")


def ranks_of(probabilities: Floats, classes: Ints) -> Ints:
    """How many classes come before the given one in each row. A tie goes to the earlier class."""
    own = probabilities[np.arange(len(classes)), classes][:, None]
    before, tied = probabilities > own, probabilities == own
    if np.count_nonzero(tied) > len(classes):
        before |= tied & (np.arange(probabilities.shape[1]) < classes[:, None])
    ranks: Ints = before.sum(axis=1, dtype=np.int16)
    return ranks


def normalised_distance(distances: Floats) -> Floats:
    """Minus the log of the softmax of minus the distances, so that ``exp(-score)`` is a probability.

    A raw distance is large for every class when the patient is merely unusual; this one only says which
    class is nearer. It ranks hours as one minus the probability does, without the ties that rounding
    gives that score near zero and one.

    >>> np.exp(-normalised_distance(np.array([[5.0, 5.0]]))).round(3).tolist()
    [[0.5, 0.5]]
    """
    excess = distances.astype(np.float64) - distances.min(axis=1, keepdims=True)
    scores: Floats = excess + np.log(np.exp(-excess).sum(axis=1, keepdims=True))
    return scores


class Score(BaseModel):
    """``distance`` is the normalised distance, and ``lac`` one minus the probability (Sadinle et al., 2019).

    ``aps`` is the probability of the class and of all likelier ones (Romano et al., 2020). ``raps`` adds
    ``penalty`` for each rank past ``free_ranks`` (Angelopoulos et al., 2021).

    >>> distances = as_distances(np.array([[0.2, 0.5, 0.3]]), "probabilities")
    >>> Score(name="raps", penalty=0.1, randomised=False)(distances).round(2).tolist()
    [[1.2, 0.5, 0.9]]
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: ScoreName = "distance"
    temperature: float = Field(default=1, ge=TEMPERATURES[0], le=TEMPERATURES[1])
    penalty: float = Field(default=0.01, ge=0, le=1_000)
    free_ranks: int = Field(default=1, ge=0)
    randomised: bool = True
    """APS and RAPS count a random share of the class's own probability, without which they over-cover."""

    @property
    def needs_draws(self) -> bool:
        return self.randomised and self.name in ("aps", "raps")

    def probabilities(self, outputs: Floats, kind: OutputKind = "distances") -> Floats:
        if kind == "probabilities" and self.temperature == 1:
            weights = _working_copy(outputs)
        else:
            weights = as_distances(outputs, kind)
            np.subtract(weights.min(axis=1, keepdims=True), weights, out=weights)
            if self.temperature != 1:
                weights /= self.temperature
            np.exp(weights, out=weights)
        weights *= 1 / weights.sum(axis=1, keepdims=True)
        return weights

    def __call__(
        self, outputs: Floats, draws: Floats | None = None, kind: OutputKind = "distances"
    ) -> Floats:
        """The score of every class. ``draws`` are uniform on 0 to 1, one a row, where ``needs_draws``."""
        if self.name == "distance":
            return normalised_distance(as_distances(outputs, kind) / self.temperature)
        probabilities = self.probabilities(outputs, kind)
        if self.name == "lac":
            return np.subtract(1, probabilities, out=probabilities)
        cells, ranked = _likeliest_first(probabilities)
        scores = np.empty(ranked.size)
        scores[cells] = self._by_rank(ranked, draws, outputs.shape[1])
        return scores.reshape(ranked.shape)

    def of_class(self, outputs: Floats, classes: Ints, draws: Floats | None, kind: OutputKind) -> Floats:
        """The same numbers for one class in each row, which is quicker."""
        rows = np.arange(len(classes))
        if self.name in ("distance", "lac"):
            return self(outputs, None, kind)[rows, classes]
        probabilities = self.probabilities(outputs, kind)
        ranks = ranks_of(probabilities, classes)
        ranked = np.sort(probabilities, axis=1)[:, ::-1][:, : ranks.max(initial=0) + 1]
        return self._by_rank(ranked, draws, outputs.shape[1])[rows, ranks]

    def _by_rank(self, ranked: Floats, draws: Floats | None, classes: int) -> Floats:
        mass = ranked.cumsum(axis=1)
        if self.needs_draws:
            assert draws is not None
            mass -= (1 - draws[:, None]) * ranked
        penalty = self.penalty if self.name == "raps" else 0
        if penalty:
            mass += penalty * np.maximum(np.arange(1, ranked.shape[1] + 1) - self.free_ranks, 0)
        # An impossible class comes after every possible one. Else it would tie with a certain one, at 1.
        mass[ranked == 0] = 2 + penalty * classes
        return mass


def _likeliest_first(probabilities: Floats) -> tuple[Ints, Floats]:
    """Each row in that order, as flat positions and as values. A tie goes to the earlier class."""
    starts = np.arange(0, probabilities.size, probabilities.shape[1])[:, None]
    cells = np.argsort(-probabilities, axis=1) + starts
    ranked = probabilities.take(cells)
    # A stable sort takes several times as long, so only rows with a tie get one.
    if (ties := ranked[:, 1:] == ranked[:, :-1]).any():
        tied = ties.any(axis=1)
        cells[tied] = np.argsort(-probabilities[tied], axis=1, kind="stable") + starts[tied]
    return cells, ranked
