"""``coverwatch demo``."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from coverwatch.cli.connection import kafka_options
from coverwatch.cli.options import speed_option


@click.command()
@click.option(
    "--out", type=click.Path(path_type=Path, file_okay=False), help="The run folder.  [default: runs/demo]"
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@speed_option
@kafka_options
def demo(out: Path | None, seed: int, speed: float | None, **connection: Any) -> None:
    """Watch a synthetic ward shift, the alert fire, and coverage recover.

    It needs no download and no server. With --kafka, the ward is sent to a running service instead.
    """
    from coverwatch.cli.running import console, run_and_write, send, sends
    from coverwatch.evaluation.demo import SHIFT_AT, STAYS, calibrated_on_ward, demo_timeline
    from coverwatch.evaluation.folder import claim, holds_synthetic_run
    from coverwatch.model.folder import Model
    from coverwatch.schema.times import to_datetime
    from coverwatch.streaming.policy import Policy

    model = Model.load()
    timeline = demo_timeline(model, seed)
    if sends(connection, speed, out=out):
        send(timeline, speed, connection)
        return
    out = out or Path("runs", "demo")
    claim(out, overwrite=holds_synthetic_run(out))
    shift = to_datetime(int(timeline.admitted[SHIFT_AT]))
    console.print(f"SYNTHETIC DATA: {STAYS:,} invented stays, labelled a day after discharge.", style="bold")
    console.print(f"From {shift:%Y-%m-%d}, the signs of sepsis are masked in new patients.\n")
    run_and_write(timeline, calibrated_on_ward(model, seed), Policy(), out, shifts=[shift])
