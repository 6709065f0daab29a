"""A live copy of a document, and the writes that bring Redis into line with it.

A document's version is the id of the commit that last wrote it. Unlike a counter, that never comes round
again after a delete or a restore, so a live copy with the stored version is the stored document.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic

from coverwatch.state.contract import D, Listing, Loader

MAX_ARGUMENTS = 4_000
"""Lua cannot pass more than about 8,000 to one command."""

NO_HOME = ""
"""The home of a document that no partition has a claim to. Any worker may fire its timer."""

Argument = bytes | str | int | float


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
class Copy(Generic[D]):
    document: D | None = None
    version: bytes = b""
    home: str = NO_HOME
    """The partition whose timers hold it."""
    armed: int | None = None
    """When its timer fires. That may be before it is due, since a timer is only ever moved earlier."""
    listing: Listing | None = None

    @classmethod
    def parse(cls, id_: str, fields: dict[str, bytes], load: Loader[D]) -> Copy[D]:
        if not fields:
            return cls()
        version, home, armed, name, rank = (
            fields.pop(own, b"") for own in ("_version", "_home", "_armed", "_list", "_rank")
        )
        listing = (name.decode(), float(rank)) if rank else None
        return cls(load(id_, fields), version, home.decode(), int(armed) if armed else None, listing)

    def own_fields(self) -> list[Argument]:
        """What ``parse`` takes out again."""
        name, rank = self.listing or ("", "")
        armed = "" if self.armed is None else self.armed
        return [b"_home", self.home, b"_armed", armed, b"_list", name, b"_rank", rank]

    def arm(self, id_: str, due: int | None, home: str, key: Callable[[str], str], changes: Changes) -> bool:
        """See that a timer of ``home`` fires no later than ``due``. Says whether anything changed."""
        moved = home != self.home
        if moved:
            self.disarm(id_, key, changes)
            self.home = home
        if due is None or (self.armed is not None and self.armed <= due):
            return moved
        self.armed = int(due)
        changes.write(b"ZADD", key(home), self.armed, id_)
        return True

    def disarm(self, id_: str, key: Callable[[str], str], changes: Changes) -> None:
        if self.armed is not None:
            changes.write(b"ZREM", key(self.home), id_)
            self.armed = None

    def relist(self, id_: str, listing: Listing | None, key: Callable[[str], str], changes: Changes) -> bool:
        """Says whether anything changed."""
        if listing == self.listing:
            return False
        if listing and math.isnan(listing[1]):
            raise ValueError("a rank cannot be NaN")  # Redis would refuse it halfway through a commit.
        if self.listing and not (listing and listing[0] == self.listing[0]):
            changes.write(b"ZREM", key(self.listing[0]), id_)
        self.listing = listing and (listing[0], float(listing[1]))
        if self.listing:
            changes.write(b"ZADD", key(self.listing[0]), self.listing[1], id_)
        return True
