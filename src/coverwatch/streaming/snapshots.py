"""What the site engine publishes for the stay engine: each site's thresholds and memory."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from coverwatch.model.memory import Memory
from coverwatch.schema.messages import Guarantee
from coverwatch.state.contract import Store
from coverwatch.state.packed import Packed


class Thresholds(Packed):
    version: int
    """How many outcomes the site had taken when these were set."""
    values: list[float]
    guarantees: list[Guarantee]

    @property
    def due(self) -> None:
        return None


@dataclass(frozen=True)
class SiteMemory:
    memory: Memory
    due: None = None

    def dump(self) -> dict[str, bytes]:
        return {"value": self.memory.to_bytes()}

    @classmethod
    def load(cls, _site: str, fields: Mapping[str, bytes]) -> Self:
        return cls(Memory.from_bytes(fields["value"]))


class Snapshots:
    """Two tables, so that new thresholds, which are frequent, do not mean fetching the memory again."""

    def __init__(self, store: Store) -> None:
        self.thresholds = store.table("thresholds", Thresholds.load)
        self.memories = store.table("memory", SiteMemory.load)
