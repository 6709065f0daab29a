"""``calibrate``: from a classifier's outputs and their labels to thresholds, by any of the methods."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field, ValidationError, model_validator

from coverwatch.conformal.clusters import cluster
from coverwatch.conformal.columns import Traits, class_codes, crossed_subgroups, stay_codes, task_of
from coverwatch.conformal.draws import checked_draws, draws_for_outputs
from coverwatch.conformal.examples import Examples
from coverwatch.conformal.outputs import checked
from coverwatch.conformal.pools import Method, Pooling
from coverwatch.conformal.scores import OutputKind, Score, ScoreName
from coverwatch.conformal.sets import SetPredictor, Thresholds
from coverwatch.conformal.taxonomy import Taxonomy, groups_of
from coverwatch.conformal.tuning import Criterion, fit_temperature, score_from, tuned
from coverwatch.errors import CoverwatchError, explain
from coverwatch.schema.arrays import Floats, Ints

Calibrator = Literal[Method, "dgcp_paper", "clustered", "top_k", "calibrated_top_k"]

_ROUNDING = 1e-9  # A probability of 0.9 reaches 1 - 0.1.


class _Settings(BaseModel):
    alpha: float = Field(gt=0, lt=1)
    calibrator: Calibrator
    m: int = Field(ge=1)
    seed: int = Field(ge=0)
    has_taxonomy: bool
    has_subgroups: bool
    has_score: bool

    @property
    def top_k(self) -> bool:
        return self.calibrator.endswith("top_k")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.top_k and (self.has_score or self.has_subgroups):
            raise ValueError("the top-k baselines take no score, tuning or subgroups")
        if self.has_taxonomy and self.calibrator not in ("dgcp", "dgcp_paper"):
            raise ValueError("only the calibrator dgcp uses a taxonomy")
        return self


def calibrate(
    outputs: ArrayLike,
    labels: ArrayLike,
    *,
    kind: OutputKind = "probabilities",
    classes: Iterable[Any] | None = None,
    stays: ArrayLike | None = None,
    alpha: float = 0.1,
    score: ScoreName | Score | None = None,
    temperature: float | Literal["fit"] | None = None,
    tune: Criterion | None = None,
    calibrator: Calibrator | None = None,
    taxonomy: Taxonomy | None = None,
    m: int = 10,
    by: Traits | None = None,
    draws: ArrayLike | None = None,
    seed: int = 0,
) -> SetPredictor:
    """Calibrate a classifier on examples that it was not trained on. Rows without a label are left out.

    ``outputs`` has a row for each example and a column for each of the ``classes``. Give ``stays`` where
    several rows are of one patient. The ``calibrator`` is ``class``, or ``dgcp`` with a ``taxonomy``.
    ``by`` gives each subgroup of a trait its own thresholds. ``m`` is the stays that a class needs for its
    own threshold under ``dgcp``, and within a subgroup. ``temperature="fit"`` and ``tune`` spend 30% of the
    stays, which ``seed`` picks. ``draws`` replaces the uniform numbers of APS and RAPS.

    >>> outputs = [[0.9, 0.1], [0.6, 0.4], [0.5, 0.5], [0.2, 0.8]] * 10
    >>> predictor = calibrate(outputs, ["well", "ill", "well", "ill"] * 10, classes=["well", "ill"])
    >>> sets = predictor.predict([[0.95, 0.05], [0.55, 0.45]])
    >>> list(sets), sets.guarantee.tolist()
    ([['well'], ['well', 'ill']], ['class', 'class'])
    """
    try:
        settings = _Settings(
            alpha=alpha,
            calibrator=calibrator or ("class" if taxonomy is None else "dgcp"),
            m=m,
            seed=seed,
            has_taxonomy=taxonomy is not None,
            has_subgroups=bool(by),
            has_score=bool(score or tune),
        )
    except ValidationError as error:
        raise CoverwatchError(explain(error)) from None
    chosen = score_from("aps" if settings.top_k else score, temperature, tune)
    matrix = checked(outputs, kind)
    task, rows = task_of(classes, matrix.shape[1]), len(matrix)
    uniform = checked_draws(draws, rows)
    if uniform is None and chosen.needs_draws:
        uniform = draws_for_outputs(matrix)
    examples = Examples(kind, matrix, class_codes(labels, rows, task), stay_codes(stays, rows), uniform)
    kept = np.flatnonzero(examples.classes >= 0)
    if settings.top_k:
        fits = temperature == "fit" or (temperature is None and calibrator == "calibrated_top_k")
        return _top_k(task.classes, chosen, examples.take(kept), settings.alpha, fits)

    rng = np.random.default_rng(settings.seed)
    groups = None if taxonomy is None else groups_of(task.classes, taxonomy)
    method: Any = "marginal" if calibrator == "clustered" else settings.calibrator
    pooling = Pooling(task.classes, method, settings.alpha, groups, settings.m)
    if temperature == "fit" or tune:
        chosen, left = tuned(chosen, examples.take(kept), pooling, rng, temperature == "fit", tune)
        kept = kept[left]
    scores = examples.scores(chosen)
    if calibrator == "clustered":
        pooling, left = cluster(examples.take(kept), scores[kept], settings.alpha, rng)
        kept = kept[left]

    def thresholds(pooling: Pooling, rows: Ints) -> Thresholds:
        return Thresholds(*pooling.thresholds(scores[rows], examples.classes[rows], examples.stays[rows]))

    whole, subgroups = thresholds(pooling, kept), {}
    if by:
        names, codes = crossed_subgroups(by, rows)
        narrowest = pooling.narrowest(settings.m)
        for code, name in enumerate(names):
            subgroups[name] = _or_else(thresholds(narrowest, kept[codes[kept] == code]), whole)
    return SetPredictor(task.classes, kind, chosen, whole, tuple(by or ()), subgroups)


def _top_k(
    classes: tuple[str, ...], score: Score, examples: Examples, alpha: float, fits: bool
) -> SetPredictor:
    """The likeliest classes, until their probabilities add up to ``1 - alpha``."""
    if fits:
        score = score.model_copy(update={"temperature": fit_temperature(examples)})
    values: Floats = np.full(len(classes), 1 - alpha - _ROUNDING)
    return SetPredictor(classes, examples.kind, score, Thresholds(values, ["none"] * len(classes)))


def _or_else(own: Thresholds, whole: Thresholds) -> Thresholds:
    """A class with too few stays in a subgroup keeps the threshold that it has among everyone."""
    enough = np.isfinite(own.values)
    guarantees = [(own if has else whole).guarantees[k] for k, has in enumerate(enough)]
    return Thresholds(np.where(enough, own.values, whole.values), guarantees, bool(enough.all()))
