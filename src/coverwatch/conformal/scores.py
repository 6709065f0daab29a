"""Nonconformity scores: the lower a class scores, the better it fits.

Every score starts from distances, a row for each example and a column for each class, whose negatives'
softmax is the probability. CMA gives them directly, and ``as_distances`` turns other outputs into them.
"""

from __future__ import annotations

from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from coverwatch.schema.arrays import Floats

OutputKind = Literal["probabilities", "logits", "distances"]
ScoreName = Literal["distance", "lac", "aps", "raps"]

_IMPOSSIBLE = 1e6
"""The distance of a class with probability zero. It is finite, so that windows stay clean."""


def as_distances(outputs: Floats, kind: OutputKind) -> Floats:
    outputs = outputs.astype(np.float64)
    if kind == "probabilities":
        return -np.log(outputs, out=np.full_like(outputs, -_IMPOSSIBLE), where=outputs > 0)
    return -outputs if kind == "logits" else outputs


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
    temperature: float = Field(default=1, ge=0.001, le=1_000)
    penalty: float = Field(default=0.01, ge=0, le=1_000)
    free_ranks: int = Field(default=1, ge=0)
    randomised: bool = True
    """APS and RAPS count a random share of the class's own probability, without which they over-cover."""

    @property
    def needs_draws(self) -> bool:
        return self.randomised and self.name in ("aps", "raps")

    def probabilities(self, distances: Floats) -> Floats:
        return np.exp(-normalised_distance(distances / self.temperature))

    def __call__(self, distances: Floats, draws: Floats | None = None) -> Floats:
        """The score of every class. ``draws`` are uniform on 0 to 1, one a row, where ``needs_draws``."""
        if self.name == "distance":
            return normalised_distance(distances / self.temperature)
        probabilities = self.probabilities(distances)
        if self.name == "lac":
            return 1 - probabilities
        order = np.argsort(distances, axis=1, kind="stable")  # A tie goes to the earlier class.
        ranked = np.take_along_axis(probabilities, order, axis=1)
        mass = ranked.cumsum(axis=1)
        if self.needs_draws:
            assert draws is not None
            mass -= (1 - draws[:, None]) * ranked
        # Else an impossible class would tie with a certain one, at 1.
        mass[ranked == 0] = 2
        if self.name == "raps":
            mass += self.penalty * np.maximum(np.arange(1, ranked.shape[1] + 1) - self.free_ranks, 0)
        scores = np.empty_like(mass)
        np.put_along_axis(scores, order, mass, axis=1)
        return scores
