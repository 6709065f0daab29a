"""Runs a timeline through the engine, in this process."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from coverwatch.conformal.metrics import Metrics, measure
from coverwatch.datasets.cohort import Cohort
from coverwatch.errors import CoverwatchError
from coverwatch.evaluation.table import PredictionTable
from coverwatch.model.outputs import AnyModel, OutputsModel
from coverwatch.schema.arrays import Bools
from coverwatch.schema.catalogue import CATALOGUE
from coverwatch.schema.messages import Alert
from coverwatch.schema.times import DAY
from coverwatch.simulation.schedule import START, Schedule
from coverwatch.simulation.timeline import Timeline
from coverwatch.streaming.baseline import Baseline
from coverwatch.streaming.embedded import Embedded
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.status import SiteStatus

_TRAITS = ("site", "region", "teaching", "unit", "sex", "age")


@dataclass(frozen=True)
class Run:
    model: AnyModel
    policy: Policy
    timeline: Timeline
    predictions: pl.DataFrame
    sets: Bools
    """Those of ``predictions``, with a column for each class."""
    alerts: list[Alert]
    sites: dict[str, SiteStatus]
    rejected: Counter[str]
    """How many events the engine refused, by reason."""

    @property
    def target(self) -> float:
        return 1 - self.policy.alpha

    @cached_property
    def metrics(self) -> Metrics:
        """Against the cohort's labels, whichever were sent."""
        stays, rows = self.timeline.cohort.stays, self.predictions
        stay = rows["stay_id"].replace_strict(stays["stay_id"], np.arange(len(stays))).to_numpy()
        varied = [name for name in _TRAITS if name in stays and stays[name].drop_nulls().n_unique() > 1]
        traits = {name: stays[name].to_numpy()[stay] for name in varied} | {"hours": rows["hour"].to_numpy()}
        labels, classes = rows["label"].to_numpy(), self.model.task.classes
        return measure(self.sets, labels, classes=classes, stays=stay, traits=traits)

    @property
    def missing_variables(self) -> list[str]:
        return [name for name in self.model.variables if name not in self.timeline.cohort.variables]

    @property
    def sites_on_shared_calibration(self) -> dict[str, list[str]]:
        """With the classes whose last thresholds rest more on the model's stays than on the site's."""
        leaning = {
            name: [class_name for class_name, each in site.classes.items() if each.shared_calibration]
            for name, site in self.sites.items()
        }
        return {name: classes for name, classes in leaning.items() if classes}


def check_fit(cohort: Cohort, model: AnyModel) -> None:
    """Refuse data that this model cannot say anything about."""
    has_outputs, takes_outputs = cohort.variables[0] not in CATALOGUE, isinstance(model, OutputsModel)
    if has_outputs and not takes_outputs:
        raise CoverwatchError(
            f"{cohort.name} holds a classifier's outputs, and the model takes measurements; "
            "leave out --model, or give one that coverwatch calibrate made"
        )
    if takes_outputs and not has_outputs:
        raise CoverwatchError(
            f"{cohort.name} holds measurements, and the model takes a classifier's outputs, "
            f"in columns such as {model.variables[0]}"
        )
    if takes_outputs and (odd := set(cohort.variables) ^ set(model.variables)):
        lacking = [name for name in model.variables if name in odd]
        fault = f"lacks the model's {lacking[0]}" if lacking else f"has {min(odd)}, which the model lacks"
        raise CoverwatchError(f"{cohort.name} {fault}")
    if not set(cohort.variables) & set(model.variables):
        raise CoverwatchError(f"{cohort.name} has none of the variables that the model takes")
    if unknown := set(cohort.stays["label"].drop_nulls()) - set(model.task.classes):
        raise CoverwatchError(
            f"{cohort.name} has the label {min(unknown)!r}, which a model of {model.task.name} does not know"
        )


def check_policy(model: AnyModel, policy: Policy) -> None:
    """Refuse now what the engine would refuse when it starts."""
    Baseline(model, policy)


def fit_to_schedule(policy: Policy, schedule: Schedule) -> Policy:
    """Wait as long for labels as a site would that knew its own routine. It cannot know of a shift."""
    waits = {
        "label_wait_days": max(policy.label_wait_days, schedule.longest_label_wait / DAY + 1),
        "labels_stalled_days": policy.labels_stalled_days + schedule.longest_label_gap / DAY,
    }
    return policy.model_copy(update=waits)


def replay(
    timeline: Timeline,
    model: AnyModel,
    policy: Policy,
    on_progress: Callable[[float], object] = lambda share: None,
    on_alert: Callable[[Alert], object] = lambda alert: None,
) -> Run:
    """Replay until the last label has come."""
    check_fit(timeline.cohort, model)
    policy = fit_to_schedule(policy, timeline.schedule)
    engine = Embedded(model, policy)
    table = PredictionTable(model.task)
    alerts: list[Alert] = []
    rejected: Counter[str] = Counter()
    for now, events in timeline:
        output = engine.step(events, now)
        revisions, raised = engine.tick(now)
        table.add(output.predictions.blocks + revisions.blocks)
        rejected.update(reason for _, reason in output.rejected)
        for alert in raised:
            alerts.append(alert)
            on_alert(alert)
        on_progress(min((now - START) / (timeline.end - START), 1))
    predictions, sets = table.finish(timeline.cohort)
    sites = {name: engine.views.status(name) for name in sorted(predictions["site"].unique())}
    return Run(model, policy, timeline, predictions, sets, alerts, sites, rejected)
