"""What the state in Redis was made by: the layout, the model, the policy, the topics and the commits."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from redis import Redis

from coverwatch.errors import CoverwatchError
from coverwatch.state.redis_layout import LAYOUT, Keys, script

_STAMP = re.compile(rb"(\d{1,14})\.(\d{1,14})")


class Stamp(NamedTuple):
    """A place in the order of all commits. One that Redis has not reached shows that it has gone back."""

    generation: int = 0
    serial: int = 0

    def __str__(self) -> str:
        return f"{self.generation}.{self.serial}"

    @classmethod
    def parse(cls, text: str | bytes | None) -> Stamp:
        """Text that someone else wrote counts as the start."""
        match = _STAMP.fullmatch(text.encode() if isinstance(text, str) else text or b"")
        return cls(*map(int, match.groups())) if match else cls()


class Landmark(NamedTuple):
    """The last record that was read from a partition. Another in its place shows that Kafka has lost it."""

    offset: int
    timestamp: int

    def __str__(self) -> str:
        return f"{self.offset} {self.timestamp}"


class Meta:
    def __init__(self, client: Redis, namespace: str) -> None:
        self._client: Any = client
        self._keys = Keys(namespace)
        self._key = self._keys.meta

    def exists(self) -> bool:
        return bool(self._client.hexists(self._key, "layout"))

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

    def landmark(self, partition: str) -> Landmark | None:
        text = self._client.hget(self._keys.partition(partition), "last")
        return Landmark(*map(int, text.split())) if text else None

    def undone(self, stamps: Collection[Stamp]) -> set[Stamp]:
        """Those of these commits, all of past generations, that were lost when Redis went back."""
        ends = (
            self._client.hmget(self._key, [f"ended:{each.generation}" for each in stamps]) if stamps else []
        )
        return {each for each, end in zip(stamps, ends, strict=True) if each.serial > int(end or 0)}

    def renew(self, known: Stamp) -> None:
        """Begin a generation after Redis's own and this commit's."""
        script(self._client, "generation")([self._key], [*known, 0])

    def renew_if_behind(self, known: Stamp) -> int:
        """Begin a new generation and return its number, or return 0 if Redis has this commit."""
        return int(script(self._client, "generation")([self._key], [*known, 1]))
