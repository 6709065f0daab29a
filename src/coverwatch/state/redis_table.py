"""A table of documents in Redis, with live copies of those in use."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, cycle
from typing import Any, Generic

from redis import Redis

from coverwatch.state.contract import D, Loader
from coverwatch.state.redis_copy import NO_HOME, Argument, Changes, Copy
from coverwatch.state.redis_layout import Keys, script

TIMERS_PER_STEP = 2_000
PEEK_AT_ONCE = 250
"""Redis does nothing else while it answers, and a refresh reads tens of megabytes."""


@dataclass
class Partitions:
    """Shared by a store and its tables."""

    offsets: dict[str, int] = field(default_factory=dict)
    """The next offset to read in each one that is held."""
    current: str | None = None
    """The one that is being worked on, if the step goes one at a time."""


class RedisTable(Generic[D]):
    def __init__(
        self, client: Redis, keys: Keys, name: str, load: Loader[D], partitions: Partitions, capacity: int
    ) -> None:
        self._client: Any = client
        self._load, self._partitions, self._capacity = load, partitions, capacity
        self._worth_keeping: Callable[[D], bool] = lambda _: True
        # Stays report in turn. If the oldest copy always went, one stay too many would make all miss.
        self._drop_newest = cycle([True] * 15 + [False])
        self._prefix = keys.documents(name)
        self._timers, self._list = partial(keys.timers, name), partial(keys.list, name)
        self._read = script(client, "read")
        self._cache: OrderedDict[str, Copy[D]] = OrderedDict()
        # What this step has done. A copy leaves the cache while it is worked on, and returns only if
        # the step commits.
        self._taken: dict[str, Copy[D]] = {}
        self._written: dict[str, str | None] = {}  # with the partition that was being worked on
        self._replaced: set[str] = set()
        self._fired: dict[str, str] = {}

    def keep_live(self, capacity: int, worth_keeping: Callable[[D], bool] = lambda _: True) -> None:
        """Which documents to keep live copies of between steps, and how many at most."""
        self._capacity, self._worth_keeping = capacity, worth_keeping

    def drop_others(self) -> None:
        """Drop the copies of documents whose partitions are no longer held."""
        homes = {NO_HOME, *self._partitions.offsets}
        self._cache = OrderedDict((id_, copy) for id_, copy in self._cache.items() if copy.home in homes)

    def get(self, ids: Iterable[str]) -> dict[str, D]:
        wanted = list(ids)
        for id_, copy in self._latest(wanted).items():
            self._taken[id_] = copy
            self._cache.pop(id_, None)
        return _documents(wanted, self._taken)

    def peek(self, ids: Iterable[str]) -> dict[str, D]:
        wanted = list(ids)
        copies: dict[str, Copy[D]] = {}
        for start in range(0, len(wanted), PEEK_AT_ONCE):
            copies |= self._latest(wanted[start : start + PEEK_AT_ONCE])
        self._keep(copies)
        return _documents(wanted, copies | {id_: self._taken[id_] for id_ in wanted if id_ not in copies})

    def put(self, documents: Mapping[str, D]) -> None:
        self._set(documents)

    def delete(self, ids: Iterable[str]) -> None:
        self._set(dict.fromkeys(ids))

    def due(self, now: int) -> dict[str, D]:
        current = self._partitions.current
        homes = [NO_HOME, *([current] if current else self._partitions.offsets)]
        with self._client.pipeline(transaction=False) as pipeline:
            for home in homes:
                pipeline.zrangebyscore(self._timers(home), "-inf", now, 0, TIMERS_PER_STEP // len(homes) + 1)
            fired = {
                id_.decode(): home for home, ids in zip(homes, pipeline.execute(), strict=True) for id_ in ids
            }
        self._fired |= fired
        documents = self.get(fired)
        for id_ in documents:
            if (copy := self._taken[id_]).home == fired[id_]:
                copy.armed = None
        return {id_: each for id_, each in documents.items() if each.due is not None and each.due <= now}

    def listed(self, name: str, start: int = 0, count: int | None = None) -> list[tuple[str, float]]:
        if count == 0:
            return []
        last = -1 if count is None else start + count - 1
        return _ranked(self._client.zrevrange(self._list(name), start, last, withscores=True))

    def listed_between(self, name: str, low: float, high: float) -> list[tuple[str, float]]:
        return _ranked(
            self._client.zrevrangebyscore(self._list(name), float(high), float(low), withscores=True)
        )

    def count_listed(self, name: str) -> int:
        return int(self._client.zcard(self._list(name)))

    def prepare(self, changes: Changes, homes: Mapping[str, str]) -> None:
        """Add this step's version checks and writes. ``homes`` says which partition an id came in on."""
        for id_, home in self._fired.items():
            changes.write(b"ZREM", self._timers(home), id_)
        for id_, copy in self._taken.items():
            changes.expected[self._prefix + id_] = copy.version
            if id_ in self._written or id_ in self._fired:
                self._write(id_, copy, homes.get(id_) or self._written.get(id_) or copy.home, changes)

    def finish(self, committed: bool) -> None:
        if committed:
            self._keep(self._taken)
        self._taken, self._written, self._replaced, self._fired = {}, {}, set(), {}

    def _write(self, id_: str, copy: Copy[D], home: str, changes: Changes) -> None:
        key, document, replaced = self._prefix + id_, copy.document, id_ in self._replaced
        if replaced and copy.version:
            changes.write(b"DEL", key)
        if document is None:
            copy.disarm(id_, self._timers, changes)
            copy.relist(id_, None, self._list, changes)
            return
        copy.version = changes.id
        fields: list[Argument] = [b"_version", copy.version]
        rearmed = copy.arm(id_, document.due, home, self._timers, changes)
        relisted = copy.relist(id_, document.listing, self._list, changes)
        if rearmed or relisted or replaced or id_ in self._fired:
            fields += copy.own_fields()
        dumped = document.dump() if id_ in self._written else {}
        if None in dumped.values():
            changes.write_many(b"HDEL", key, [name for name, value in dumped.items() if value is None])
        fields += chain.from_iterable((name, value) for name, value in dumped.items() if value is not None)
        changes.write_many(b"HSET", key, fields)

    def _set(self, documents: Mapping[str, D | None]) -> None:
        self.get([id_ for id_ in documents if id_ not in self._taken])
        for id_, document in documents.items():
            self._written[id_] = self._partitions.current
            copy = self._taken[id_]
            if document is not copy.document:
                copy.document = document
                self._replaced.add(id_)

    def _latest(self, ids: list[str]) -> dict[str, Copy[D]]:
        """Up-to-date copies of those that this step has not taken. Only what has changed is sent."""
        copies = {id_: self._cache.get(id_) or Copy() for id_ in ids if id_ not in self._taken}
        if copies:
            order = list(copies)
            versions = [copy.version for copy in copies.values()]
            for position, flat in self._read([self._prefix + id_ for id_ in order], versions):
                fields = dict(zip(map(bytes.decode, flat[::2]), flat[1::2], strict=True))
                copies[order[position]] = Copy.parse(order[position], fields, self._load)
        return copies

    def _keep(self, copies: Mapping[str, Copy[D]]) -> None:
        cache = self._cache
        for id_, copy in copies.items():
            cache.pop(id_, None)
            if copy.document is not None and self._worth_keeping(copy.document):
                cache[id_] = copy
        while len(cache) > self._capacity:
            cache.popitem(last=next(self._drop_newest))


def _documents(ids: list[str], copies: Mapping[str, Copy[D]]) -> dict[str, D]:
    return {id_: document for id_ in ids if (document := copies[id_].document) is not None}


def _ranked(reply: Iterable[tuple[bytes, float]]) -> list[tuple[str, float]]:
    return [(id_.decode(), rank) for id_, rank in reply]
