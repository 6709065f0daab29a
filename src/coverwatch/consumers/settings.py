"""Every setting of the service. A flag beats a variable, which beats the file."""

from __future__ import annotations

import logging
import os
from difflib import get_close_matches
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from coverwatch.errors import CoverwatchError, explain
from coverwatch.producers.settings import KafkaSettings
from coverwatch.schema.documents import load_toml
from coverwatch.state.redis_settings import RedisSettings
from coverwatch.streaming.policy import Policy

log = logging.getLogger(__name__)

_TABLES = ("gateway", "dashboard")


class Settings(BaseSettings, KafkaSettings, RedisSettings, Policy):
    model_config = SettingsConfigDict(
        env_prefix="COVERWATCH_", env_ignore_empty=True, frozen=True, extra="forbid", protected_namespaces=()
    )

    table: ClassVar[str] = ""
    """The table of the file that holds this command's own keys. They beat those at the top."""

    model: Path | None = None
    """Left out, it is the shipped sepsis model."""
    cached_stays: int = Field(default=100_000, ge=0)
    """How many open stays a worker keeps in memory. Any other is read from Redis and encoded again."""
    session_seconds: float = Field(default=10, ge=1, le=300)
    """How long a silent worker keeps its partitions."""
    accept_loss: bool = False
    """Carry on from what is left when Redis is empty or Kafka has dropped unread records."""

    @classmethod
    def load(cls, config: Path | None = None, **flags: Any) -> Self:
        """Settings from the TOML file ``config``, the environment, and the flags that are not ``None``."""
        path = config or os.environ.get("COVERWATCH_CONFIG")
        file = load_toml(Path(path)) if path else {}
        tables = {name: file.pop(name, {}) for name in _TABLES}
        for name, keys in tables.items():
            if not isinstance(keys, dict):
                raise CoverwatchError(f"{path}: {name} must be a table, begun with [{name}]")
        file |= tables.get(cls.table, {})
        cls._report_misspelt_variables()
        given = {name: value for name, value in flags.items() if value is not None}
        try:
            return cls.model_validate(file | EnvSettingsSource(cls)() | given)
        except ValidationError as error:
            raise CoverwatchError(explain(error)) from None

    @classmethod
    def _report_misspelt_variables(cls) -> None:
        """Only near misses, since others use the prefix too: Kubernetes does, for a service of this name."""
        known = [name.upper() for name in (*cls.model_fields, "config")]
        for variable in os.environ:
            prefix, _, name = variable.upper().partition("_")
            unknown = prefix == "COVERWATCH" and name not in known
            if unknown and (close := get_close_matches(name, known, 1, 0.85)):
                log.warning("%s is not a setting. Did you mean COVERWATCH_%s?", variable, close[0])

    @property
    def policy(self) -> Policy:
        return Policy(**self.model_dump(include=set(Policy.model_fields)))
