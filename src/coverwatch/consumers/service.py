"""The service: a worker, started again after any fault that can pass."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import closing, nullcontext

import kafka.errors
import redis.exceptions
import river.drift  # noqa: F401  The engine would import it mid-stream, and stall the loop for seconds.

from coverwatch.consumers.continuity import Continuity
from coverwatch.consumers.group import Group
from coverwatch.consumers.settings import Settings
from coverwatch.consumers.stages import SiteStage, StayStage
from coverwatch.consumers.trainer import Trainer
from coverwatch.consumers.worker import REMIND_SECONDS, Worker
from coverwatch.errors import CoverwatchError
from coverwatch.model.folder import Model
from coverwatch.model.outputs import load_model
from coverwatch.producers.publisher import Publisher
from coverwatch.producers.settings import KafkaUnreachableError
from coverwatch.producers.topics import create_topics
from coverwatch.state.redis_outbox import Outbox
from coverwatch.state.redis_settings import check_safety
from coverwatch.state.redis_store import FencedError, RedisStore

log = logging.getLogger(__name__)

RETRY_SECONDS = 1

_FAULTS = (FencedError, KafkaUnreachableError, kafka.errors.KafkaError, redis.exceptions.RedisError)

_LASTING = (
    kafka.errors.AuthorizationError,
    kafka.errors.InvalidSessionTimeoutError,
    kafka.errors.MessageSizeTooLargeError,
    kafka.errors.SaslAuthenticationFailedError,
    kafka.errors.UnsupportedCodecError,
    kafka.errors.UnsupportedVersionError,
    redis.exceptions.AuthenticationError,
    redis.exceptions.NoPermissionError,
)
"""Faults that waiting will not cure."""


class Service:
    def __init__(self, settings: Settings) -> None:
        """Check the model and both servers and create the topics, or say why it cannot start."""
        self._settings = settings
        self._client = client = settings.connect_redis()
        model, policy, namespace = load_model(settings.model), settings.policy, settings.namespace
        self._continuity = Continuity(settings, model, client)
        try:
            create_topics(settings)
            self._continuity.read_outputs()
            self._continuity.check_servers()
            check_safety(client)
        except (kafka.errors.KafkaError, redis.exceptions.RedisError) as error:
            raise CoverwatchError(_describe(error)) from None
        stages = (
            SiteStage(model, policy, RedisStore(client, namespace)),
            StayStage(model, policy, RedisStore(client, namespace), settings.cached_stays),
        )
        self._stages = {settings.topic(topic): stage for stage in stages for topic in stage.topics}
        self._trainer = None
        if policy.refreshes and isinstance(model, Model):
            self._trainer = Trainer(settings, model, RedisStore(client, namespace, cached=0))
        log.info("Serving %r with model %s.", namespace, model.version)

    def run(self, stopping: Callable[[], bool]) -> None:
        """Work until ``stopping``. The batch in hand is committed and published first."""
        with self._trainer or nullcontext():
            self._persist(stopping)
        log.info("Stopped.")

    def _persist(self, stopping: Callable[[], bool]) -> None:
        said, said_at = "", 0.0
        while not stopping():
            try:
                self._work(stopping, after_fault=bool(said))
            except _LASTING as error:
                raise CoverwatchError(_describe(error)) from None
            except _FAULTS as error:
                fault = _describe(error)
                if fault != said or time.monotonic() > said_at + REMIND_SECONDS:
                    said, said_at = fault, time.monotonic()
                    log.warning(
                        "%s. Nothing is lost; trying again.", fault[0].upper() + fault[1:].rstrip(".")
                    )
                time.sleep(RETRY_SECONDS)

    def _work(self, stopping: Callable[[], bool], after_fault: bool) -> None:
        self._client.ping()  # Joining shakes up the whole group, so it waits until Redis is back.
        if after_fault:
            self._continuity.read_outputs()
        outbox = Outbox(self._client, self._settings.namespace)
        with closing(Publisher(self._settings)) as publisher, closing(Group(self._settings)) as group:
            Worker(self._stages, group, publisher, outbox, self._continuity).run(stopping)


def _describe(error: Exception) -> str:
    match error:
        case FencedError():
            return "this worker's partitions have gone to another, or Redis has lost its last commits"
        case kafka.errors.InvalidSessionTimeoutError():
            return "the Kafka cluster does not allow this value of session_seconds"
        case kafka.errors.MessageSizeTooLargeError():
            return "Kafka refuses a message as too large; set max.message.bytes to 1 MiB, 16 for outcomes"
        case kafka.errors.KafkaError():
            return f"Kafka failed with {type(error).__name__}"
        case redis.exceptions.OutOfMemoryError():
            return "Redis is full; raise its maxmemory"
        case redis.exceptions.ResponseError():
            # Its text can quote a command, and so a stay's id.
            return f"Redis refused a command with {type(error).__name__}"
        case redis.exceptions.RedisError():
            return f"the connection to Redis failed: {error}"
    return str(error)
