"""The options that say where Kafka and Redis are.

All default to ``None``, so that variables and the file can fill them. Passwords have no option, since
other users of a machine can read a command line.
"""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coverwatch.cli.options import together

if TYPE_CHECKING:
    from coverwatch.consumers.settings import Settings

_FILE = click.Path(path_type=Path, dir_okay=False)


kafka_options = together(
    click.option("--kafka", metavar="HOST:PORT", help="Kafka's bootstrap servers, separated by commas."),
    click.option("--config", type=_FILE, help="A TOML file of settings."),
    click.option("--namespace", help="The start of topic names and Redis keys.  [default: coverwatch]"),
    click.option("--partitions", type=int, help="For each topic that has to be created.  [default: 6]"),
    click.option("--kafka-tls/--no-kafka-tls", default=None, help="Use TLS. A certificate file implies it."),
    click.option("--kafka-ca-file", type=_FILE, help="Trust this authority instead of the system's."),
    click.option("--kafka-cert-file", type=_FILE, help="A client certificate."),
    click.option("--kafka-key-file", type=_FILE, help="Its key."),
    click.option("--kafka-sasl", metavar="MECHANISM", help="PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."),
    click.option("--kafka-username", help="For SASL. The password goes in COVERWATCH_KAFKA_PASSWORD."),
)

redis_options = together(
    click.option("--redis", metavar="URL", help="redis://host:port/db, or rediss://host:port/db for TLS."),
    click.option("--redis-username", help="The password goes in COVERWATCH_REDIS_PASSWORD."),
    click.option("--redis-ca-file", type=_FILE, help="Trust this authority as well as the system's."),
    click.option("--redis-cert-file", type=_FILE, help="A client certificate."),
    click.option("--redis-key-file", type=_FILE, help="Its key."),
)


def load_settings(**options: Any) -> Settings:
    """Settings from these options, the environment and the file. They serve as ``KafkaSettings`` too."""
    from coverwatch.consumers.settings import Settings

    # The client logs every retry. What matters of that reaches the user as one line of ours.
    logging.getLogger("kafka").propagate = False
    return Settings.load(**options)
