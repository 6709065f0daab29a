"""What ``replay`` and ``demo`` share: run a timeline, show it, and write the run folder."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from coverwatch.cli.connection import load_settings
from coverwatch.datasets.cohort import Cohort
from coverwatch.evaluation.folder import write_run
from coverwatch.evaluation.replay import replay
from coverwatch.evaluation.summary import summarise
from coverwatch.model.folder import Model
from coverwatch.schema.messages import Alert
from coverwatch.simulation.timeline import Timeline
from coverwatch.streaming.policy import Policy
from coverwatch.web.report import render_report
from coverwatch.web.run_report import run_report

# Site and class names are users' text, so nothing that is printed is read as markup.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def sends(connection: Mapping[str, Any], speed: float | None, **local: Any) -> bool:
    """Whether the options ask for a feed into Kafka. ``local`` are those that only a run here can use."""
    to_kafka = any(value is not None for value in connection.values())
    if to_kafka and (given := [name for name, value in local.items() if value is not None]):
        raise click.UsageError(
            f"--{given[0]} does not go with --kafka: there the service does the monitoring"
        )
    if speed is not None and not to_kafka:
        raise click.UsageError("--speed needs --kafka")
    return to_kafka


def send(timeline: Timeline, speed: float | None, connection: Mapping[str, Any]) -> None:
    from coverwatch.producers.feed import feed

    _show_unused(timeline.cohort)
    sent = feed(timeline, load_settings(**connection), speed)
    console.print(f"Sent {sent:,} messages for {len(timeline.cohort):,} stays of {timeline.cohort.name}.")


def run_and_write(
    timeline: Timeline, model: Model, policy: Policy, out: Path, shifts: Sequence[datetime] = ()
) -> None:
    _show_unused(timeline.cohort)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Replaying", total=1)
        run = replay(
            timeline, model, policy, lambda share: progress.update(bar, completed=share), _show_alert
        )
    summary = summarise(run)
    write_run(out, run, summary, render_report(run_report(run)))
    _show_summary(summary)
    console.print(f"\nThe report is {out / 'report.html'}. {summary['notice']}")


def _show_unused(cohort: Cohort) -> None:
    if cohort.unknown:
        console.print(f"Unknown columns, not used: {', '.join(cohort.unknown)}", style="yellow")
    if cohort.dropped:
        counts = ", ".join(f"{name} {count:,}" for name, count in cohort.dropped.most_common())
        console.print(f"Impossible values dropped: {counts}")


def _show_alert(alert: Alert) -> None:
    style = "red" if alert.status == "firing" else "green"
    console.print(
        f"{alert.time:%Y-%m-%d %H:%M} {alert.status.upper()} {alert.kind}: {alert.message}", style=style
    )


def _show_summary(summary: Mapping[str, Any]) -> None:
    table = Table("class", "stays", "hours", "coverage", "95% interval", "set size", box=None)
    for name, c in summary["classes"].items():
        figures = ["no data yet"]
        if c["hours"]:
            low, high = c["coverage_interval"]
            figures = [f"{c['coverage']:.1%}", f"{low:.1%} to {high:.1%}", f"{c['mean_set_size']:.2f}"]
        table.add_row(name, f"{c['stays']:,}", f"{c['hours']:,}", *figures)
    console.print(
        f"\n{summary['predictions']:,} predictions; the target is {summary['target']:.1%} for each class."
    )
    console.print(table)
    for reason, count in summary["data"]["rejected_events"].items():
        console.print(f"Refused {count:,} events: {reason}")
