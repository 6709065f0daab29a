"""The name that ties one deployment's topics to its keys."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict, Field


class Namespaced(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    namespace: str = Field(default="coverwatch", pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=100)
    """The consumer group, and the start of every topic's name and every Redis key."""
