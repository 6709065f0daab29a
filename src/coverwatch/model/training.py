"""From labelled stays to a model: split by patient, fit, and score the calibration stays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import torch
from pydantic import JsonValue
from torch.nn import functional

from coverwatch.errors import CoverwatchError
from coverwatch.model.consolidation import attended
from coverwatch.model.encoder import Architecture
from coverwatch.model.features import Features
from coverwatch.model.fitting import Network, Progress, Recipe, fit
from coverwatch.model.folder import Calibration, Model
from coverwatch.model.memory import Memory
from coverwatch.model.portraits import draw_portraits
from coverwatch.model.stays import LabelledStay, embed
from coverwatch.schema.arrays import Bools, Floats, Ints
from coverwatch.schema.tasks import UNJUDGED, Task

CALIBRATION_SHARE = 0.19
MIN_PATIENTS = 10
"""For each class."""

_STAYS_PER_PASS = 1024


def train(
    stays: Sequence[LabelledStay],
    patients: Sequence[str],
    task: Task,
    variables: Sequence[str],
    *,
    seed: int = 0,
    recipe: Recipe | None = None,
    architecture: Architecture | None = None,
    synthetic: bool = False,
    source: str = "",
    progress: Progress | None = None,
) -> Model:
    """Train on most patients and calibrate on the rest. Variables that were never measured are left out."""
    recipe, architecture = recipe or Recipe(), architecture or Architecture()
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

    classes = np.concatenate([stay.classes for stay in training])
    hours_by_class = np.bincount(classes[classes != UNJUDGED], minlength=len(task.classes))
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = fit(training, features, hours_by_class, architecture, recipe, rng, progress)
    _temper(network, *_judged_hours(features, network, calibrating)[:2])
    memory, offsets = _remember(features, network, training)
    embeddings, classes, owners = _judged_hours(features, network, calibrating)
    calibration = Calibration(memory.read(embeddings).distances, classes.astype(np.int16), owners)
    provenance: dict[str, JsonValue] = {
        "source": source,
        "seed": seed,
        "training_stays": _count(training, task),
        "calibration_stays": _count(calibrating, task),
        "recipe": asdict(recipe),
    }
    names = tuple(name for name, kept in zip(variables, measured, strict=True) if kept)
    portraits = draw_portraits(features, network.encoder, memory, training)
    return Model(
        task, names, features, network.encoder, memory, offsets, portraits, calibration, synthetic, provenance
    )


def split_by_patient(patients: Sequence[str], outcomes: Ints, task: Task, rng: np.random.Generator) -> Bools:
    """Which stays calibrate: those of a like share of each class's patients."""
    names, patient = np.unique(np.array(patients, str), return_inverse=True)
    strata = np.full(len(names), UNJUDGED)
    stays_by_class = np.bincount(outcomes[outcomes != UNJUDGED], minlength=len(task.classes))
    for k in np.argsort(-stays_by_class):  # A patient with several outcomes goes with the rarest.
        strata[patient[outcomes == k]] = k
    held = np.zeros(len(names), bool)
    for k, name in enumerate(task.classes):
        members = rng.permutation(np.flatnonzero(strata == k))
        if len(members) < MIN_PATIENTS:
            raise CoverwatchError(
                f"training needs {MIN_PATIENTS} labelled patients of each class; {name} has {len(members)}"
            )
        held[members[: round(CALIBRATION_SHARE * len(members))]] = True
    calibrates: Bools = held[patient] & (outcomes != UNJUDGED)
    return calibrates


def _judged_hours(
    features: Features, network: Network, stays: Sequence[LabelledStay]
) -> tuple[Floats, Ints, Ints]:
    """The embedding, class and stay of each judged hour."""
    classes = np.concatenate([stay.classes for stay in stays], dtype=np.int64)
    owners = np.repeat(np.arange(len(stays), dtype=np.int32), [len(stay.classes) for stay in stays])
    judged = classes != UNJUDGED
    return embed(features, network.encoder, stays)[judged], classes[judged], owners[judged]


def _temper(network: Network, embeddings: Floats, classes: Ints) -> None:
    """Make softmax(-distance) calibrated, by a temperature and a bias for each class.

    Both fold into the weights, so that equation 4 stands as written. Scaling the space scales the
    distances. The last coordinate, zero until now and unseen by the attention, takes the bias: a
    bank that stands off along it is farther from every embedding by the same amount.
    """
    rows, prototypes = torch.from_numpy(embeddings), network.prototypes
    distances, _ = network.attend(rows)
    log_scale, bias = torch.zeros(1, requires_grad=True), torch.zeros(len(prototypes), requires_grad=True)
    optimiser = torch.optim.LBFGS([log_scale, bias], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        error = functional.cross_entropy(-distances * log_scale.exp() - bias, torch.from_numpy(classes))
        error = error + 10 * (log_scale.square() + bias.square()).sum() / len(
            rows
        )  # Few hours, small change.
        torch.autograd.backward(error)
        return error

    optimiser.step(loss)  # type: ignore[no-untyped-call]
    scale, bias = (log_scale.detach() / 2).exp(), bias.detach()
    for weight in (network.encoder.exit.weight, network.encoder.exit.bias, prototypes):
        weight.mul_(scale)
    network.u.div_(scale**2)
    prototypes[:, :, -1] = (bias - bias.min()).sqrt()[:, None]


def _remember(features: Features, network: Network, stays: Sequence[LabelledStay]) -> tuple[Memory, Floats]:
    """The memory with its counters from training, and each prototype's offset to its hours' mean."""
    prototypes, u, v = (weight.numpy().copy() for weight in (network.prototypes, network.u, network.v))
    # Each prototype counts itself once: equation 6 divides by the counter.
    counts, sums = np.ones(prototypes.shape[:2]), prototypes.astype(np.float64)
    memory = Memory(prototypes, counts.copy(), u, v)
    for start in range(0, len(stays), _STAYS_PER_PASS):
        embeddings, classes, _ = _judged_hours(features, network, stays[start : start + _STAYS_PER_PASS])
        mass, total = attended(memory, embeddings, classes)
        counts += mass
        sums += total
    return Memory(prototypes, counts, u, v), (sums / counts[..., None] - prototypes).astype(np.float32)


def _count(stays: Sequence[LabelledStay], task: Task) -> dict[str, JsonValue]:
    counts = np.bincount([stay.outcome for stay in stays], minlength=len(task.classes))
    return dict(zip(task.classes, counts.tolist(), strict=True))
