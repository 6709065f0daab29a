"""Encoder refreshes, which nothing waits for.

A thread watches for one that is wanted, and a process of its own trains it. On a thread, training would take
turns with scoring at the interpreter's lock, and delay predictions by a second.
"""

from __future__ import annotations

import logging
import pickle
import threading
import time
from contextlib import suppress
from multiprocessing import get_context

from redis import RedisError

from coverwatch.consumers.settings import Settings
from coverwatch.consumers.training_process import train
from coverwatch.model.folder import Model
from coverwatch.model.refresh import Refreshed
from coverwatch.state.redis_store import RedisStore
from coverwatch.streaming.refresher import Refresher

log = logging.getLogger(__name__)

POLL_SECONDS = 5

_FAILED = "A refresh failed. Scoring goes on with the present model."


class Trainer(threading.Thread):
    """Runs inside ``with``. A refresh that fails or is cut short is claimed again when its lease runs out."""

    def __init__(self, settings: Settings, model: Model, store: RedisStore) -> None:
        """It needs a store of its own."""
        super().__init__(name="trainer", daemon=True)
        self._refresher = Refresher(model, settings.policy, store)
        self._setup = pickle.dumps(settings)  # Unpacked only once the process has lowered its priority.
        self._stopping = threading.Event()

    def __enter__(self) -> None:
        self.start()

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self.join(1)

    def run(self) -> None:
        site = None
        while not self._stopping.wait(0 if site else POLL_SECONDS):
            try:
                if site := self._refresher.lease(int(time.time())):
                    log.info("Training a refresh for %r.", site)
                    if trained := self._train(site):
                        self._deliver(site, *trained)
            except RedisError:
                site = None  # The worker reports outages.
            except Exception:
                site = None
                log.exception(_FAILED)

    def _train(self, site: str) -> tuple[int, Refreshed | None] | None:
        """The number of the model that was refreshed and the result, unless it fails or the worker stops."""
        context = get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=train, args=(site, theirs), daemon=True)
        with ours:
            with theirs:
                process.start()
            try:
                ours.send_bytes(self._setup)
                while not ours.poll(0.1):
                    if self._stopping.is_set():
                        return None
                reply: tuple[int, Refreshed | None] | str = pickle.loads(ours.recv_bytes())
            except (EOFError, ConnectionError):
                reply = "Its process died, perhaps for lack of memory."
            finally:
                process.kill()
                process.join()
        if isinstance(reply, str):
            log.error("%s %s", _FAILED, reply)
            return None
        return reply

    def _deliver(self, site: str, parent: int, result: Refreshed | None) -> None:
        while not self._stopping.is_set():
            with suppress(RedisError):
                won = self._refresher.deliver(site, parent, result, int(time.time()))
                verdict = "won" if won else "was declined"
                log.info("The refresh for %r %s. %s", site, verdict, result or "It had too few stays.")
                return
            self._stopping.wait(POLL_SECONDS)
