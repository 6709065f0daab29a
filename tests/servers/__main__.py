"""``python -m tests.servers`` runs Kafka and Redis on loopback until Ctrl-C, then deletes their data."""

import contextlib
import signal
import tempfile
from pathlib import Path

import click

from tests.servers.kafka import Kafka
from tests.servers.process import NotInstalledError
from tests.servers.redis import Redis


@click.command(help=__doc__)
@click.option("--kafka-port", default=9092, show_default=True)
@click.option("--redis-port", default=6379, show_default=True)
def main(kafka_port, redis_port):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with (
            contextlib.suppress(KeyboardInterrupt),
            tempfile.TemporaryDirectory() as folder,
            Redis(Path(folder, "redis"), port=redis_port) as redis,
            Kafka(Path(folder, "kafka"), port=kafka_port) as kafka,
        ):
            click.echo(f"Ready: coverwatch serve --kafka {kafka.address} --redis {redis.url}")
            kafka.process.wait()
    except (NotInstalledError, RuntimeError) as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
