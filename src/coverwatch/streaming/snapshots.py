"""What the site engine publishes for the stay engine: each site's thresholds, memory and model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import msgspec
import numpy as np

from coverwatch.conformal.pools import weakest
from coverwatch.model.folder import Model
from coverwatch.model.memory import Memory
from coverwatch.schema.arrays import Floats
from coverwatch.schema.messages import Guarantee
from coverwatch.state.contract import Listing, Store
from coverwatch.state.packed import Packed

Cause = Literal["consolidation", "refresh", "rollback"]


class Thresholds(Packed, dict=True):
    version: int
    """How many outcomes the site had taken when these were set."""
    model: int
    values: dict[str, list[float]]
    """A value for each class: under ``""``, and under each subgroup that is calibrated apart."""
    guarantees: list[Guarantee]
    shared: list[bool]
    """Whether each class's threshold rests mostly on the model's calibration stays."""

    @property
    def due(self) -> None:
        return None

    @cached_property
    def arrays(self) -> dict[str, Floats]:
        return {subgroup: np.array(values, np.float32) for subgroup, values in self.values.items()}

    @cached_property
    def guarantee(self) -> Guarantee:
        return weakest(self.guarantees)


class About(msgspec.Struct, frozen=True):
    site: str
    number: int
    """One count runs through all of a site's versions. 0 is the model as it was given."""
    model: int
    """The number of the version that brought this memory's encoder."""
    model_version: str
    time: int
    cause: Cause
    drift: float
    """How far the memory has moved since its model was calibrated."""
    detail: str = ""


@dataclass(frozen=True)
class Version:
    about: About
    memory: Memory
    due: None = None

    @property
    def listing(self) -> Listing:
        return self.about.site, self.about.number

    def dump(self) -> dict[str, bytes]:
        return {"about": msgspec.msgpack.encode(self.about), "memory": self.memory.to_bytes()}

    @classmethod
    def load(cls, _id: str, fields: Mapping[str, bytes]) -> Self:
        return cls(msgspec.msgpack.decode(fields["about"], type=About), Memory.from_bytes(fields["memory"]))


@dataclass(frozen=True)
class StoredModel:
    model: Model
    due: None = None
    listing: None = None

    def dump(self) -> dict[str, bytes]:
        return {"value": self.model.to_bytes()}

    @classmethod
    def load(cls, _id: str, fields: Mapping[str, bytes]) -> Self:
        return cls(Model.from_bytes(fields["value"]))


class Snapshots:
    """Apart, so that new thresholds, which are frequent, do not mean fetching the rest again."""

    def __init__(self, store: Store) -> None:
        self.thresholds = store.table("thresholds", Thresholds.load)
        self.current = store.table("memory", Version.load)
        """Both by site."""
        self.versions = store.table("version", Version.load)
        self.models = store.table("model", StoredModel.load)
        """Both by ``site/number``."""
