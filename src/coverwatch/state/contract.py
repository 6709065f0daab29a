"""What the engine asks of a store.

State is tables of documents. The engine works on live objects and never sees bytes: a store that keeps
its documents elsewhere calls ``dump`` when it commits, and the table's loader when it has no live copy.
Whoever drives the engine decides when to commit. If a commit fails, every object that the step touched
is forgotten, so the step can simply run again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol, TypeVar

Listing = tuple[str, float]
"""The name of a list, and a rank in it."""


class Document(Protocol):
    @property
    def due(self) -> int | None:
        """When the engine next wants to look at this document unprompted, in epoch seconds."""

    @property
    def listing(self) -> Listing | None:
        """The one list of its table that this document is in, as of its last ``put``."""

    def dump(self) -> Mapping[str, bytes | None]:
        """The fields that changed since it was made, loaded or last dumped. ``None`` deletes a field.

        Field names that start with an underscore belong to the store.
        """


D = TypeVar("D", bound=Document)
T = TypeVar("T")

Loader = Callable[[str, Mapping[str, bytes]], D]
"""Rebuilds a document from its id and all its fields."""


class Table(Protocol[D]):
    def get(self, ids: Iterable[str]) -> dict[str, D]:
        """Those of the documents that exist, to work on.

        The commit fails if someone else has changed or created any of these ids in the meantime.
        """

    def peek(self, ids: Iterable[str]) -> dict[str, D]:
        """The latest committed state of documents that someone else writes. Not checked at commit.

        A document that has not changed comes back as the same object.
        """

    def put(self, documents: Mapping[str, D]) -> None:
        """Keep new or changed documents, whose ids this step has passed to ``get`` or had from ``due``."""

    def delete(self, ids: Iterable[str]) -> None: ...

    def due(self, now: int) -> dict[str, D]:
        """Documents whose ``due`` has come, as if from ``get``. The engine puts or deletes each one.

        A store may return only some of them, and the rest on later calls.
        """

    def listed(self, name: str, start: int = 0, count: int | None = None) -> list[tuple[str, float]]:
        """Committed ids and ranks: highest rank first, then highest id. ``start`` counts from 0."""

    def listed_between(self, name: str, low: float, high: float) -> list[tuple[str, float]]:
        """Those with ``low <= rank <= high``, in the same order."""

    def count_listed(self, name: str) -> int: ...


class Store(Protocol):
    def table(self, name: str, load: Loader[D]) -> Table[D]:
        """The table of this name. Asking twice gives the same table."""

    def count(self, increments: Mapping[str, int]) -> None:
        """Add to named counters, as part of the same commit."""

    def counters(self) -> dict[str, int]: ...

    def edit(self, change: Callable[[], T]) -> T:
        """Run and commit a small change from outside the engine's steps, and return its result.

        It is run again if someone else changed what it had passed to ``get``. It should refuse before it
        changes anything, since a store in memory cannot undo.
        """
