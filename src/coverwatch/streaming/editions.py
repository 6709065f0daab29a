"""Editions: the model and memory that each site uses at present."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple
from weakref import WeakKeyDictionary

from coverwatch.model.folder import Model
from coverwatch.model.memory import Memory
from coverwatch.model.outputs import AnyModel
from coverwatch.state.contract import Store
from coverwatch.streaming.baseline import Baseline
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.snapshots import Snapshots, Version


class Edition(NamedTuple):
    model: AnyModel
    number: int
    """Of the model: 0 as it was given, else the version that brought it."""
    baseline: Baseline
    memory: Memory | None


class Editions:
    def __init__(self, model: AnyModel, policy: Policy, store: Store) -> None:
        self._policy = policy
        self.snapshots = Snapshots(store)
        self.original = Edition(
            model, 0, Baseline(model, policy), model.memory if isinstance(model, Model) else None
        )
        self._baselines: WeakKeyDictionary[Model, Baseline] = WeakKeyDictionary()

    def peek(self, sites: Collection[str]) -> dict[str, Edition]:
        current = self.snapshots.current.peek(sites)
        return {site: self.of(current.get(site)) for site in sites}

    def get(self, site: str) -> Edition:
        """For the site's own writer, which must see what it has not yet committed."""
        return self.of(self.snapshots.current.get([site]).get(site), writing=True)

    def of(self, version: Version | None, writing: bool = False) -> Edition:
        if version is None:
            return self.original
        about, models = version.about, self.snapshots.models
        if about.model == 0:
            return self.original._replace(memory=version.memory)
        id_ = f"{about.site}/{about.model}"
        model = (models.get if writing else models.peek)([id_])[id_].model
        if model not in self._baselines:
            self._baselines[model] = Baseline(model, self._policy, about.model)
        return Edition(model, about.model, self._baselines[model], version.memory)
