"""What the state in Redis was made by: the layout, the model, the policy and the topics."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from redis import Redis

from coverwatch.errors import CoverwatchError
from coverwatch.state.redis_layout import LAYOUT, Keys


class Meta:
    def __init__(self, client: Redis, namespace: str) -> None:
        self._client: Any = client
        self._keys = Keys(namespace)
        self._key = self._keys.meta

    def exists(self) -> bool:
        return bool(self._client.exists(self._key))

    def differences(self, facts: Mapping[str, str]) -> dict[str, str]:
        """Record the facts that are new. Of the others, return the recorded value of each that differs."""
        facts = {"layout": str(LAYOUT), **facts}
        with self._client.pipeline() as transaction:
            for name, value in facts.items():
                transaction.hsetnx(self._key, name, value)
            recorded = transaction.hmget(self._key, list(facts)).execute()[-1]
        differing = {
            name: old
            for name, old in zip(facts, map(bytes.decode, recorded), strict=True)
            if old != facts[name]
        }
        if "layout" in differing:
            raise CoverwatchError(f"Redis holds layout {differing['layout']}; this release reads {LAYOUT}")
        return differing

    def replace(self, facts: Mapping[str, str]) -> None:
        self._client.hset(self._key, mapping=facts)

    def forget_offsets(self, topic: str) -> None:
        for key in self._client.scan_iter(self._keys.partition(f"{topic}:*"), count=10_000):
            self._client.delete(key)

    def begin_generation(self) -> None:
        """Mark what is committed from now on. The clock gives the number: a restore undoes a counter."""
        self._client.hset(self._key, "generation", time.time_ns() // 1_000_000)
