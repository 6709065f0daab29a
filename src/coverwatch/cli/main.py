"""The entry point, and the one place where an error becomes a line and an exit code."""

from __future__ import annotations

import sys
from typing import NoReturn

import click

from coverwatch.cli.backfill import backfill
from coverwatch.cli.calibrate import calibrate
from coverwatch.cli.compare import compare
from coverwatch.cli.dashboard import dashboard
from coverwatch.cli.dead_letters import dead_letters
from coverwatch.cli.demo import demo
from coverwatch.cli.erase import erase
from coverwatch.cli.evaluate import evaluate
from coverwatch.cli.explain import explain
from coverwatch.cli.fetch import fetch
from coverwatch.cli.gateway import gateway
from coverwatch.cli.inspect import inspect
from coverwatch.cli.notify import notify
from coverwatch.cli.replay import replay
from coverwatch.cli.report import report
from coverwatch.cli.serve import serve
from coverwatch.cli.status import status
from coverwatch.cli.train import train
from coverwatch.cli.versions import approve, rollback, versions
from coverwatch.errors import CoverwatchError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="coverwatch")
def cli() -> None:
    """Prediction sets for ICU stays, and alerts when their coverage fails.

    Research software, not a medical device.
    """


cli.add_command(approve)
cli.add_command(backfill)
cli.add_command(calibrate)
cli.add_command(dashboard)
cli.add_command(dead_letters)
cli.add_command(compare)
cli.add_command(demo)
cli.add_command(erase)
cli.add_command(explain)
cli.add_command(fetch)
cli.add_command(gateway)
cli.add_command(inspect)
cli.add_command(evaluate)
cli.add_command(notify)
cli.add_command(replay)
cli.add_command(report)
cli.add_command(rollback)
cli.add_command(serve)
cli.add_command(status)
cli.add_command(train)
cli.add_command(versions)


def _fail(message: str, code: int) -> NoReturn:
    click.echo(f"coverwatch: {' '.join(message.split())}", err=True)
    sys.exit(code)


def main() -> None:
    try:
        sys.exit(cli.main(prog_name="coverwatch", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        _fail("interrupted", 130)
    except (CoverwatchError, OSError) as error:
        _fail(str(error), 1)
