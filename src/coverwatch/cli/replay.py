"""``coverwatch replay``."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from coverwatch.cli.connection import kafka_options
from coverwatch.cli.options import duration, policy_options, speed_option


@click.command()
@click.argument("data", type=click.Path(path_type=Path, exists=True))
@click.option("--out", type=click.Path(path_type=Path, file_okay=False), help="The run folder to write.")
@click.option("--overwrite", is_flag=True, help="Replace a run that is already there.")
@policy_options
@click.option(
    "--label-delay", type=duration, default="24h", show_default=True, help="From discharge to label."
)
@click.option("--admissions-per-hour", type=float, default=10, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="For the admission times.")
@speed_option
@kafka_options
def replay(
    data: Path,
    out: Path | None,
    overwrite: bool,
    model: Path | None,
    alpha: float | None,
    frozen: bool | None,
    preset: str | None,
    label_delay: int,
    admissions_per_hour: float,
    seed: int,
    speed: float | None,
    **connection: Any,
) -> None:
    """Replay recorded stays as a live stream.

    DATA is a folder, archive or file. With --out the monitor runs in this process; with --kafka the stream
    is sent to a running service.
    """
    if not (out or any(value is not None for value in connection.values())):
        raise click.UsageError("give --out RUN to monitor here, or --kafka HOST:PORT to feed a service")

    from coverwatch.cli.running import run_and_write, send, sends
    from coverwatch.datasets.read import read_cohort
    from coverwatch.evaluation.folder import claim
    from coverwatch.model.folder import Model
    from coverwatch.simulation.timeline import Schedule, Timeline
    from coverwatch.streaming.policy import Policy

    to_kafka = sends(connection, speed, out=out, model=model, alpha=alpha, frozen=frozen, preset=preset)
    policy = Policy.of(alpha=alpha, frozen=frozen, preset=preset)
    schedule = Schedule(admissions_per_hour, label_delay, seed)
    if to_kafka:
        cohort = read_cohort(data)
        send(Timeline(cohort, cohort.variables, schedule), speed, connection)
        return
    assert out is not None
    loaded = Model.load(model)
    claim(out, overwrite)
    run_and_write(Timeline(read_cohort(data), loaded.variables, schedule), loaded, policy, out)
