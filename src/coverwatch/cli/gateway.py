"""``coverwatch gateway``"""

from __future__ import annotations

import logging
import signal
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coverwatch.cli.connection import kafka_options, redis_options
from coverwatch.cli.listening import http_options
from coverwatch.cli.logs import log_option

if TYPE_CHECKING:
    from coverwatch.consumers.attachment import Source

log = logging.getLogger(__name__)

_FILE = click.Path(path_type=Path, dir_okay=False)


@click.command()
@click.option("--site", help="The site of FHIR and HL7 feeds that name no other.  [default: default]")
@click.option("--facilities", metavar="FACILITY=SITE,...", help="Take each HL7 message's site from MSH-4.")
@click.option("--units", metavar="NAME,...", help="Monitor only these units.  [default: the whole visit]")
@click.option("--codes", type=_FILE, help="A table of local codes: system, code, and variable or label.")
@click.option("--timezone", metavar="ZONE", help="For HL7 times without an offset, such as Europe/Oslo.")
@click.option("--processing-id", metavar="P|T|D", help="The MSH-11 that messages must have.  [default: P]")
@click.option(
    "--max-rate", type=float, help="Requests or messages a second from one address.  [default: 2000]"
)
@http_options(8710)
@click.option(
    "--mllp-host",
    metavar="ADDRESS",
    help="Any but loopback needs --mllp-client-ca-file or --mllp-senders.  [default: 127.0.0.1]",
)
@click.option("--mllp-port", type=int, help="0 takes any free port.  [default: 2575]")
@click.option(
    "--mllp-senders", metavar="ADDRESS,...", help="The only addresses or networks that may connect."
)
@click.option("--mllp-cert-file", type=_FILE, help="Serve MLLP over TLS with this certificate.")
@click.option("--mllp-key-file", type=_FILE, help="Its key.")
@click.option("--mllp-client-ca-file", type=_FILE, help="Require a client certificate from this authority.")
@kafka_options
@redis_options
@log_option
def gateway(**options: Any) -> None:
    """Take bedside feeds into Kafka: FHIR R4 and JSON over HTTP, HL7 v2 over MLLP.

    A sender is acknowledged once Kafka has the data. Any option can also be a COVERWATCH_* variable, or a
    key in the --config file.
    """
    from coverwatch.producers.gateway.desk import Desk
    from coverwatch.producers.gateway.intake import Intake, KafkaLink
    from coverwatch.producers.gateway.mllp import MllpServer
    from coverwatch.producers.topics import create_topics
    from coverwatch.schema.times import DAY
    from coverwatch.state.redis_store import RedisStore
    from coverwatch.web.gateway import GatewaySettings, gateway_app
    from coverwatch.web.gateway_predictions import Predictions
    from coverwatch.web.security import WebServer

    logging.getLogger("kafka").propagate = False
    settings = GatewaySettings.load(**options)

    @cache
    def source() -> Source:
        from coverwatch.consumers.attachment import Attachment

        return Attachment(settings)

    with settings.connect_redis() as client, closing(KafkaLink(settings)) as kafka:
        store, keep = RedisStore(client, settings.namespace), round(settings.label_wait_days * DAY)
        desk = Desk(settings, Intake(settings, store, kafka.publish, keep), kafka.check)
        create_topics(settings)
        mllp = MllpServer(desk)
        server = WebServer(gateway_app(settings, desk, Predictions(source, settings.same_issuers), mllp))
        log.info("Listening at %s and, for MLLP, at %s.", server.url, mllp.address)
        # Once it has stopped, the server raises the signal again, which must not kill the process.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(server, "should_exit", True))
        server.run()
    log.info("Stopped.")
