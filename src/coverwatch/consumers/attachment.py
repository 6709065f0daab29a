"""A process's hold on a running service's state, under the service's own model and policy."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Protocol

from pydantic import BaseModel
from redis import RedisError

from coverwatch.consumers.notify.ledger import Standing, standings
from coverwatch.consumers.registry import Progress, Registry
from coverwatch.errors import CoverwatchError
from coverwatch.state.contract import Store
from coverwatch.state.redis_settings import RedisSettings
from coverwatch.state.redis_store import RedisStore
from coverwatch.streaming.actions import Actions
from coverwatch.streaming.views import Views

CACHED_DOCUMENTS = 20_000


class UnreachableError(CoverwatchError):
    """Redis does not answer."""


@contextmanager
def reaching(address: str) -> Iterator[None]:
    try:
        yield
    except RedisError as error:  # Its text can quote a command, and so a stay's id.
        raise UnreachableError(f"Redis at {address} failed with {type(error).__name__}") from None


class Health(BaseModel):
    """Of the processes, where a ``SiteStatus`` is of the sets."""

    progress: Progress
    dead_letters: int
    receivers: dict[str, Standing]


@dataclass(frozen=True)
class Live:
    views: Views
    actions: Actions
    store: Store
    now: int
    stale: bool = False
    """Some partition has no worker, so the state may be out of date."""


class Source(Protocol):
    """Where a dashboard or a command gets its figures."""

    name: str

    def open(self) -> AbstractContextManager[Live]:
        """Meanwhile, no other thread uses the state."""

    def health(self) -> Health | None:
        """``None`` for an engine in this process."""


class Attachment:
    def __init__(self, settings: RedisSettings) -> None:
        self.name, self._address = settings.namespace, settings.redis_address
        self._client = settings.connect_redis()
        self._registry = Registry(self._client, self.name)
        self._lock = threading.Lock()
        self._stamp: object = None
        self._parts: tuple[Views, Actions, Store]

    @contextmanager
    def open(self) -> Iterator[Live]:
        with reaching(self._address):
            stamp = self._registry.stamp()  # Before the lock, so that in an outage each caller waits alone.
            stale = self._registry.progress().unattended > 0
            with self._lock:
                if stamp != self._stamp:
                    store = RedisStore(self._client, self.name, CACHED_DOCUMENTS)
                    parts = *self._registry.read(), store
                    self._parts, self._stamp = (Views(*parts), Actions(*parts), store), stamp
                yield Live(*self._parts, int(time.time()), stale)

    def health(self) -> Health:
        with reaching(self._address):
            return Health(
                progress=self._registry.progress(),
                dead_letters=RedisStore(self._client, self.name).counters().get("dead_letters", 0),
                receivers=standings(self._client, self.name),
            )
