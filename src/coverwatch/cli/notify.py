"""``coverwatch notify``"""

from __future__ import annotations

import os
import signal
from collections.abc import Callable
from pathlib import Path
from threading import Event
from typing import Any

import click

from coverwatch.cli.connection import load_settings
from coverwatch.cli.logs import log_option
from coverwatch.cli.operating import operator_options
from coverwatch.cli.options import Command


def _once(_context: click.Context, _option: click.Parameter, urls: tuple[str, ...]) -> str | None:
    if len(urls) > 1:
        raise click.BadParameter("give it once; name several receivers in a --receivers file")
    return urls[0] if urls else None


def _url_option(name: str, about: str) -> Callable[[Command], Command]:
    variable = f"COVERWATCH_{name.upper()}_URL"
    return click.option(
        f"--{name}",
        metavar="URL",
        multiple=True,
        callback=_once,
        envvar=variable,
        show_envvar=True,
        help=about,
    )


@click.command()
@_url_option("webhook", "Post each alert here as JSON.")
@_url_option("alertmanager", "An Alertmanager, such as http://127.0.0.1:9093.")
@click.option(
    "--receivers", type=click.Path(path_type=Path, dir_okay=False), help="A TOML file of receivers."
)
@_url_option("dashboard", "The dashboard's address, to link each alert to its evidence.")
@log_option
@operator_options
def notify(
    webhook: str | None,
    alertmanager: str | None,
    receivers: Path | None,
    dashboard: str | None,
    **options: Any,
) -> None:
    """Send the service's alerts to webhooks, Slack and Alertmanager, until stopped.

    A receiver that is down gets them all when it is back. Slack's URL is a password, so it has no option:
    put it in COVERWATCH_SLACK_URL or the file.
    """
    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())

    from coverwatch.consumers.notify import courier
    from coverwatch.consumers.notify.payloads import Payloads
    from coverwatch.consumers.notify.receivers import read_receivers, web_address

    slack = os.environ.get("COVERWATCH_SLACK_URL")
    named = read_receivers(receivers, {"webhook": webhook, "slack": slack, "alertmanager": alertmanager})
    try:
        link = dashboard and str(web_address(dashboard).copy_with(userinfo=b""))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--dashboard") from None
    settings = load_settings(**options)
    courier.notify(named, settings.connect_redis(), Payloads(settings.namespace, link), stop)
