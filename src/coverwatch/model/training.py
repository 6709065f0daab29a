"""From labelled stays to a model: split by patient, fit, and score the calibration stays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
import torch
from pydantic import JsonValue

from coverwatch.errors import CoverwatchError
from coverwatch.model.anchor import second_moments
from coverwatch.model.encoder import Architecture
from coverwatch.model.features import Features
from coverwatch.model.finishing import finish
from coverwatch.model.fitting import Progress, draw_steps, fit
from coverwatch.model.folder import Model
from coverwatch.model.network import Network
from coverwatch.model.portraits import draw_portraits
from coverwatch.model.recipe import DISTILLING, Recipe
from coverwatch.model.seeding import reseed
from coverwatch.model.stays import LabelledStay, class_shares, embed_judged
from coverwatch.model.teacher import can_teach, teach
from coverwatch.schema.arrays import Bools, Ints
from coverwatch.schema.tasks import UNJUDGED, Task

CALIBRATION_SHARE = 0.19
MIN_PATIENTS = 10
"""For each of the two commonest classes. Any others may be rare, or absent."""
MANY_CLASSES, SMALL_BANK = 8, 4
"""Beyond this many classes, each gets a small bank: most have few stays, and every hour reads every bank."""


def train(
    stays: Sequence[LabelledStay],
    patients: Sequence[str],
    task: Task,
    variables: Sequence[str],
    *,
    seed: int = 0,
    epochs: int | None = None,
    recipe: Recipe | None = None,
    architecture: Architecture | None = None,
    synthetic: bool = False,
    source: str = "",
    progress: Progress | None = None,
) -> Model:
    """Train on most patients and calibrate on the rest. Variables that were never measured are left out.

    Without a ``recipe``, boosted trees teach the network wherever there are enough stays for them.
    """
    rng = np.random.default_rng(seed)
    outcomes = np.array([stay.outcome for stay in stays], np.int64)
    held = split_by_patient(patients, outcomes, task, rng)
    fitted = np.flatnonzero(~held & (outcomes != UNJUDGED)).tolist()
    values = np.concatenate([stays[i].values for i in fitted])
    measured = np.isfinite(values).any(axis=0)
    if not measured.any():
        raise CoverwatchError("the training stays hold no measurement")
    features = Features.fit(values[:, measured])
    stays = [stay._replace(values=stay.values[:, measured]) for stay in stays]
    training = [stays[i] for i in fitted]
    calibrating = [stays[i] for i in rng.permutation(np.flatnonzero(held))]

    recipe = recipe or (DISTILLING if can_teach(outcomes[fitted], len(task.classes)) else Recipe())
    recipe = replace(recipe, epochs=epochs or recipe.epochs)
    architecture = architecture or Architecture()
    if len(task.classes) > MANY_CLASSES and "prototypes" not in architecture.model_fields_set:
        architecture = architecture.model_copy(update={"prototypes": SMALL_BANK})
    taught = teach(training, features, rng) if recipe.teacher else None
    prior = class_shares(training, len(task.classes))
    network = Network.new(features.width, prior, architecture, torch.Generator().manual_seed(seed))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    fit(network, training, features, recipe, rng, taught=taught, device=device, progress=progress)
    sample = [
        training[i] for i in np.concatenate(draw_steps(outcomes[fitted], replace(recipe, epochs=1), rng)[0])
    ]
    if recipe.reseeding and len(task.classes) <= MANY_CLASSES:
        reseed(network, *embed_judged(features, network.encoder, sample)[:2], recipe.reseeding, rng)
    memory, offsets, calibration = finish(features, network, training, calibrating)
    provenance: dict[str, JsonValue] = {
        "source": source,
        "seed": seed,
        "training_stays": _count(training, task),
        "calibration_stays": _count(calibrating, task),
        "recipe": asdict(recipe),
    }
    return Model(
        task=task,
        variables=tuple(name for name, kept in zip(variables, measured, strict=True) if kept),
        features=features,
        encoder=network.encoder,
        memory=memory,
        offsets=offsets,
        moments=second_moments(features, sample),
        portraits=draw_portraits(features, network.encoder, memory, training),
        calibration=calibration,
        synthetic=synthetic,
        provenance=provenance,
    )


def split_by_patient(patients: Sequence[str], outcomes: Ints, task: Task, rng: np.random.Generator) -> Bools:
    """Which stays calibrate: those of a like share of each class's patients."""
    names, patient = np.unique(np.array(patients, str), return_inverse=True)
    strata = np.full(len(names), UNJUDGED)
    stays_by_class = np.bincount(outcomes[outcomes != UNJUDGED], minlength=len(task.classes))
    for k in np.argsort(-stays_by_class):  # A patient with several outcomes goes with the rarest.
        strata[patient[outcomes == k]] = k
    patients_by_class = np.bincount(strata[strata != UNJUDGED], minlength=len(task.classes))
    if patients_by_class[second := np.argsort(patients_by_class)[-2]] < MIN_PATIENTS:
        raise CoverwatchError(
            f"training needs {MIN_PATIENTS} labelled patients in each of two classes;"
            f" {task.classes[second]} has {patients_by_class[second]}"
        )
    held = np.zeros(len(names), bool)
    for k in range(len(task.classes)):
        members = rng.permutation(np.flatnonzero(strata == k))
        # Rounding at random gives a patient of the rarest class the same chance as any other.
        held[members[: int(CALIBRATION_SHARE * len(members) + rng.random())]] = True
    calibrates: Bools = held[patient] & (outcomes != UNJUDGED)
    return calibrates


def _count(stays: Sequence[LabelledStay], task: Task) -> dict[str, JsonValue]:
    counts = np.bincount([stay.outcome for stay in stays], minlength=len(task.classes))
    return dict(zip(task.classes, counts.tolist(), strict=True))
