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
    from coverwatch.cli.running import run_and_write, send, sends, show_report, show_shifts
    from coverwatch.cli.terminal import console
    from coverwatch.evaluation.demo import STAYS, calibrated_on_ward, demo_timeline
    from coverwatch.evaluation.folder import check_free, holds_synthetic_run
    from coverwatch.model.folder import Model
    from coverwatch.streaming.policy import Policy
    from coverwatch.web.run_report import run_report

    to_kafka = sends(connection, speed, out=out)
    out = out or Path("runs", "demo")
    check_free(out, overwrite=to_kafka or holds_synthetic_run(out))
    model = Model.load()
    timeline = demo_timeline(model, seed)
    console.print(f"SYNTHETIC DATA: {STAYS:,} invented stays, labelled a day after discharge.", style="bold")
    show_shifts(timeline)
    if to_kafka:
        send(timeline, speed, connection)
    else:
        show_report(
            run_report(
                [run_and_write(timeline, calibrated_on_ward(model, seed), Policy(refresh="off"), out)]
            ),
            out,
        )
