"""``coverwatch replay``."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from coverwatch.cli.connection import kafka_options
from coverwatch.cli.data import DataOptions, data_options
from coverwatch.cli.options import SHIFTS_HELP, policy_options, scenario_options, speed_option


@click.command(epilog=SHIFTS_HELP)
@click.argument("data", type=click.Path(path_type=Path, exists=True))
@click.option("--out", type=click.Path(path_type=Path, file_okay=False), help="The run folder to write.")
@click.option("--overwrite", is_flag=True, help="Replace a run that is already there.")
@scenario_options
@policy_options
@data_options
@speed_option
@kafka_options
def replay(
    data: Path,
    out: Path | None,
    overwrite: bool,
    model: Path | None,
    reading: DataOptions,
    speed: float | None,
    **options: Any,
) -> None:
    """Replay recorded stays as a live stream, with or without shifts.

    DATA is a folder, archive or file of measurements, or a table of a classifier's outputs. With --out the
    monitor runs in this process. With --kafka the stream is sent to a running service, whose model --model
    then names.
    """
    from coverwatch.cli import running
    from coverwatch.evaluation.folder import check_free
    from coverwatch.simulation.timeline import Timeline
    from coverwatch.streaming.policy import Policy
    from coverwatch.web.run_report import run_report

    scenario, settings = running.take_scenario(options), running.take_policy(options)
    if running.sends(options, speed, out=out, **settings):
        cohort, _ = running.load(data, reading, model)
        timeline = Timeline(cohort, cohort.variables, scenario.schedule, scenario.shifts, checked=False)
        running.show_shifts(timeline)
        running.send(timeline, speed, options)
        return
    if out is None:
        raise click.UsageError("give --out RUN to monitor here, or --kafka HOST:PORT to feed a service")
    policy = Policy.of(**settings)
    check_free(out, overwrite)
    cohort, loaded = running.load(data, reading, model)
    timeline = Timeline(cohort, loaded.variables, scenario.schedule, scenario.shifts)
    running.show_shifts(timeline)
    running.show_report(run_report([running.run_and_write(timeline, loaded, policy, out)]), out)
