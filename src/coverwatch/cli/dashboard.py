"""``coverwatch dashboard``"""

from __future__ import annotations

import gc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event
from typing import Any, ClassVar

import click

from coverwatch.cli.listening import http_options
from coverwatch.cli.logs import log_option
from coverwatch.cli.operating import operator_options

PORT = 8700


@click.command()
@click.option("--demo", is_flag=True, help="Show a synthetic ward, played here. It needs no server.")
@click.option(
    "--speed",
    type=click.FloatRange(0.001, 1_000),
    help="With --demo: simulated hours a second.  [default: 2]",
)
@http_options(PORT)
@log_option
@operator_options
def dashboard(demo: bool, speed: float | None, **options: Any) -> None:
    """Serve the dashboard of a running service, with its JSON routes and Prometheus metrics."""
    if demo and (options["redis"] or options["namespace"]):
        raise click.UsageError(
            "--demo shows a ward of its own, so it does not go with --redis or --namespace"
        )
    if speed is not None and not demo:
        raise click.UsageError("--speed needs --demo")

    import torch
    from pydantic import Field

    from coverwatch.consumers.attachment import Attachment
    from coverwatch.consumers.settings import Settings
    from coverwatch.web.dashboard.app import Dashboard
    from coverwatch.web.dashboard.demo import Demo
    from coverwatch.web.security import Guard, WebServer
    from coverwatch.web.settings import WebSettings

    class DashboardSettings(Settings, WebSettings):
        model_config = Settings.model_config
        table: ClassVar[str] = "dashboard"

        http_port: int = Field(default=PORT, ge=0, le=65_535)

    settings = DashboardSettings.load(**options)
    torch.set_num_threads(1)
    ward = Demo() if demo else None
    server = WebServer(
        Guard(Dashboard(ward, ward.note) if ward else Dashboard(Attachment(settings)), settings)
    )
    click.echo(f"The dashboard{' of a SYNTHETIC ward' * demo} is at {server.url}. Ctrl-C stops it.")
    gc.freeze()  # Or now and then a page waits while the collector walks through all of torch.
    stop = Event()
    with ThreadPoolExecutor(1) as pool:
        playing = pool.submit(ward.play, speed or 2, stop) if ward else None
        if playing:  # A demo that fails must not stand still as if all were well.
            playing.add_done_callback(lambda done: setattr(server, "should_exit", bool(done.exception())))
        try:
            with suppress(KeyboardInterrupt):
                server.run()
        finally:
            stop.set()
            if playing:
                playing.result()
