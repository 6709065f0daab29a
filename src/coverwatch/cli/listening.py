"""The options that say where an HTTP server listens. Tokens, like passwords, have no option."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import click

from coverwatch.cli.options import Command, together

_FILE = click.Path(path_type=Path, dir_okay=False)


def http_options(port: int) -> Callable[[Command], Command]:
    """``port`` is only shown. The default itself belongs to the command's settings."""
    return together(
        click.option(
            "--http-host",
            metavar="ADDRESS",
            help="Any but loopback needs COVERWATCH_READ_TOKEN and _WRITE_TOKEN.  [default: 127.0.0.1]",
        ),
        click.option("--http-port", type=int, help=f"0 takes any free port.  [default: {port}]"),
        click.option(
            "--http-names", metavar="NAMES", help="Host names of a proxy in front, separated by commas."
        ),
        click.option("--http-cert-file", type=_FILE, help="Serve HTTPS with this certificate."),
        click.option("--http-key-file", type=_FILE, help="Its key."),
    )
