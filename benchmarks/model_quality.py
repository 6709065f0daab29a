"""A frozen model beside LightGBM, trained here on the same stays of hospital A with the same features.

python -m benchmarks.model_quality [MODEL]
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace

import lightgbm
import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.model_data import Stays, classes_of, hospital, log_odds, parts_of_a, print_table, stays_of
from coverwatch.model.features import Features
from coverwatch.model.folder import Model
from coverwatch.model.ranking import auroc
from coverwatch.model.stays import batches, stack
from coverwatch.model.teacher import TREES, feature_rows

Scorer = Callable[[Model, Stays], np.ndarray]


class StoppedClock(Features):
    """Every row is told that it is hour 24."""

    def __call__(self, runs, levels, hours, rings=None):
        return super().__call__(runs, levels, np.full_like(hours, 24), rings)


def boosted_trees(model: Model, stays: Stays) -> Scorer:
    """The best settings that a search on the model's own validation stays found."""
    classes = classes_of(stays)
    drawn = (classes == 1) | (np.random.default_rng(0).random(len(classes)) < 0.12)
    examples = lightgbm.Dataset(feature_rows(model.features, stays)[drawn].astype(np.float32), classes[drawn])
    forest = lightgbm.train(TREES | {"learning_rate": 0.03, "num_iterations": 600}, examples)

    def score(model: Model, stays: Stays) -> np.ndarray:
        rows = (feature_rows(model.features, group).astype(np.float32) for group in batches(stays))
        return np.concatenate([forest.predict(part, raw_score=True) for part in rows])

    return score


def gains(stays: Stays) -> tuple[np.ndarray, float]:
    """The challenge's utility: what calling sepsis adds in each hour, and the most that a cohort can add."""
    added, best = [], 0.0
    for stay in stays:
        gain = np.full(len(stay.classes), -0.05)
        if stay.outcome == 1:
            d = np.arange(len(gain)) - (stay.classes.argmax() + 6)
            gain = np.where(d <= -6, np.maximum((d + 12) / 6, -0.05), (3 - d) / 9 + 2 * (d + 6) / 9)
            best += gain[d >= -12].sum()
        added.append(gain)
    return np.concatenate(added), best


def best_threshold(scores: np.ndarray, stays: Stays) -> float:
    order = np.argsort(-scores)
    return scores[order[gains(stays)[0][order].cumsum().argmax()]]


def within_hours(scores: np.ndarray, stays: Stays) -> float:
    """AUROC over pairs from the same hour of their stays, which no knowledge of the hour can raise."""
    _, _, hours, classes = stack(stays)
    groups = [rows for hour in np.unique(hours) if np.ptp(classes[rows := np.flatnonzero(hours == hour)])]
    pairs = [classes[rows].sum() * (1 - classes[rows]).sum() for rows in groups]
    return np.average([roc_auc_score(classes[rows], scores[rows]) for rows in groups], weights=pairs)


def compare(
    model: Model, scorers: dict[str, Scorer], calibrating: Stays, stays: Stays
) -> Iterator[list[str]]:
    runs, _, _, classes = stack(stays)
    resamples = np.random.default_rng(0).exponential(size=(200, len(stays)))
    clockless = replace(model, features=StoppedClock(model.features.knots))
    (gain, best), draws = gains(stays), []
    for name, score in scorers.items():
        scores = score(model, stays)
        draws.append(auroc(np.column_stack([scores, np.zeros_like(scores)]), classes, runs.run, resamples))
        calls = scores >= best_threshold(score(model, calibrating), calibrating)
        figures = (
            average_precision_score(classes, scores),
            gain[calls].sum() / best,
            roc_auc_score(classes, score(clockless, stays)),
            within_hours(scores, stays),
        )
        yield [
            name,
            f"{roc_auc_score(classes, scores):.4f} ± {draws[-1].std():.3f}",
            *(f"{x:.3f}" for x in figures),
        ]
    yield ["Error of the difference", f"± {(draws[0] - draws[1]).std():.3f}", *[""] * len(figures)]


if __name__ == "__main__":
    model = Model.load(*sys.argv[1:])
    training, calibrating, test = parts_of_a(model)
    scorers = {f"CMA {model.version}": log_odds, "LightGBM": boosted_trees(model, training)}
    header = ["Model", "AUROC", "AUPRC", "Utility", "AUROC, clock stopped", "AUROC within an hour"]
    for name, stays in {"A, ending in 9": test, "B": stays_of(hospital("B"), model)}.items():
        title = f"{name}: {len(stays):,} stays, {classes_of(stays).mean():.2%} of hours with sepsis"
        print_table(title, header, compare(model, scorers, calibrating, stays))
