"""How to reach Kafka."""

from __future__ import annotations

import logging
import re
import ssl
from collections.abc import Callable
from typing import Any, Literal, Self, TypeVar

from kafka.errors import KafkaError, SaslAuthenticationFailedError
from pydantic import Field, FilePath, SecretStr, field_validator, model_validator

from coverwatch.errors import CoverwatchError
from coverwatch.state.namespace import Namespaced

CONNECT_SECONDS = 5
REQUEST_SECONDS = 10

Client = TypeVar("Client")


class KafkaUnreachableError(CoverwatchError):
    pass


class KafkaSettings(Namespaced):
    kafka: str = "127.0.0.1:9092"
    """Bootstrap servers, separated by commas."""
    kafka_tls: bool = False
    """Naming any certificate file turns it on as well."""
    kafka_ca_file: FilePath | None = None
    kafka_cert_file: FilePath | None = None
    kafka_key_file: FilePath | None = None
    kafka_sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    partitions: int = Field(default=6, ge=1, le=1_000)
    """For each topic that has to be created. No more workers than this can share the load."""
    replication_factor: int | None = Field(default=None, ge=1, le=100)
    """Left out, it is the cluster's default."""

    @field_validator("kafka", mode="before")
    @classmethod
    def _servers(cls, value: object) -> str:
        servers = [
            str(part).strip() for part in (value if isinstance(value, list) else str(value).split(","))
        ]
        for server in servers:
            match = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::(\d+))?", server)
            if not match or int(match[1] or 0) > 65_535:
                raise ValueError("expected host:port, or several separated by commas")
        return ",".join(servers)

    @field_validator("kafka_sasl", mode="before")
    @classmethod
    def _any_case(cls, value: object) -> object:
        return value.upper() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _complete_kafka_credentials(self) -> Self:
        sasl = self.kafka_sasl, self.kafka_username, self.kafka_password
        if any(sasl) and not all(sasl):
            raise ValueError("SASL needs all of kafka_sasl, kafka_username and kafka_password")
        if self.kafka_key_file and not self.kafka_cert_file:
            raise ValueError("kafka_key_file needs kafka_cert_file")
        return self

    def topic(self, name: str) -> str:
        return f"{self.namespace}.{name}"

    def connect_kafka(self, client: Callable[..., Client], **options: Any) -> Client:
        """A kafka-python consumer, producer or admin client that has reached the cluster."""
        # The client retries until its time is up, and only its log says what went wrong.
        witness, logger = _Witness(), logging.getLogger("kafka.net")
        logger.addHandler(witness)
        try:
            return client(
                bootstrap_servers=self.kafka.split(","),
                client_id="coverwatch",
                bootstrap_timeout_ms=CONNECT_SECONDS * 1000,
                request_timeout_ms=REQUEST_SECONDS * 1000,
                reconnect_backoff_max_ms=1000,
                **self._security(),
                **options,
            )
        except KafkaError as error:
            raise self._explain([*witness.causes, error]) from None
        finally:
            logger.removeHandler(witness)

    def _explain(self, causes: list[Exception]) -> CoverwatchError:
        refused = "refused the user name or password"
        if any(isinstance(cause, SaslAuthenticationFailedError) for cause in causes):
            return CoverwatchError(f"Kafka at {self.kafka} {refused}")
        # A broker hangs up right after its refusal, and over TLS the client often sees only that.
        if self.kafka_password and "socket disconnected" in str(causes[0]):
            return KafkaUnreachableError(
                f"Kafka at {self.kafka} hung up: it {refused}, or expects other TLS or SASL settings"
            )
        return KafkaUnreachableError(
            f"cannot reach Kafka at {self.kafka} ({causes[0]}); check the address, TLS and SASL settings"
        )

    def _security(self) -> dict[str, Any]:
        options: dict[str, Any] = {}
        if self.kafka_tls or self.kafka_ca_file or self.kafka_cert_file:
            options.update(security_protocol="SSL", ssl_context=self._tls_context())
        if self.kafka_password:
            options.update(
                security_protocol="SASL_SSL" if options else "SASL_PLAINTEXT",
                sasl_mechanism=self.kafka_sasl,
                sasl_plain_username=self.kafka_username,
                sasl_plain_password=_Masked(self.kafka_password.get_secret_value()),
            )
        return options

    def _tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.kafka_ca_file)
            if self.kafka_cert_file:
                context.load_cert_chain(self.kafka_cert_file, self.kafka_key_file, password="")
        except OSError as error:
            raise CoverwatchError(f"Kafka's certificate files must be unencrypted PEM: {error}") from None
        return context


class _Masked(str):
    """kafka-python logs its whole configuration at DEBUG."""

    def __repr__(self) -> str:
        return "'***'"


class _Witness(logging.Handler):
    """Keeps the exceptions that are logged."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.causes: list[Exception] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.causes += (arg for arg in record.args or () if isinstance(arg, Exception))
