"""What runs in the trainer's process. It only reads from Redis, so it can be killed at any moment."""

from __future__ import annotations

import os
import pickle
import signal
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

NICENESS = 10


def train(site: str, worker: Connection) -> None:
    """Send back the number of the site's model with the result of refreshing it, or what went wrong."""
    for number in signal.SIGINT, signal.SIGTERM:  # Both can go to a whole group, and the worker decides.
        signal.signal(number, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(NICENESS)  # Before the imports, which take seconds.
    with suppress(EOFError, ConnectionError):
        setup = worker.recv_bytes()
        threading.Thread(target=_end_with, args=(worker,), daemon=True).start()
        try:
            reply = _refresh(setup, site)
        except Exception as error:  # Its own text could quote a record.
            reply = f"It met a {type(error).__name__}:\n{''.join(traceback.format_tb(error.__traceback__))}"
        worker.send_bytes(pickle.dumps(reply))


def _end_with(worker: Connection) -> None:
    worker.poll(None)  # It sends nothing more, so this returns when it is gone.
    os._exit(1)


def _refresh(setup: bytes, site: str) -> object:
    import torch

    from coverwatch.consumers.registry import Registry
    from coverwatch.state.redis_store import RedisStore
    from coverwatch.streaming.refresher import Refresher

    torch.set_num_threads(1)
    settings = pickle.loads(setup)
    client = settings.connect_redis()
    model, _ = Registry(client, settings.namespace).read()
    job = Refresher(model, settings.policy, RedisStore(client, settings.namespace, cached=0)).gather(site)
    return job.parent, job.train()
