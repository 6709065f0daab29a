"""Admission diagnosis on the eICU demo: DGCP beside marginal, class-conditional and clustered calibration.

python -m benchmarks.eicu_diagnosis

A logistic regression on the first day's values is trained on 40% of the patients. Each other stay gets one
prediction. Those patients are split in half at random, to calibrate and to test, again and again.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler

from benchmarks.eicu import eicu_demo
from benchmarks.model_data import print_table
from coverwatch.conformal.batch import calibrate
from coverwatch.datasets.cohort import Cohort
from coverwatch.schema.tasks import DIAGNOSIS

TRAINING_SHARE = 0.4
SPLITS = 50
FIRST_DAY = 24
RARE = 10
"""A class with fewer stays than this in the whole cohort."""
SYSTEM_STAYS = 30
"""An organ system with fewer stays to predict is too small to be called the worst."""


def chosen(patients: pl.Series, share: float, rng: np.random.Generator) -> np.ndarray:
    """The stays of a random share of the patients."""
    names, patient = np.unique(patients.to_numpy(), return_inverse=True)
    return rng.permutation(len(names))[patient] < share * len(names)


def first_day(cohort: Cohort) -> np.ndarray:
    """Each variable's least, mean and greatest value."""
    rows = pl.DataFrame(cohort.values, cohort.variables, orient="row").fill_nan(None)
    stay, early = np.repeat(np.arange(len(cohort)), cohort.lengths), pl.Series(cohort.hours < FIRST_DAY)
    values = pl.col(cohort.variables).filter("early")
    days = rows.with_columns(stay=stay, early=early).group_by("stay", maintain_order=True)
    return np.hstack(
        [days.agg(each).drop("stay").to_numpy() for each in (values.min(), values.mean(), values.max())]
    )


def probabilities(cohort: Cohort, trains: np.ndarray) -> np.ndarray:
    features, classes = first_day(cohort), len(cohort.task.classes)
    scaler = make_pipeline(
        QuantileTransformer(n_quantiles=100), SimpleImputer(add_indicator=True), StandardScaler()
    )
    features = scaler.fit(features[trains]).transform(features)
    truth = np.array([cohort.task.index(label) for label in cohort.stays["label"]])
    # One average stay of every class, so that a class that training never saw is not impossible.
    examples = np.vstack([features[trains], np.zeros((classes, features.shape[1]))])
    classifier = LogisticRegression(C=0.02, max_iter=500).fit(
        examples, np.r_[truth[trains], np.arange(classes)]
    )
    return classifier.predict_proba(features[~trains])


def rows(held: Cohort, outputs: np.ndarray, rare: np.ndarray) -> Iterator[list[str]]:
    task, labels = held.task, held.stays["label"].to_numpy()
    truth = np.array([task.index(label) for label in labels])
    systems = np.array([task.taxonomy[label][-1] for label in labels])
    large = [name for name in np.unique(systems) if (systems == name).sum() >= SYSTEM_STAYS]
    methods = {
        "Marginal": {"calibrator": "marginal"},
        "Class-conditional": {"calibrator": "class"},
        "Clustered": {"calibrator": "clustered"},
        "DGCP, m = 10": {"calibrator": "dgcp", "taxonomy": task.taxonomy},
        "DGCP as published": {"calibrator": "dgcp_paper", "taxonomy": task.taxonomy},
    }
    for name, settings in methods.items():
        # Each stay's result in each split that tests it, and NaN in the others.
        covered, sizes = np.full((2, SPLITS, len(held)), np.nan)
        for split in range(SPLITS):
            test = chosen(held.stays["patient_id"], 0.5, np.random.default_rng(split))
            predictor = calibrate(
                outputs[~test],
                labels[~test],
                classes=task.classes,
                seed=split,
                **settings,
            )
            sets = predictor.predict(outputs[test])
            covered[split, test], sizes[split, test] = (
                sets.members[np.arange(len(sets)), truth[test]],
                sets.sizes,
            )
        by_stay = np.nanmean(covered, axis=0)
        worst = min(large, key=lambda system: by_stay[systems == system].mean())
        yield [
            name,
            f"{by_stay.mean():.1%} ± {100 * np.nanmean(covered, axis=1).std():.1f}",
            f"{np.mean([by_stay[truth == k].mean() for k in np.unique(truth)]):.1%}",
            f"{by_stay[rare].mean():.1%}",
            f"{by_stay[systems == worst].mean():.1%} ({worst})",
            f"{np.nanmean(sizes):.0f} ± {np.nanmean(sizes, axis=1).std():.0f}",
        ]


if __name__ == "__main__":
    cohort = eicu_demo(DIAGNOSIS).where(pl.col("label").is_not_null())
    trains = chosen(cohort.stays["patient_id"], TRAINING_SHARE, np.random.default_rng(SPLITS))
    held, outputs = cohort.take(np.flatnonzero(~trains)), probabilities(cohort, trains)
    rare = cohort.stays.select(pl.len().over("label") < RARE).to_series().to_numpy()[~trains]
    right = np.array(cohort.task.classes)[outputs.argmax(axis=1)] == held.stays["label"].to_numpy()
    title = (
        f"{len(cohort.task.classes)} classes; trained on {trains.sum():,} stays; "
        f"right first time on {right.mean():.1%} of the other {len(held):,}, "
        f"{rare.sum()} of them of rare classes. ± is the spread over {SPLITS} splits."
    )
    header = ["Calibrator", "Coverage", "Macro", "Rare classes", "Worst organ system", "Set size"]
    print_table(title, header, rows(held, outputs, rare))
