"""Workers forked from a process that has already imported torch, which saves each of them seconds."""

import os
import sys
import time
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

_FORKS = get_context("forkserver")
_FORKS.set_forkserver_preload(["coverwatch.cli.main", "coverwatch.consumers.service", "pytest"])


def _serve(log, variables, prepare):
    from coverwatch.cli.main import main

    with log.open("a") as stream:
        for descriptor in 1, 2:
            os.dup2(stream.fileno(), descriptor)
    os.environ.update(variables)
    if prepare:
        prepare()
    sys.argv = ["coverwatch", "serve"]
    main()


def follow(clock):
    """For a worker process: take the time of day from ``clock.value``."""
    from coverwatch.consumers import trainer, worker

    worker.time = trainer.time = SimpleNamespace(time=lambda: clock.value, monotonic=time.monotonic)


def _seconds(stat):
    return sum(map(int, stat[11:13])) / os.sysconf("SC_CLK_TCK")


class WorkerProcess(_FORKS.Process):
    def __init__(self, log, variables, prepare=None):
        super().__init__(target=_serve, args=(log, variables, prepare))
        self.log = log
        log.write_text("")
        self.start()

    def wait(self, seconds=120):
        """Its exit code, or minus the signal that ended it."""
        self.join(seconds)
        if self.exitcode is None:
            raise TimeoutError(f"the worker is still running:\n{self.log.read_text()}")
        return self.exitcode

    def said(self, text):
        return text in self.log.read_text()

    def _stat(self, part="."):
        return Path(f"/proc/{self.pid}/{part}/stat").read_text().rpartition(")")[2].split()

    @property
    def cpu_seconds(self):
        return _seconds(self._stat())

    @property
    def loop_cpu_seconds(self):
        """Of its main thread, which leaves out training."""
        return _seconds(self._stat(f"task/{self.pid}"))

    @property
    def resident_bytes(self):
        return int(self._stat()[21]) * os.sysconf("SC_PAGE_SIZE")
