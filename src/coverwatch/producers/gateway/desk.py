"""Where HTTP and MLLP hand in what they receive: limits on rate and backlog, then a queue to the intake."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TypeVar

from coverwatch.producers.gateway.codes import Codes
from coverwatch.producers.gateway.facts import Delivery, Refusal, UnusableError
from coverwatch.producers.gateway.intake import OUTAGES, Intake, describe
from coverwatch.producers.gateway.settings import FeedSettings
from coverwatch.producers.gateway.tally import Tally

log = logging.getLogger(__name__)

MAX_BACKLOG_BYTES = 64 << 20
"""Of everything that is being received, read or written."""
RECEIVE_SECONDS = 60
BURST_SECONDS = 5
CHECK_SECONDS = 10
_INLINE_BYTES = 1 << 14
"""Handing anything smaller to a thread would cost more than reading it."""

T = TypeVar("T")


class Desk:
    """Everything here runs on one event loop. The intake runs in a thread, for all that queued meanwhile."""

    def __init__(
        self,
        settings: FeedSettings,
        intake: Intake,
        check: Callable[[], None],
        clock: Callable[[], float] = time.time,
    ) -> None:
        """``check`` raises if Kafka could not be written to."""
        self.settings, self.tally = settings, Tally()
        self.codes = Codes.read(settings.codes) if settings.codes else Codes()
        self.ready = True
        self.tally.ready.set_function(lambda: self.ready)
        self._intake, self._check, self._clock = intake, check, clock
        self._queue: list[tuple[Delivery, asyncio.Future[Delivery]]] = []
        self._queued, self._intake_lock, self._large = asyncio.Event(), asyncio.Lock(), asyncio.Lock()
        self._backlog = 0
        self._paid_until: dict[str, float] = {}

    def now(self) -> int:
        return int(self._clock())

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(work()) for work in (self._write, self._look_after)]
        try:
            yield
        finally:
            async with self._intake_lock:
                for task in tasks:
                    task.cancel()

    def delay(self, sender: str) -> float:
        """Count a delivery and return 0, or return the seconds until this sender's rate allows one."""
        now = time.monotonic()
        paid_until = max(self._paid_until.get(sender, now), now)
        if paid_until - now > BURST_SECONDS:
            return paid_until - now - BURST_SECONDS
        self._paid_until[sender] = paid_until + 1 / self.settings.max_rate
        return 0

    @contextmanager
    def room(self) -> Iterator[Callable[[int], None]]:
        """Gives a function that claims so many more bytes of the backlog until the block ends."""
        claimed = 0

        def claim(size: int) -> None:
            nonlocal claimed
            if self._backlog + size > MAX_BACKLOG_BYTES:
                raise UnusableError(Refusal.BUSY, "too much is waiting to be written; send it again")
            claimed += size
            self._backlog += size

        try:
            yield claim
        finally:
            self._backlog -= claimed

    async def read(self, size: int, reader: Callable[[], T]) -> T:
        """Large bodies are read one at a time, in a thread, so that bedside messages pass them."""
        if size <= _INLINE_BYTES:
            return reader()
        async with self._large:
            return await asyncio.to_thread(reader)

    async def submit(self, form: str, delivery: Delivery) -> Delivery:
        """Returns once Kafka has what could be used of it, or has failed."""
        if delivery.facts or delivery.messages:
            future = asyncio.get_running_loop().create_future()
            self._queue.append((delivery, future))
            self._queued.set()
            delivery = await asyncio.shield(future)
        self.tally.count(form, delivery)
        return delivery

    async def _write(self) -> None:
        while await self._queued.wait():
            async with self._intake_lock:
                self._queued.clear()
                group, self._queue = self._queue, []
                try:
                    with self.tally.writing.time():
                        done = await asyncio.to_thread(
                            self._intake.take, [each for each, _ in group], self.now()
                        )
                except Exception:
                    log.exception("A fault in the gateway refused %d deliveries.", len(group))
                    done = [Delivery.refused(Refusal.UNAVAILABLE, "internal error") for _ in group]
            for (_, future), delivery in zip(group, done, strict=True):
                future.set_result(delivery)

    async def _look_after(self) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            now = time.monotonic()
            self._paid_until = {sender: until for sender, until in self._paid_until.items() if until > now}
            try:
                async with self._intake_lock:
                    await asyncio.to_thread(self._intake.directory.expire, self.now())
                await asyncio.to_thread(self._check)
            except OUTAGES as error:
                if self.ready:
                    log.warning("Not ready: %s.", describe(error))
                self.ready = False
            else:
                if not self.ready:
                    log.info("Ready again.")
                self.ready = True
