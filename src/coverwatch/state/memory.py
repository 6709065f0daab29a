"""The store of an embedded monitor: live objects in dictionaries."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Any, Generic

from coverwatch.state.contract import D, Listing, Loader, T


class MemoryTable(Generic[D]):
    def __init__(self) -> None:
        self._documents: dict[str, D] = {}
        self._armed: dict[str, int] = {}
        self._timers: list[tuple[int, str]] = []
        self._listings: dict[str, Listing] = {}
        self._lists: defaultdict[str, dict[str, float]] = defaultdict(dict)
        self._unlisted: set[str] = set()
        """Put since a list was last read. Stays are put far more often than that."""

    def get(self, ids: Iterable[str]) -> dict[str, D]:
        documents = self._documents
        return {id_: documents[id_] for id_ in ids if id_ in documents}

    peek = get

    def put(self, documents: Mapping[str, D]) -> None:
        self._documents.update(documents)
        self._unlisted.update(documents)
        armed = self._armed
        for id_, document in documents.items():
            # A timer that moves later is left to fire early, which spares a heap push for each reading.
            due = document.due
            if due is not None and due < armed.get(id_, due + 1):
                armed[id_] = due
                heapq.heappush(self._timers, (due, id_))

    def delete(self, ids: Iterable[str]) -> None:
        for id_ in ids:
            self._documents.pop(id_, None)
            self._armed.pop(id_, None)
            self._unlisted.discard(id_)
            self._relist(id_, None)

    def due(self, now: int) -> dict[str, D]:
        ready = {}
        while self._timers and self._timers[0][0] <= now:
            time, id_ = heapq.heappop(self._timers)
            if self._armed.get(id_) != time:
                continue
            del self._armed[id_]
            document = self._documents[id_]
            if document.due is not None and document.due <= now:
                ready[id_] = document
            else:
                self.put({id_: document})
        return ready

    def listed(self, name: str, start: int = 0, count: int | None = None) -> list[tuple[str, float]]:
        return _ranked(self._list(name).items())[start:][:count]

    def listed_between(self, name: str, low: float, high: float) -> list[tuple[str, float]]:
        return _ranked(each for each in self._list(name).items() if low <= each[1] <= high)

    def count_listed(self, name: str) -> int:
        return len(self._list(name))

    def _list(self, name: str) -> Mapping[str, float]:
        while self._unlisted:
            id_ = self._unlisted.pop()
            self._relist(id_, self._documents[id_].listing)
        return self._lists.get(name, {})

    def _relist(self, id_: str, listing: Listing | None) -> None:
        if old := self._listings.pop(id_, None):
            del self._lists[old[0]][id_]
            if not self._lists[old[0]]:
                del self._lists[old[0]]
        if listing:
            self._listings[id_] = listing
            self._lists[listing[0]][id_] = float(listing[1])


def _ranked(entries: Iterable[tuple[str, float]]) -> list[tuple[str, float]]:
    return sorted(entries, key=itemgetter(1, 0), reverse=True)


class MemoryStore:
    """Every change holds at once, so there is nothing to commit."""

    def __init__(self) -> None:
        self._tables: dict[str, MemoryTable[Any]] = {}
        self._counters: Counter[str] = Counter()

    def table(self, name: str, load: Loader[D]) -> MemoryTable[D]:
        return self._tables.setdefault(name, MemoryTable())

    def count(self, increments: Mapping[str, int]) -> None:
        self._counters.update(increments)

    def counters(self) -> dict[str, int]:
        return dict(self._counters)

    def edit(self, change: Callable[[], T]) -> T:
        return change()
