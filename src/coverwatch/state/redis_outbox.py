"""Messages that are committed, and not yet known to have reached Kafka."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from redis import Redis

from coverwatch.state.redis_layout import Keys
from coverwatch.state.redis_meta import Stamp

Message = tuple[str, str, bytes]
"""The topic without its namespace, the key and the value."""


class Entry(NamedTuple):
    """The messages of one commit."""

    id: bytes
    stamp: Stamp
    messages: Sequence[Message]


def pack(messages: Sequence[Message]) -> bytes:
    return msgspec.msgpack.encode(messages) if messages else b""


class Outbox:
    """One for all workers, so that an entry is never stranded by how partitions were shared out."""

    def __init__(self, client: Redis, namespace: str) -> None:
        self._client: Any = client
        self._key = Keys(namespace).outbox

    def __iter__(self) -> Iterator[Entry]:
        """The entries that are there now, oldest first. A worker leaves at most one, so there are few."""
        for id_, fields in self._client.xrange(self._key):
            messages = msgspec.msgpack.decode(fields[b"messages"], type=list[Message])
            yield Entry(id_, Stamp(int(fields[b"generation"]), int(fields[b"serial"])), messages)

    def remove(self, entry: Entry) -> None:
        self._client.xdel(self._key, entry.id)
