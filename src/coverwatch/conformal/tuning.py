"""The temperature and RAPS's penalty, chosen on stays that calibration then does not see."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np
from pydantic import ValidationError

from coverwatch.conformal.examples import Examples
from coverwatch.conformal.metrics import SIZE_STRATA
from coverwatch.conformal.pools import Pooling
from coverwatch.conformal.scores import (
    IMPOSSIBLE,
    TEMPERATURES,
    Score,
    ScoreName,
    normalised_distance,
    ranks_of,
)
from coverwatch.conformal.split import fewest_stays, prediction_sets
from coverwatch.errors import CoverwatchError, explain
from coverwatch.schema.arrays import Bools, Ints

Criterion = Literal["size", "adaptive"]

TUNING_SHARE = 0.3
PENALTIES: dict[Criterion, tuple[float, ...]] = {
    "size": (0.001, 0.01, 0.1, 0.2, 0.5),
    "adaptive": (0, 1e-5, 1e-4, 8e-4, 9e-4, 1e-3, 1.5e-3, 2e-3),
}
"""The grids that the authors of RAPS search."""


def score_from(
    score: ScoreName | Score | None, temperature: float | str | None, criterion: Criterion | None
) -> Score:
    """The score that a user's settings ask for, before anything is fitted."""
    if criterion not in (None, *PENALTIES):
        raise CoverwatchError(f"unknown criterion {criterion!r}; tune by {' or '.join(PENALTIES)}")
    name = score or ("raps" if criterion else "distance")
    fields: dict[str, object] = dict(name) if isinstance(name, Score) else {"name": name}
    if temperature not in (None, "fit"):
        fields["temperature"] = temperature
    try:
        chosen = Score.model_validate(fields)
    except ValidationError as error:
        raise CoverwatchError(f"score: {explain(error)}") from None
    if criterion and chosen.name != "raps":
        raise CoverwatchError(f"only the score raps can be tuned, not {chosen.name}")
    return chosen


def tuned(
    score: Score,
    examples: Examples,
    pooling: Pooling,
    rng: np.random.Generator,
    temperature: bool,
    criterion: Criterion | None,
) -> tuple[Score, Bools]:
    """The score with what was asked for fitted, and the examples that are left to calibrate it."""
    spent = examples.in_random_stays(TUNING_SHARE, rng)
    tuning, least = examples.take(spent), fewest_stays(pooling.alpha)
    if len(np.unique(tuning.stays)) < least:
        raise CoverwatchError(f"tuning needs at least {math.ceil(least / TUNING_SHARE)} labelled stays")
    if temperature:
        score = score.model_copy(update={"temperature": fit_temperature(tuning)})
    if criterion:
        score = tune_raps(score, tuning, pooling, criterion)
    return score, ~spent


def fit_temperature(examples: Examples) -> float:
    """The temperature under which the labels are likeliest (Guo et al., 2017)."""
    from scipy.optimize import minimize_scalar  # It takes half a second to import.

    distances = examples.distances()
    own = distances[np.arange(len(distances)), examples.classes]
    # No temperature can help a label of probability zero, and one such row would outweigh all others.
    possible = own != IMPOSSIBLE
    if not (own > distances.min(axis=1))[possible].any():
        raise CoverwatchError("a temperature is fitted to the model's mistakes, and it makes none here")
    distances, truth = distances[possible], (np.arange(possible.sum()), examples.classes[possible])

    def loss(logarithm: float) -> float:
        return float(normalised_distance(distances / math.exp(logarithm))[truth].mean())

    return math.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURES), method="bounded").x)


def tune_raps(score: Score, examples: Examples, pooling: Pooling, criterion: Criterion) -> Score:
    """The ranks that hold the true class ``1 - alpha`` of the time are free. The penalty is the grid's best.

    ``size`` wants the smallest sets. ``adaptive`` is the Adaptive Lambda criterion: it wants the coverage of
    every stratum of set size near ``1 - alpha``, and judges by the stratum that is furthest from it.
    """
    ranks = ranks_of(score.probabilities(examples.outputs, examples.kind), examples.classes) + 1
    free_ranks = int(np.quantile(ranks, 1 - pooling.alpha, method="higher"))
    truth = np.arange(len(ranks)), examples.classes

    def loss(candidate: Score) -> float:
        scores = candidate(examples.outputs, examples.draws, examples.kind)
        thresholds, _ = pooling.thresholds(scores[truth], examples.classes, examples.stays)
        sets, _ = prediction_sets(scores, thresholds, fill=True)
        sizes = sets.sum(axis=1)
        return float(sizes.mean()) if criterion == "size" else _violation(sizes, sets[truth], pooling.alpha)

    settings = ({"free_ranks": free_ranks, "penalty": float(penalty)} for penalty in PENALTIES[criterion])
    return min((score.model_copy(update=each) for each in settings), key=loss)


def _violation(sizes: Ints, covered: Bools, alpha: float) -> float:
    strata = SIZE_STRATA.find(sizes)
    return max(float(abs(covered[strata == each].mean() - (1 - alpha))) for each in np.unique(strata))
