"""What runs in the trainer's process. It only reads from Redis, so it can be killed at any moment."""

from __future__ import annotations

import os
import pickle
import signal
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

NICENESS = 10


def train(setup: bytes, site: str, sender: Connection) -> None:
    """Send back the number of the site's model with the result of refreshing it, or what went wrong."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C goes to the whole group, and the worker decides.
    if hasattr(os, "nice"):
        os.nice(NICENESS)  # Before the imports, which take seconds.
    try:
        reply = _refresh(setup, site)
    except Exception:
        reply = traceback.format_exc()
    with suppress(BrokenPipeError):  # The worker has died.
        sender.send_bytes(pickle.dumps(reply))


def _refresh(setup: bytes, site: str) -> object:
    import torch

    from coverwatch.model.folder import Model
    from coverwatch.state.redis_store import RedisStore
    from coverwatch.streaming.refresher import Refresher

    torch.set_num_threads(1)
    settings, model = pickle.loads(setup)
    store = RedisStore(settings.connect_redis(), settings.namespace, cached=0)
    job = Refresher(Model.from_bytes(model), settings.policy, store).gather(site)
    return job.parent, job.train()
