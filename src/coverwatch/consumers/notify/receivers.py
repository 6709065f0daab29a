"""Who is told, and about what."""

from __future__ import annotations

import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

import httpx2
from pydantic import (
    BaseModel,
    ConfigDict,
    FilePath,
    SecretStr,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    field_validator,
)

from coverwatch.errors import CoverwatchError, explain
from coverwatch.schema.documents import load_toml
from coverwatch.schema.messages import Alert, AlertKind

MAX_RECEIVERS = 50

Format = Literal["webhook", "slack", "alertmanager"]

_ALERTS_API = "/api/v2/alerts"


def web_address(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and (url.port or 0) <= 65_535:
            return url
    except (httpx2.InvalidURL, ValueError):
        pass  # Its message could quote a secret.
    raise ValueError("expected an http:// or https:// address")


class Receiver(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    url: SecretStr
    format: Format = "webhook"
    token: SecretStr | None = None
    """Sent as a bearer token."""
    ca_file: FilePath | None = None
    sites: tuple[str, ...] | None = None
    kinds: tuple[AlertKind, ...] | None = None

    @field_validator("url")
    @classmethod
    def _web(cls, url: SecretStr) -> SecretStr:
        web_address(url.get_secret_value())
        return url

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr) -> SecretStr:
        if not all("!" <= each <= "~" for each in token.get_secret_value()):
            raise ValueError("a token is ASCII, without spaces")
        return token

    @property
    def address(self) -> httpx2.URL:
        url = web_address(self.url.get_secret_value())
        if self.format == "alertmanager":
            return url.copy_with(path=url.path.rstrip("/").removesuffix(_ALERTS_API) + _ALERTS_API)
        return url

    def wants(self, alert: Alert) -> bool:
        return (self.sites is None or alert.site in self.sites) and (
            self.kinds is None or alert.kind in self.kinds
        )

    def client(self, seconds: float) -> httpx2.Client:
        headers = {"User-Agent": "coverwatch"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token.get_secret_value()}"
        try:
            verify = ssl.create_default_context(cafile=self.ca_file) if self.ca_file else True
        except OSError:
            raise CoverwatchError(f"{self.ca_file} is not a certificate in PEM") from None
        # A redirect would take the alert, and perhaps the token, to an address that nobody chose.
        return httpx2.Client(headers=headers, verify=verify, timeout=seconds, follow_redirects=False)


_RECEIVERS = TypeAdapter(dict[Annotated[str, StringConstraints(pattern=r"^[\w.-]{1,64}$")], Receiver])


def read_receivers(file: Path | None, urls: Mapping[Format, str | None]) -> dict[str, Receiver]:
    """By name: the tables of a TOML file, and one for each format that is given a URL."""
    tables = load_toml(file) if file else {}
    for name, url in urls.items():
        if url and name in tables:
            raise CoverwatchError(f"{file} already has a receiver named {name}; rename it")
        if url:
            tables[name] = {"format": name, "url": url}
    if not tables:
        raise CoverwatchError(
            "no receiver: give --webhook, --alertmanager, --receivers or COVERWATCH_SLACK_URL"
        )
    if len(tables) > MAX_RECEIVERS:
        raise CoverwatchError(f"one notifier takes at most {MAX_RECEIVERS} receivers")
    try:
        return _RECEIVERS.validate_python(tables)
    except ValidationError as error:
        raise CoverwatchError(f"receiver {explain(error)}") from None
