"""Runs a timeline through the engine, in this process."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from coverwatch.errors import CoverwatchError
from coverwatch.evaluation.table import PredictionTable
from coverwatch.model.outputs import AnyModel
from coverwatch.schema.messages import Alert
from coverwatch.schema.times import DAY
from coverwatch.simulation.schedule import START, Schedule
from coverwatch.simulation.timeline import Timeline
from coverwatch.streaming.embedded import Embedded
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.status import SiteStatus


@dataclass(frozen=True)
class Run:
    model: AnyModel
    policy: Policy
    timeline: Timeline
    predictions: pl.DataFrame
    alerts: list[Alert]
    sites: dict[str, SiteStatus]
    rejected: Counter[str]
    """How many events the engine refused, by reason."""


def check_fit(timeline: Timeline, model: AnyModel) -> None:
    """Refuse data that this model cannot say anything about."""
    cohort = timeline.cohort
    if not set(cohort.variables) & set(model.variables):
        raise CoverwatchError(f"{cohort.name} has none of the variables that the model takes")
    if unknown := set(cohort.stays["label"].drop_nulls()) - set(model.task.classes):
        raise CoverwatchError(
            f"{cohort.name} has the label {min(unknown)!r}; "
            f"the model's classes are {', '.join(model.task.classes)}"
        )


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
    check_fit(timeline, model)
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
    predictions = table.finish(timeline.cohort)
    sites = {name: engine.views.status(name) for name in sorted(predictions["site"].unique())}
    return Run(model, policy, timeline, predictions, alerts, sites, rejected)
