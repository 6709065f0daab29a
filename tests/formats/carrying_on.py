"""How a saved model or state is put to use. The same steps record what to expect, and later check it."""

import gzip
import json
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from coverwatch import Monitor
from tests.consumers.deployment import Deployment
from tests.consumers.forking import follow
from tests.servers.redis import Redis

NAMESPACE = "synthetic-fixture"
OBSERVATIONS = {
    "cma": {"values": {"heart_rate": 112, "temperature": 38.1}},
    "outputs": {"outputs": {"no_sepsis": 0.6, "sepsis": 0.4}},
}


def answer(folder: Path):
    prediction = Monitor(folder).observe("synthetic-stay", hour=7, **OBSERVATIONS[folder.name])
    return prediction.model_dump(include={"model_version", "prediction_set", "probabilities"})


def read(file: Path):
    return json.loads(gzip.decompress(file.read_bytes()))


@contextmanager
def restored(saved: Path, kafka, folder: Path):
    about = read(saved / "stream.json.gz")
    with Redis(folder / "redis") as redis:
        (folder / "backup.rdb").write_bytes(gzip.decompress((saved / "redis.rdb.gz").read_bytes()))
        redis.restore(folder / "backup.rdb")
        with Deployment(
            kafka, redis, NAMESPACE, folder, model=saved / "cma", **about["settings"]
        ) as deployment:
            yield deployment


def send(deployment, messages):
    for topic, key, value in messages:
        deployment.send(topic, value.encode(), key.encode())
    deployment.producer.flush()


def stop(deployment, worker):
    deployment.drain()
    worker.terminate()
    assert worker.wait() == 0
    assert not worker.said("ERROR")


def carry_on(deployment, saved: Path):
    """The predictions for the next hour of each open stay, and the site's counts once the stream is over."""
    about = read(saved / "stream.json.gz")

    def serve(now, messages):
        send(deployment, messages)
        # Kafka is new to the state, which is a loss that the worker must be told to accept.
        stop(deployment, deployment.start(partial(follow, SimpleNamespace(value=now)), accept_loss=True))

    serve(*about["next"])
    issued = deployment.messages("predictions")
    serve(*about["rest"])
    classes = deployment.status(about["site"]).classes
    counts = {name: [each.stays, each.hours] for name, each in classes.items()}
    return {id_.partition("@")[0]: each["probabilities"]["sepsis"] for id_, each in issued.items()}, counts
