"""The store of the service. Nothing that a step does is seen by anyone else until it commits."""

from __future__ import annotations

import random
import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

from redis import Redis

from coverwatch.errors import CoverwatchError
from coverwatch.state.contract import D, Loader, T
from coverwatch.state.redis_copy import Argument, Changes
from coverwatch.state.redis_layout import Keys, script
from coverwatch.state.redis_meta import Landmark, Meta, Stamp
from coverwatch.state.redis_outbox import Entry, Message, pack
from coverwatch.state.redis_table import Partitions, RedisTable

EDIT_ATTEMPTS = 50


class FencedError(Exception):
    """Redis no longer has this worker as a partition's owner, at the offset where it left it."""


class ConflictError(Exception):
    """Someone else changed a document that the step had read, or the generation. The step can run again."""


class RedisStore:
    """For one thread at a time."""

    def __init__(self, client: Redis, namespace: str, cached: int = 5_000) -> None:
        """Each table keeps live copies of at most ``cached`` documents between steps, by default."""
        self._client, self._keys, self._cached = client, Keys(namespace), cached
        self._script = script(client, "commit")
        self._tables: dict[str, RedisTable[Any]] = {}
        self._increments: Counter[str] = Counter()
        self._owner = b""
        self._partitions = Partitions()
        self._offsets = self._partitions.offsets
        self.meta = Meta(client, namespace)
        self.stamp = Stamp()
        """Of the newest commit that this store knows of. A step's messages are of its generation."""

    def table(self, name: str, load: Loader[D]) -> RedisTable[D]:
        if name not in self._tables:
            self._tables[name] = RedisTable(
                self._client, self._keys, name, load, self._partitions, self._cached
            )
        return self._tables[name]

    def count(self, increments: Mapping[str, int]) -> None:
        self._increments.update(increments)

    def counters(self) -> dict[str, int]:
        stored = cast("dict[bytes, bytes]", self._client.hgetall(self._keys.counters))
        totals = Counter({name.decode(): int(value) for name, value in stored.items()})
        totals.update(self._increments)
        return dict(totals)

    @property
    def offsets(self) -> Mapping[str, int]:
        """The next offset to read in each partition that this store holds."""
        return self._offsets

    def claim(self, starts: Mapping[str, int]) -> None:
        """Hold exactly these partitions. From now on, no earlier owner of one of them can commit.

        A partition that nobody has held before begins at its given offset.
        """
        self.rollback()
        self._offsets.clear()
        self._owner = secrets.token_hex(8).encode()
        with self._client.pipeline() as transaction:
            for name, start in starts.items():
                key = self._keys.partition(name)
                transaction.hset(key, "owner", self._owner)
                transaction.hsetnx(key, "offset", start)
                transaction.hget(key, "offset")
            transaction.hmget(self._keys.meta, ["generation", "serial"])
            *replies, stamp = transaction.execute()
        self._offsets.update(zip(starts, map(int, replies[2::3]), strict=True))
        self.stamp = Stamp(*(int(part or 0) for part in stamp))
        for table in self._tables.values():
            table.drop_others()

    def commit(
        self,
        offsets: Mapping[str, int] | None = None,
        messages: Sequence[Message] = (),
        homes: Mapping[str, str] | None = None,
        landmarks: Mapping[str, Landmark] | None = None,
    ) -> Entry | None:
        """Store the step's changes, the offsets that it reached and its messages, or none of them.

        Returns the messages' entry in the outbox. ``homes`` maps a document's id to the partition that
        its events come in on, whose owner is the one to know whether it has fallen silent.
        """
        if not self._offsets:
            self.rollback()
            raise FencedError
        entry = self._commit(self._offsets, offsets or {}, messages, homes or {}, landmarks or {})
        self._offsets.update(offsets or {})
        return entry

    def edit(self, change: Callable[[], T]) -> T:
        """Needs no partition. Workers check versions whenever they read or commit, so they see the change."""
        for attempt in range(EDIT_ATTEMPTS):
            try:
                result = change()
                self._commit({}, {}, (), {}, {})
            except ConflictError:
                time.sleep(random.uniform(0, 0.002 * attempt))
            else:
                return result
            finally:
                self.rollback()
        raise CoverwatchError("workers kept changing the same state, so nothing was changed; try again")

    @contextmanager
    def working_on(self, partition: str) -> Iterator[None]:
        """Meanwhile, only this partition's timers fire, and it becomes the home of whatever is put."""
        self._partitions.current = partition
        try:
            yield
        finally:
            self._partitions.current = None

    def rollback(self) -> None:
        """Forget every object that the step touched."""
        self._finish(committed=False)

    def _commit(
        self,
        held: Mapping[str, int],
        offsets: Mapping[str, int],
        messages: Sequence[Message],
        homes: Mapping[str, str],
        landmarks: Mapping[str, Landmark],
    ) -> Entry | None:
        committed = False
        try:
            changes = self._changes(held, offsets, homes)
            for name, landmark in landmarks.items():
                changes.write(b"HSET", self._keys.partition(name), b"last", str(landmark))
            receipt = next(iter(changes.expected)) if held else self._keys.receipt(changes.id)
            header: list[Argument] = [changes.id, self._owner if held else b"", pack(messages), len(held)]
            verdict, *reply = self._script(
                [self._keys.meta, self._keys.outbox, receipt, *changes.expected],
                [*header, *self.stamp, *changes.expected.values(), *changes.writes],
            )
            if verdict == b"fenced":
                raise FencedError
            self.stamp = Stamp(int(reply[0]), int(reply[1]))
            if verdict == b"conflict":
                raise ConflictError
            committed = True
        finally:
            self._finish(committed)
        return Entry(reply[2], self.stamp, messages) if messages else None

    def _changes(
        self, held: Mapping[str, int], offsets: Mapping[str, int], homes: Mapping[str, str]
    ) -> Changes:
        changes = Changes(secrets.token_bytes(8))
        for name, offset in held.items():
            changes.expected[self._keys.partition(name)] = offset
        for name, offset in offsets.items():
            if offset != self._offsets[name]:
                changes.write(b"HSET", self._keys.partition(name), b"offset", offset)
        for name, increment in self._increments.items():
            changes.write(b"HINCRBY", self._keys.counters, name, int(increment))
        for table in self._tables.values():
            table.prepare(changes, homes)
        return changes

    def _finish(self, committed: bool) -> None:
        self._increments.clear()
        for table in self._tables.values():
            table.finish(committed)
