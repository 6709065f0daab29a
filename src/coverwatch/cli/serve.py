"""``coverwatch serve``"""

from __future__ import annotations

import gc
import signal
from typing import Any

import click

from coverwatch.cli.connection import kafka_options, load_settings, redis_options
from coverwatch.cli.logs import log_option
from coverwatch.cli.options import policy_options


@click.command()
@policy_options
@kafka_options
@redis_options
@log_option
@click.option(
    "--accept-loss",
    is_flag=True,
    default=None,
    help="Carry on from what is left when Redis is empty or Kafka has dropped unread records.",
)
def serve(**options: Any) -> None:
    """Run the stay and site consumers on Kafka and Redis.

    Start several to share the load. Without --kafka and --redis, it looks on this machine at the usual
    ports. Any option can also be a COVERWATCH_* variable, or a key in the --config file.
    """
    # Set before the slow imports, so that a worker that is still starting stops cleanly too.
    signals: list[int] = []

    def stop(number: int, _frame: object) -> None:
        signals.append(number)
        signal.signal(number, signal.SIG_DFL)  # A second one ends it at once, which is also safe.

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    settings = load_settings(**options)

    import torch

    from coverwatch.consumers.service import Service

    torch.set_num_threads(1)  # More cores are used by more workers.
    service = Service(settings)
    # A batch is many short-lived objects and few cycles. Untuned, the collector takes a quarter of the CPU.
    gc.freeze()
    gc.set_threshold(100_000)
    service.run(lambda: bool(signals))
