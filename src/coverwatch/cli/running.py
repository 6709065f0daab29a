"""What ``replay``, ``compare`` and ``demo`` share: read a stream, run it, and show the result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from itertools import count
from pathlib import Path
from typing import Any

import click
from rich.progress import Progress

from coverwatch.cli.connection import load_settings
from coverwatch.cli.data import DataOptions, load_cohort
from coverwatch.cli.terminal import console, show_table
from coverwatch.datasets import scores
from coverwatch.datasets.cohort import Cohort
from coverwatch.evaluation.folder import write_run
from coverwatch.evaluation.replay import check_fit, check_policy, replay
from coverwatch.evaluation.response import Assessed
from coverwatch.evaluation.summary import NOTICE, summarise
from coverwatch.model.outputs import AnyModel, OutputsModel, load_model
from coverwatch.schema.messages import Alert
from coverwatch.schema.tasks import SEPSIS
from coverwatch.schema.times import to_datetime
from coverwatch.simulation.scenario import Scenario
from coverwatch.simulation.schedule import Schedule
from coverwatch.simulation.timeline import Timeline
from coverwatch.streaming.policy import Policy
from coverwatch.web.report import Report, render_report
from coverwatch.web.run_report import run_report

SHOWN_ALERTS = 20


def take_scenario(options: dict[str, Any]) -> Scenario:
    """From those of a command's options that describe the stream, which are taken out."""
    names = "scenario", "shift", *(field.name for field in fields(Schedule))
    return Scenario.of(**{name: options.pop(name) for name in names})


def take_policy(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options.pop(name) for name in Policy.model_fields if name in options}


def sends(connection: Mapping[str, Any], speed: float | None, **local: Any) -> bool:
    """Whether the options ask for a feed into Kafka. ``local`` are those that only a run here can use."""
    to_kafka = any(value is not None for value in connection.values())
    if to_kafka and (given := [name for name, value in local.items() if value is not None]):
        option = given[0].replace("_", "-")
        raise click.UsageError(f"--{option} does not go with --kafka: there the service does the monitoring")
    if speed is not None and not to_kafka:
        raise click.UsageError("--speed needs --kafka")
    return to_kafka


def load(data: Path, reading: DataOptions, folder: Path | None) -> tuple[Cohort, AnyModel]:
    """DATA, labelled for the model's task. A table of outputs that names no model is its own."""
    model = load_model(folder) if folder else None
    cohort = load_cohort(data, reading, model.task if model else None, task_of_measurements=SEPSIS)
    if model is None and (kind := scores.kind_of(cohort.variables)):
        assert cohort.task is not None
        click.echo(
            "This is a classifier's outputs and no --model is given, so the run starts with no calibration. "
            "coverwatch calibrate makes a model that has some.",
            err=True,
        )
        return cohort, OutputsModel.uncalibrated(cohort.task, kind)
    model = model or load_model(None)
    check_fit(cohort, model)
    return cohort, model


def show_shifts(timeline: Timeline) -> None:
    if timeline.left_out:
        kept, left = len(timeline.cohort), timeline.left_out
        console.print(f"The shifts use {kept:,} of the {kept + left:,} stays, and none twice.")
    for episode in timeline.episodes:
        console.print(f"{to_datetime(episode.begins):%Y-%m-%d %H:%M} SHIFT: {episode.words}", style="bold")
    for name, dropped in timeline.impossible.most_common():
        console.print(f"Injected values of {name} dropped as impossible, as a live feed's are: {dropped:,}")


def send(timeline: Timeline, speed: float | None, connection: Mapping[str, Any]) -> None:
    from coverwatch.producers.feed import feed

    sent = feed(timeline, load_settings(**connection), speed)
    console.print(f"Sent {sent:,} messages for {len(timeline.cohort):,} stays of {timeline.cohort.name}.")


def run_and_write(timeline: Timeline, model: AnyModel, policy: Policy, out: Path, name: str = "") -> Assessed:
    """Alerts are shown as they come, unless the run has a name, as one of several."""
    shown = count(1)

    def show(alert: Alert) -> None:
        if not name and (number := next(shown)) <= SHOWN_ALERTS + 1:
            line = f"{alert.time:%Y-%m-%d %H:%M} {alert.status.upper()} {alert.kind}: {alert.message}"
            style = "red" if alert.status == "firing" else "green"
            console.print(line if number <= SHOWN_ALERTS else "More alerts are in the report.", style=style)

    check_policy(model, policy)
    out.mkdir(parents=True, exist_ok=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(f"Replaying {name}", total=1)
        run = replay(timeline, model, policy, lambda share: progress.update(bar, completed=share), show)
    assessed = Assessed(name, run)
    write_run(out, run, summarise(run), render_report(run_report([assessed])))
    return assessed


def show_report(report: Report, out: Path) -> None:
    """The findings and the main tables. The page has the rest."""
    console.print()
    for sentence in report.findings:
        console.print(f"- {sentence}")
    for table in report.lead_tables or [report.class_table]:
        show_table(table)
    console.print(f"\nThe report is {out / 'report.html'}. {NOTICE}")
