"""Why the model gave one hour of a stay its probabilities: prototypes, variables and hours."""

from __future__ import annotations

import numpy as np
from pydantic import BaseModel, ConfigDict

from coverwatch.errors import CoverwatchError
from coverwatch.model.attribution import attribute
from coverwatch.model.folder import Model
from coverwatch.model.memory import Memory
from coverwatch.model.stays import latest_values
from coverwatch.schema.arrays import Floats
from coverwatch.schema.catalogue import CATALOGUE

CLOCK = "hours_in_icu"
"""The one input that is not a variable of the catalogue."""
PROTOTYPES_PER_CLASS = 3
TRAITS = 5


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True)


class Trait(_Part):
    """One way in which a prototype's stays differ from the usual training hour."""

    variable: str
    unit: str
    low: float
    median: float
    high: float
    """``low`` and ``high`` are the quartiles."""
    usual: float
    """The median over all training hours."""
    patient: float | None
    """The latest reading of the stay being explained."""


class Prototype(_Part):
    class_name: str
    index: int
    attention: float
    """Its share of the attention on its class's bank."""
    stays: int
    """How many training stays it stands for. Too few have no traits."""
    traits: list[Trait]
    """The most distinctive first."""


class VariableEffect(_Part):
    variable: str
    unit: str
    value: float
    """The latest reading."""
    hours_ago: int
    effect: float
    """Log-odds that the variable's whole history adds: its values, and when they were taken."""


class HourEffect(_Part):
    hour: int
    weight: float
    """Grad-CAM: the share of the evidence in this hour's readings. An hour without readings has none."""
    effect: float
    """The same with its sign, in log-odds."""


class Explanation(_Part):
    hour: int
    class_name: str
    """The class whose log-odds are explained. A positive effect speaks for it."""
    probabilities: dict[str, float]
    log_odds: float
    baseline: float
    """The log-odds at admission with nothing measured. Adding the effects gives ``log_odds``."""
    prototypes: list[Prototype]
    """The most attended of each class, those of ``class_name`` first."""
    variables: list[VariableEffect]
    """All that were measured, the largest effect first."""
    hours: list[HourEffect]
    """The last 24 hours, in order."""
    model_version: str
    memory_version: int
    issued: dict[str, float] | None = None
    """The probabilities that went out for this hour, if it is from a monitor."""
    caveat: str | None = None
    """Why they are not the ones explained, if they are not."""


def explain(
    model: Model,
    memory: Memory,
    values: Floats,
    first_hour: int,
    class_name: str | None = None,
    earlier_hours: int = 0,
) -> Explanation:
    """Explain the last row of ``values``: one stay's consecutive hours, a column per model variable.

    Without a ``class_name``, the likeliest class other than the task's negative one is explained.
    ``earlier_hours`` were spent in the ICU before hour 0.
    """
    values, task = np.asarray(values, np.float32), model.task
    if values.ndim != 2 or values.shape[1] != len(model.variables) or not len(values):
        raise CoverwatchError(f"an explanation needs at least one hour of {len(model.variables)} variables")
    numbers = first_hour + np.arange(len(values))
    hours = numbers + earlier_hours
    stream = model.stream()
    carry = stream.open()
    embeddings = stream.encode(np.array([carry.slot]), np.array([0]), np.array([len(values)]), values, hours)
    (distances,), (attention,) = memory.attend(embeddings[-1:])
    odds = np.exp(distances.min() - distances.astype(np.float64))
    ranking = sorted(range(len(odds)), key=lambda k: (task.classes[k] == task.negative, distances[k]))
    target = ranking[0] if class_name is None else task.classes.index(task.find_class(class_name))

    found = attribute(model, memory, values, hours, target)
    state = np.append(latest_values(values)[-1], np.float32(hours[-1]))
    ages = np.append(np.isfinite(values)[::-1].argmax(axis=0), 0)
    names = (*model.variables, CLOCK)
    weights = np.abs(found.hours) / (np.abs(found.hours).sum() or 1)
    return Explanation(
        hour=numbers[-1],
        class_name=task.classes[target],
        probabilities=dict(zip(task.classes, odds / odds.sum(), strict=True)),
        log_odds=found.log_odds,
        baseline=found.baseline,
        prototypes=[
            _prototype(model, k, index, attention[k, index], state)
            for k in sorted(ranking, key=lambda k: k != target)
            for index in np.argsort(-attention[k], kind="stable")[:PROTOTYPES_PER_CLASS]
        ],
        variables=[
            VariableEffect(
                variable=names[v],
                unit=_unit(names[v]),
                value=_decimal(state[v]),
                hours_ago=ages[v],
                effect=found.variables[v],
            )
            for v in np.argsort(-np.abs(found.variables), kind="stable")
            if np.isfinite(state[v])
        ],
        hours=[
            HourEffect(hour=hour, weight=weight, effect=effect)
            for hour, weight, effect in zip(numbers[-len(weights) :], weights, found.hours, strict=True)
        ],
        model_version=model.version,
        memory_version=memory.version,
    )


def memory_drift(trained: Memory, current: Memory) -> float:
    """How far the memory has moved since it was calibrated: 0 when untouched.

    At 1, the prototypes in use have moved as far as they lay from the memory's centre. Every class
    counts alike, and within it each prototype by its attention. A change in T adds its relative size.
    """
    shares = trained.counts / trained.counts.sum(axis=1, keepdims=True) / len(trained.counts)
    before = trained.prototypes.astype(np.float64)
    moved = (shares * np.square(current.prototypes - before).sum(axis=2)).sum()
    spread = (shares * np.square(before - np.tensordot(shares, before)).sum(axis=2)).sum()
    turned = np.square(current.tensor - trained.tensor).sum() / np.square(trained.tensor).sum()
    return float(np.sqrt(moved / spread + turned))


def _prototype(model: Model, k: int, index: int, attention: float, state: Floats) -> Prototype:
    portraits, names = model.portraits, (*model.variables, CLOCK)
    quartiles, usual = portraits.quartiles[k, index], portraits.usual
    # A trait stands out when its middle half lies off the usual median, and most of the stays have it.
    spread = usual[:, 2] - usual[:, 0] + quartiles[:, 2] - quartiles[:, 0]
    distance = np.abs(quartiles[:, 1] - usual[:, 1]) / np.where(spread > 0, spread, 1)
    salience = np.nan_to_num(distance * portraits.measured[k, index])
    traits = [
        Trait(
            variable=names[v],
            unit=_unit(names[v]),
            low=_decimal(quartiles[v, 0]),
            median=_decimal(quartiles[v, 1]),
            high=_decimal(quartiles[v, 2]),
            usual=_decimal(usual[v, 1]),
            patient=_decimal(state[v]) if np.isfinite(state[v]) else None,
        )
        for v in np.argsort(-salience, kind="stable")[:TRAITS]
        if salience[v] > 0
    ]
    return Prototype(
        class_name=model.task.classes[k],
        index=index,
        attention=attention,
        stays=portraits.stays[k, index],
        traits=traits,
    )


def _unit(name: str) -> str:
    return "h" if name == CLOCK else CATALOGUE[name].unit


def _decimal(value: float) -> float:
    """A float32 reading as it was written: 37.2, not 37.20000076."""
    return float(f"{value:.6g}")
