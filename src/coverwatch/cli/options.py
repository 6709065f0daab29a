"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from coverwatch.errors import CoverwatchError
from coverwatch.schema.times import parse_duration

Command = TypeVar("Command", bound=Callable[..., Any])


def duration(text: str) -> int:
    """A click type: seconds, from text such as ``24h``."""
    try:
        return parse_duration(text)
    except CoverwatchError as error:
        raise click.BadParameter(str(error)) from None


speed_option = click.option(
    "--speed",
    type=click.FloatRange(0, min_open=True),
    help="With --kafka: simulated hours a second.  [default: as fast as possible]",
)


def policy_options(command: Command) -> Command:
    """Adds ``model``, ``alpha``, ``frozen`` and ``preset``. Each is ``None`` unless it was given."""
    options = [
        click.option(
            "--model", type=click.Path(path_type=Path), help="A model folder.  [default: shipped sepsis]"
        ),
        click.option(
            "--alpha", type=float, help="Share of each class's hours that may be missed.  [default: 0.1]"
        ),
        click.option(
            "--frozen", is_flag=True, default=None, help="No learning or recalibration; alerts stay on."
        ),
        click.option(
            "--preset",
            type=click.Choice(["default", "paper"], case_sensitive=False),
            help="'paper' runs the CMA paper's equations 4 to 8 as written, for comparison.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command
