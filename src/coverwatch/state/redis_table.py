"""A table of documents in Redis, with live copies of those in use.

A document's version is the id of the commit that last wrote it. Unlike a counter, that never comes round
again after a delete or a restore, so a live copy with the stored version is the stored document.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Generic

from redis import Redis

from coverwatch.state.contract import D, Loader
from coverwatch.state.redis_layout import Keys, script

TIMERS_PER_STEP = 2_000

MAX_ARGUMENTS = 4_000
"""Lua cannot pass more than about 8,000 to one command."""

Argument = bytes | str | int


@dataclass
class Changes:
    """The arguments of ``commit.lua``, as they are gathered."""

    id: bytes
    expected: dict[str, Argument] = field(default_factory=dict)
    writes: list[Argument] = field(default_factory=list)

    def write(self, command: bytes, key: str, *arguments: Argument) -> None:
        self.writes += (len(arguments) + 2, command, key, *arguments)

    def write_many(self, command: bytes, key: str, arguments: list[Argument]) -> None:
        for start in range(0, len(arguments), MAX_ARGUMENTS):
            self.write(command, key, *arguments[start : start + MAX_ARGUMENTS])


@dataclass(slots=True)
class _Copy(Generic[D]):
    document: D | None = None
    version: bytes = b""
    home: str | None = None
    """The partition whose timers hold it."""
    armed: int | None = None
    """When its timer fires. That may be before it is due, since a timer is only ever moved earlier."""


class RedisTable(Generic[D]):
    def __init__(
        self, client: Redis, keys: Keys, name: str, load: Loader[D], held: Collection[str], capacity: int
    ) -> None:
        """``held`` is a live view of the partitions whose timers are this worker's to fire."""
        self._client, self._keys, self._name, self._load = client, keys, name, load
        self._held, self._capacity = held, capacity
        self._prefix = keys.documents(name)
        self._read = script(client, "read")
        self._cache: OrderedDict[str, _Copy[D]] = OrderedDict()
        # What this step has done. A copy leaves the cache while it is worked on, and returns only if
        # the step commits.
        self._taken: dict[str, _Copy[D]] = {}
        self._written: set[str] = set()
        self._replaced: set[str] = set()
        self._fired: dict[str, str] = {}

    def get(self, ids: Iterable[str]) -> dict[str, D]:
        wanted = list(ids)
        for id_, copy in self._latest(wanted).items():
            self._taken[id_] = copy
            self._cache.pop(id_, None)
        return _documents(wanted, self._taken)

    def peek(self, ids: Iterable[str]) -> dict[str, D]:
        wanted = list(ids)
        copies = self._latest(wanted)
        self._keep(copies)
        return _documents(wanted, copies | {id_: self._taken[id_] for id_ in wanted if id_ not in copies})

    def put(self, documents: Mapping[str, D]) -> None:
        self._set(documents)

    def delete(self, ids: Iterable[str]) -> None:
        self._set(dict.fromkeys(ids))

    def due(self, now: int) -> dict[str, D]:
        homes = list(self._held)
        with self._client.pipeline(transaction=False) as pipeline:
            for home in homes:
                pipeline.zrangebyscore(self._timers(home), "-inf", now, 0, TIMERS_PER_STEP // len(homes) + 1)
            fired = {
                id_.decode(): home for home, ids in zip(homes, pipeline.execute(), strict=True) for id_ in ids
            }
        self._fired |= fired
        documents = self.get(fired)
        for id_ in documents:
            self._taken[id_].armed = None
        return {id_: each for id_, each in documents.items() if each.due is not None and each.due <= now}

    def prepare(self, changes: Changes, homes: Mapping[str, str]) -> None:
        """Add this step's version checks and writes. ``homes`` says which partition an id came in on."""
        for id_, home in self._fired.items():
            changes.write(b"ZREM", self._timers(home), id_)
        for id_, copy in self._taken.items():
            key = self._prefix + id_
            changes.expected[key] = copy.version
            if id_ not in self._written and id_ not in self._fired:
                continue
            if id_ in self._replaced and copy.version:
                changes.write(b"DEL", key)
                self._disarm(id_, copy, changes)
            if copy.document is None:
                continue
            copy.version = changes.id
            fields: list[Argument] = [b"_version", copy.version]
            fields += self._arm(id_, copy, copy.document.due, homes.get(id_), changes)
            dumped = copy.document.dump() if id_ in self._written else {}
            if None in dumped.values():
                changes.write_many(b"HDEL", key, [name for name, value in dumped.items() if value is None])
            fields += chain.from_iterable(
                (name, value) for name, value in dumped.items() if value is not None
            )
            changes.write_many(b"HSET", key, fields)

    def finish(self, committed: bool) -> None:
        if committed:
            self._keep(self._taken)
        self._taken, self._written, self._replaced, self._fired = {}, set(), set(), {}

    def _arm(
        self, id_: str, copy: _Copy[D], due: int | None, home: str | None, changes: Changes
    ) -> list[Argument]:
        """See that a timer fires no later than ``due``, and return the fields that record a change."""
        home = home or copy.home or next(iter(self._held))
        if home != copy.home:
            self._disarm(id_, copy, changes)
        if due is not None and (copy.armed is None or due < copy.armed):
            copy.home, copy.armed = home, due
            changes.write(b"ZADD", self._timers(home), due, id_)
            return [b"_home", home, b"_armed", due]
        return [b"_armed", b""] if copy.armed is None and copy.home else []

    def _disarm(self, id_: str, copy: _Copy[D], changes: Changes) -> None:
        if copy.home and copy.armed is not None:
            changes.write(b"ZREM", self._timers(copy.home), id_)
            copy.armed = None

    def _timers(self, home: str) -> str:
        return self._keys.timers(self._name, home)

    def _set(self, documents: Mapping[str, D | None]) -> None:
        self.get(documents.keys() - self._taken.keys())
        self._written.update(documents)
        for id_, document in documents.items():
            copy = self._taken[id_]
            if document is not copy.document:
                copy.document = document
                self._replaced.add(id_)

    def _latest(self, ids: list[str]) -> dict[str, _Copy[D]]:
        """Up-to-date copies of those that this step has not taken. Only what has changed is sent."""
        copies = {id_: self._cache.get(id_) or _Copy() for id_ in ids if id_ not in self._taken}
        if copies:
            order = list(copies)
            versions = [copy.version for copy in copies.values()]
            for position, flat in self._read([self._prefix + id_ for id_ in order], versions):
                id_ = order[position]
                copies[id_] = self._parse(
                    id_, dict(zip(map(bytes.decode, flat[::2]), flat[1::2], strict=True))
                )
        return copies

    def _parse(self, id_: str, fields: dict[str, bytes]) -> _Copy[D]:
        if not fields:
            return _Copy()
        version, home, armed = (fields.pop(name, b"") for name in ("_version", "_home", "_armed"))
        return _Copy(self._load(id_, fields), version, home.decode() or None, int(armed) if armed else None)

    def _keep(self, copies: Mapping[str, _Copy[D]]) -> None:
        cache = self._cache
        for id_, copy in copies.items():
            cache.pop(id_, None)
            if copy.document is not None:
                cache[id_] = copy
        while len(cache) > self._capacity:
            cache.popitem(last=False)


def _documents(ids: list[str], copies: Mapping[str, _Copy[D]]) -> dict[str, D]:
    return {id_: document for id_ in ids if (document := copies[id_].document) is not None}
