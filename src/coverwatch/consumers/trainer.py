"""Encoder refreshes, on a thread that yields to scoring and that nothing waits for."""

from __future__ import annotations

import ctypes
import logging
import os
import sys
import threading
import time
from contextlib import suppress

from redis import RedisError

from coverwatch.streaming.refresher import Job, Refresher

log = logging.getLogger(__name__)

POLL_SECONDS = 5
NICENESS = 10


class Trainer(threading.Thread):
    """Runs inside ``with``. A refresh that fails or is cut short is claimed again when its lease runs out."""

    def __init__(self, refresher: Refresher) -> None:
        """The refresher needs a store of its own."""
        super().__init__(name="trainer", daemon=True)
        self._refresher = refresher
        self._stopping = threading.Event()
        self._training = False

    def __enter__(self) -> None:
        self.start()

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self.join(0.1)
        # It cannot be left running: a thread that is inside torch when Python exits aborts the process.
        while self._training and self.is_alive():
            thread, error = ctypes.c_ulong(self.ident or 0), ctypes.py_object(SystemExit)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)
            self.join(0.1)

    def run(self) -> None:
        if sys.platform == "linux":  # Elsewhere, a priority is the whole process's.
            os.nice(NICENESS)
        job = None
        while not self._stopping.wait(0 if job else POLL_SECONDS):
            try:
                if job := self._refresher.claim(int(time.time())):
                    self._refresh(job)
            except RedisError:
                job = None  # The worker reports outages.
            except SystemExit:
                return
            except Exception:
                job = None
                log.exception("A refresh failed. Scoring goes on with the present model.")

    def _refresh(self, job: Job) -> None:
        log.info("Training a refresh for %r on %s stays.", job.site, f"{len(job.stays):,}")
        self._training = True
        try:
            result = None if self._stopping.is_set() else job.train()
        finally:
            self._training = False
        while not self._stopping.is_set():
            with suppress(RedisError):
                self._refresher.deliver(job, result, int(time.time()))
                verdict = "won" if result and result.wins else "was declined"
                log.info("The refresh for %r %s. %s", job.site, verdict, result or "It had too few stays.")
                return
            self._stopping.wait(POLL_SECONDS)
