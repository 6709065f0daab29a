"""How to reach Redis, and whether it is fit to hold the only copy of the state."""

from __future__ import annotations

import logging
from typing import Any, Self
from urllib.parse import urlsplit

import hiredis
from pydantic import FilePath, SecretStr, field_validator, model_validator
from redis import AuthenticationError, Redis, RedisError, ResponseError
from redis.backoff import NoBackoff
from redis.retry import Retry

from coverwatch.errors import CoverwatchError
from coverwatch.state.namespace import Namespaced

log = logging.getLogger(__name__)

CONNECT_SECONDS = 5
REPLY_SECONDS = 15


class _Packer:
    """redis-py's own first converts each argument in Python, and a commit has many thousands."""

    def pack(self, command: str, *arguments: str | bytes | float) -> list[bytes]:
        # Its stub says a tuple of one.
        return [hiredis.pack_command((*command.split(), *arguments))]  # type: ignore[arg-type]


class RedisSettings(Namespaced):
    redis: SecretStr = SecretStr("redis://127.0.0.1:6379")
    """``redis://host:port/db``, or ``rediss://`` for TLS. It is a secret because it may hold a password."""
    redis_username: str | None = None
    redis_password: SecretStr | None = None
    redis_ca_file: FilePath | None = None
    redis_cert_file: FilePath | None = None
    redis_key_file: FilePath | None = None

    @field_validator("redis")
    @classmethod
    def _url(cls, value: SecretStr) -> SecretStr:
        url = value.get_secret_value()
        url = url if "://" in url else f"redis://{url}"
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("redis", "rediss") and parts.hostname and parts.port != 0
            if valid and int(parts.path.strip("/") or 0) >= 0 and not (parts.query or parts.fragment):
                return SecretStr(url)
        except ValueError:
            pass  # Its message could quote a part of the password.
        raise ValueError("expected redis://host:port/db, or rediss://host:port/db for TLS")

    @model_validator(mode="after")
    def _complete_redis_credentials(self) -> Self:
        if (self.redis_ca_file or self.redis_cert_file) and not self._redis_tls:
            raise ValueError("Redis certificate files need a rediss:// address")
        if self.redis_key_file and not self.redis_cert_file:
            raise ValueError("redis_key_file needs redis_cert_file")
        return self

    @property
    def _redis_tls(self) -> bool:
        return urlsplit(self.redis.get_secret_value()).scheme == "rediss"

    @property
    def redis_address(self) -> str:
        return urlsplit(self.redis.get_secret_value()).netloc.rpartition("@")[2]

    def connect_redis(self) -> Redis:
        tls: dict[str, Any] = {
            "ssl_ca_certs": self.redis_ca_file,
            "ssl_certfile": self.redis_cert_file,
            "ssl_keyfile": self.redis_key_file,
            "ssl_check_hostname": True,
        }
        client = Redis.from_url(
            self.redis.get_secret_value(),
            username=self.redis_username,
            password=self.redis_password and self.redis_password.get_secret_value(),
            socket_connect_timeout=CONNECT_SECONDS,
            socket_timeout=REPLY_SECONDS,
            retry=Retry(NoBackoff(), 1),
            protocol=2,
            command_packer=_Packer(),
            **(tls if self._redis_tls else {}),
        )
        try:
            client.ping()
        except AuthenticationError:
            raise CoverwatchError(
                f"Redis at {self.redis_address} needs another user name or password"
            ) from None
        except RedisError as error:
            raise CoverwatchError(
                f"cannot reach Redis at {self.redis_address} ({error}); check the address and TLS settings"
            ) from None
        return client


def check_safety(client: Redis) -> None:
    """Refuse a Redis that could drop state unnoticed, and warn of one whose loss would be noticed."""
    info = client.info()
    if info.get("cluster_enabled"):
        raise CoverwatchError("Redis Cluster cannot commit many stays in one step; use a single primary")
    if (policy := info.get("maxmemory_policy")) != "noeviction":
        raise CoverwatchError(
            f"Redis may evict state: its maxmemory-policy is {policy}; set it to noeviction"
        )
    if not info.get("aof_enabled"):
        log.warning(
            "Redis has no append-only file. After a restart, its state will have to be rebuilt from what "
            "Kafka still holds. Set appendonly yes and appendfsync always."
        )
        return
    try:
        fsync = client.config_get("appendfsync").get("appendfsync")
    except ResponseError:
        return  # Managed services often withhold CONFIG.
    if fsync != "always":
        log.warning("Redis has appendfsync %s, so a power cut can undo commits. Set it to always.", fsync)
