"""Where an HTTP server listens, and who may use it."""

from __future__ import annotations

import re
from typing import Annotated, Self

from pydantic import BaseModel, Field, FilePath, SecretStr, field_validator, model_validator
from pydantic_settings import NoDecode

from coverwatch.producers.gateway.listening import Listed, is_loopback

MIN_TOKEN_LENGTH = 16


class WebSettings(BaseModel):
    """A part of a command's settings."""

    http_host: str = Field(default="127.0.0.1", min_length=1)
    http_port: int = Field(default=0, ge=0, le=65_535)
    """0 takes any free port."""
    http_names: Annotated[tuple[str, ...], NoDecode, Listed] = ()
    """Host names that it answers to besides loopback's, such as that of a proxy in front of it."""
    http_cert_file: FilePath | None = None
    http_key_file: FilePath | None = None
    read_token: SecretStr | None = None
    write_token: SecretStr | None = None
    """Once either token is set, nothing is open, and each allows only its own kind of request."""

    @field_validator("read_token", "write_token")
    @classmethod
    def _hard_to_guess(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not re.fullmatch(f"[!-~]{{{MIN_TOKEN_LENGTH},}}", token.get_secret_value()):
            raise ValueError(f"a token is at least {MIN_TOKEN_LENGTH} ASCII characters, without spaces")
        return token

    @model_validator(mode="after")
    def _closed_to_strangers(self) -> Self:
        if self.read_token and self.read_token == self.write_token:
            raise ValueError("read_token and write_token must differ")
        if self.http_key_file and not self.http_cert_file:
            raise ValueError("http_key_file needs http_cert_file")
        remote = [name for name in (self.http_host, *self.http_names) if not is_loopback(name)]
        if remote and not (self.read_token or self.write_token):
            raise ValueError(
                f"{remote[0]} is not loopback, so it needs credentials: "
                "set COVERWATCH_READ_TOKEN and COVERWATCH_WRITE_TOKEN"
            )
        return self
