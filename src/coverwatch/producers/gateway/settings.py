"""How a hospital's feeds are read, and who may send them over MLLP."""

from __future__ import annotations

from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field, FilePath, IPvAnyNetwork, field_validator, model_validator
from pydantic_settings import NoDecode

from coverwatch.producers.gateway.listening import Listed, is_loopback, split_commas
from coverwatch.schema.messages import DEFAULT_SITE, Name


class FeedSettings(BaseModel):
    """A part of the gateway's settings."""

    site: Name = DEFAULT_SITE
    facilities: Annotated[dict[Name, Name], NoDecode] = {}
    """The site of each sending facility (MSH-4). Once there are any, others are refused."""
    units: Annotated[tuple[Name, ...], NoDecode, Listed] = ()
    """A stay is the time spent in these. Without any, it is the whole visit."""
    same_issuers: Annotated[tuple[str, ...], NoDecode, Listed] = ()
    """Names under which one and the same authority numbers patients."""
    codes: FilePath | None = None
    timezone: ZoneInfo | None = None
    """For HL7 times without an offset."""
    processing_id: Literal["P", "T", "D"] = "P"
    """HL7 messages are taken only from a system in this mode (MSH-11): production, training or debugging."""
    max_rate: float = Field(default=2_000, ge=0.1)
    """Requests and messages a second, from each address."""
    mllp_host: str = Field(default="127.0.0.1", min_length=1)
    mllp_port: int = Field(default=2575, ge=0, le=65_535)
    mllp_senders: Annotated[tuple[IPvAnyNetwork, ...], NoDecode, Listed] = ()
    mllp_cert_file: FilePath | None = None
    mllp_key_file: FilePath | None = None
    mllp_client_ca_file: FilePath | None = None

    @field_validator("facilities", mode="before")
    @classmethod
    def _pairs(cls, value: object) -> object:
        pairs = split_commas(value)
        if not isinstance(pairs, list):
            return pairs
        if not all("=" in str(pair) for pair in pairs):
            raise ValueError("expected FACILITY=SITE, or several separated by commas")
        return dict(str(pair).rsplit("=", 1) for pair in pairs)

    @model_validator(mode="after")
    def _mllp_closed_to_strangers(self) -> Self:
        if (self.mllp_key_file or self.mllp_client_ca_file) and not self.mllp_cert_file:
            raise ValueError("mllp_key_file and mllp_client_ca_file need mllp_cert_file")
        if any(network.prefixlen == 0 for network in self.mllp_senders):
            raise ValueError("mllp_senders must name senders, not every address")
        if not (is_loopback(self.mllp_host) or self.mllp_senders or self.mllp_client_ca_file):
            raise ValueError(
                f"{self.mllp_host} is not loopback, so MLLP needs --mllp-client-ca-file or --mllp-senders"
            )
        return self
