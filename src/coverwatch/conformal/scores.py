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


def ranks_of(distances: Floats, classes: Ints) -> Ints:
    """How many classes come before the given one in each row. A tie goes to the earlier class."""
    own = distances[np.arange(len(classes)), classes][:, None]
    earlier = np.arange(distances.shape[1]) < classes[:, None]
    return np.count_nonzero((distances < own) | ((distances == own) & earlier), axis=1)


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

    def probabilities(self, distances: Floats) -> Floats:
        weights = distances.min(axis=1, keepdims=True) - distances.astype(np.float64, copy=False)
        if self.temperature != 1:
            weights /= self.temperature
        np.exp(weights, out=weights)
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    def __call__(self, distances: Floats, draws: Floats | None = None) -> Floats:
        """The score of every class. ``draws`` are uniform on 0 to 1, one a row, where ``needs_draws``."""
        if self.name == "distance":
            return normalised_distance(distances / self.temperature)
        probabilities = self.probabilities(distances)
        if self.name == "lac":
            return 1 - probabilities
        order = _nearest_first(distances)
        scores = np.empty_like(probabilities)
        np.put_along_axis(scores, order, self._by_rank(np.take_along_axis(probabilities, order, 1), draws), 1)
        return scores

    def of_class(self, distances: Floats, classes: Ints, draws: Floats | None = None) -> Floats:
        """The same numbers for one class in each row, which is quicker."""
        rows = np.arange(len(classes))
        if self.name in ("distance", "lac"):
            return self(distances)[rows, classes]
        ranked = np.sort(self.probabilities(distances), axis=1)[:, ::-1]
        return self._by_rank(ranked, draws)[rows, ranks_of(distances, classes)]

    def _by_rank(self, ranked: Floats, draws: Floats | None) -> Floats:
        mass = ranked.cumsum(axis=1)
        if self.needs_draws:
            assert draws is not None
            mass -= (1 - draws[:, None]) * ranked
        penalty = self.penalty if self.name == "raps" else 0
        if penalty:
            mass += penalty * np.maximum(np.arange(1, ranked.shape[1] + 1) - self.free_ranks, 0)
        # An impossible class comes after every possible one. Else it would tie with a certain one, at 1.
        mass[ranked == 0] = 2 + penalty * ranked.shape[1]
        return mass


def _nearest_first(distances: Floats) -> Ints:
    """A tie goes to the earlier class."""
    return np.argsort(distances, axis=1, kind="stable")
