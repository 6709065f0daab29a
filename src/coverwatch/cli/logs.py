"""One log format for every long-running command. A record is one line, whatever text it quotes."""

from __future__ import annotations

import json
import logging
import sys
import traceback
from datetime import UTC, datetime

import click


def printable(text: str) -> str:
    """Text that cannot begin a line or steer a terminal.

    >>> print(printable("north\\n\\x1b[2Jé"))
    north\\n\\x1b[2Jé
    """
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


class Formatter(logging.Formatter):
    def __init__(self, command: str, as_json: bool) -> None:
        super().__init__()
        self._command, self._as_json = command, as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname, "command": self._command, "logger": record.name}
        line |= {"message": record.getMessage().strip(), **getattr(record, "fields", {})}
        if record.exc_info and record.exc_info[0]:
            # An exception's own text is left out, since it could quote a record.
            line["error"] = record.exc_info[0].__name__
            line["trace"] = "".join(traceback.format_tb(record.exc_info[2]))
        if self._as_json:
            return json.dumps(line, default=str)
        parts = ("time", "level", "message", "error", "trace")
        return printable(" ".join(line[part] for part in parts if part in line))


def _start(context: click.Context, _option: click.Parameter, chosen: str | None) -> None:
    handler = logging.StreamHandler()
    as_json = chosen == "json" if chosen else not sys.stderr.isatty()
    handler.setFormatter(Formatter(context.info_name or "", as_json))
    logging.basicConfig(handlers=[handler], level=logging.INFO, force=True)
    logging.captureWarnings(True)


log_option = click.option(
    "--log-format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    envvar="COVERWATCH_LOG_FORMAT",
    expose_value=False,
    callback=_start,
    help="[default: text on a terminal, else json]",
)
"""Put on a command, it sets up the log before the command runs."""
