"""``coverwatch erase``"""

from __future__ import annotations

import sys
from typing import Any

import click

from coverwatch.cli.operating import attached, operator_options
from coverwatch.errors import CoverwatchError


@click.command()
@click.argument("stay")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@operator_options
def erase(stay: str, yes: bool, **options: Any) -> None:
    """Erase one stay's readings, sets, scores and gateway entry from Redis, for good.

    Coverage totals stand. Kafka keeps the stay's messages until its retention removes them.
    """
    if not yes and sys.stdin.isatty():
        click.confirm(f"Erase stay {stay!r} from Redis?", abort=True)

    from coverwatch.producers.gateway.directory import Directory

    with attached(options) as live:
        charted = Directory(live.store).erase(stay.strip())
        if not (live.actions.erase(stay.strip()) or charted):
            raise CoverwatchError("Redis holds nothing under this stay id, so nothing was erased")
    click.echo("Erased from Redis. Kafka and Redis's own files keep copies for a time: see docs/privacy.md.")
