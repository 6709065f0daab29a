"""PhysioNet 2019 as the model's benchmarks use it, and the figures that they share."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from coverwatch.datasets.cohort import Cohort
from coverwatch.datasets.read import read_cohort
from coverwatch.datasets.training import labelled_stays
from coverwatch.model.folder import Model
from coverwatch.model.memory import Memory
from coverwatch.model.stays import LabelledStay, batches, embed
from coverwatch.model.training import split_by_patient

Stays = Sequence[LabelledStay]


def hospital(letter: str) -> Cohort:
    return read_cohort(Path(os.environ["COVERWATCH_DATA"], "physionet2019", f"training_set{letter}.tar.xz"))


def ending_in(digits: str, cohort: Cohort) -> Cohort:
    return cohort.take(np.flatnonzero(cohort.stays["stay_id"].str.contains(f"[{digits}]$")))


def stays_of(cohort: Cohort, model: Model) -> list[LabelledStay]:
    return labelled_stays(cohort, model.task, model.variables)


def parts_of_a(model: Model) -> tuple[Stays, Stays, Stays]:
    """The stays that the model was trained on, those that it was calibrated on, and those ending in 9."""
    cohort = hospital("A")
    used = ending_in("0-8", cohort)
    stays, rng = stays_of(used, model), np.random.default_rng(model.provenance["seed"])
    outcomes = np.array([stay.outcome for stay in stays])
    held = split_by_patient(used.stays["patient_id"].to_list(), outcomes, model.task, rng)
    training, calibrating = ([stays[i] for i in np.flatnonzero(part)] for part in (~held, held))
    assert len(classes_of(calibrating)) == len(model.calibration.classes), "the model was split otherwise"
    return training, calibrating, stays_of(ending_in("9", cohort), model)


def classes_of(stays: Stays) -> np.ndarray:
    """Every hour of PhysioNet 2019 is judged."""
    return np.concatenate([stay.classes for stay in stays])


def log_odds(model: Model, stays: Stays, memory: Memory | None = None) -> np.ndarray:
    """Of sepsis, in every hour."""
    memory = memory or model.memory
    parts = [memory.read(embed(model.features, model.encoder, group)).distances for group in batches(stays)]
    return np.concatenate(parts) @ np.array([1.0, -1.0])


def auroc_of(model: Model, stays: Stays, memory: Memory | None = None) -> float:
    return roc_auc_score(classes_of(stays), log_odds(model, stays, memory))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, a row as soon as it is ready."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
