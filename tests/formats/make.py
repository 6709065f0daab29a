"""``python -m tests.formats.make FOLDER`` saves a model of each kind and a service's Redis, all synthetic.

Run it once for each new format. What it saved for a format that has been released is never made again.
"""

import gzip
import json
import signal
import sys
import tempfile
from datetime import datetime
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from coverwatch.consumers import trainer
from coverwatch.consumers.notify.ledger import Ledger
from coverwatch.model.outputs import OutputsModel
from coverwatch.producers.gateway.directory import Directory, Drafts
from coverwatch.producers.gateway.facts import Subject
from coverwatch.schema.times import DAY, HOUR
from coverwatch.simulation.schedule import START
from coverwatch.streaming.actions import Actions
from tests.consumers.deployment import Deployment
from tests.consumers.forking import follow
from tests.consumers.small import SITE, hasten, small_model, turned_ward
from tests.faults.sabotage import sabotage
from tests.formats.carrying_on import NAMESPACE, OBSERVATIONS, answer, carry_on, restored, send, stop
from tests.servers.kafka import Kafka
from tests.servers.process import wait_for
from tests.servers.redis import Redis

STAYS = 400
SETTINGS = {
    "partitions": 2,
    "refresh": "approve",
    "correction_days": 1,
    "subgroups": "unit",
    "session_seconds": 3,
}


def prepare(now, trains, dies):
    follow(SimpleNamespace(value=now))
    hasten(125)
    if not trains:
        trainer.POLL_SECONDS = DAY
    if dies:
        sabotage(signal.SIGKILL, "after-commit", "predictions")


def hours(messages, first, last):
    """Those of these hours of the stream."""
    times = (datetime.fromisoformat(json.loads(value)["time"]).timestamp() for _, _, value in messages)
    return [
        each for each, time in zip(messages, times, strict=True) if first <= (time - START) // HOUR < last
    ]


def fill(deployment, messages):
    """Leave something in every table, and in the outbox. Returns the hour that the stream has reached."""

    def serve(first, last, trains=False, dies=False):
        # What the last worker would send to the outcomes topic could not be saved, so it gets no label.
        send(deployment, [each for each in hours(messages, first, last) if not dies or each[0] != "labels"])
        return deployment.start(partial(prepare, START + last * HOUR, trains, dies))

    deployment.send("observations", b"not JSON", b"synthetic")
    stop(deployment, serve(0, 260))
    worker = serve(260, 260, trains=True)
    wait_for(lambda: worker.said("The refresh for"), "a refresh")
    assert worker.said("won."), worker.log.read_text()
    actions = Actions(small_model(), deployment.settings.policy, deployment.store())
    actions.approve(SITE, START)
    wait_for(lambda: deployment.status(SITE).model_version != small_model().version, "its promotion")
    stop(deployment, worker)
    stop(deployment, serve(260, 384))
    worker = serve(384, 385)
    store, now = deployment.store(), START + 385 * HOUR
    wait_for(
        lambda: len(deployment.redis.keys(deployment.keys.documents("stay") + "*")) < STAYS / 2, "expiry"
    )
    stop(deployment, worker)
    assert serve(385, 386, dies=True).wait() == -signal.SIGKILL

    def chart():
        drafts = Drafts(Directory(store), ())
        drafts.of(Subject(SITE, "synthetic-patient", birth="1950")).open("synthetic-visit", now)
        drafts.save(now, 90 * DAY)

    store.edit(chart)
    ledger = Ledger(deployment.redis, NAMESPACE, "synthetic-receiver")
    ledger.report(len(ledger.owed()), None)
    return 386


def main(saved):
    saved.mkdir(parents=True)
    model = small_model()
    model.save(saved / "cma")
    OutputsModel(model.task, "probabilities", model.calibration, synthetic=True).save(saved / "outputs")
    messages = [
        (topic, key, value.decode()) for topic, key, value in turned_ward(STAYS, admissions_per_hour=1)
    ]
    with tempfile.TemporaryDirectory() as name, Kafka(Path(name, "first-kafka")) as kafka:
        scratch = Path(name)
        with (
            Redis(scratch / "first-redis") as redis,
            Deployment(kafka, redis, NAMESPACE, scratch, model=saved / "cma", **SETTINGS) as deployment,
        ):
            hour = fill(deployment, messages)
            redis.back_up(scratch / "first.rdb")
        about = {"synthetic": True, "site": SITE, "settings": SETTINGS}
        # The killed worker's hour is sent again, since it may have committed only a part.
        readings = [each for each in hours(messages, hour - 1, hour + 1) if each[0] != "labels"]
        about["next"] = START + hour * HOUR, readings
        about["rest"] = START + 2 * STAYS * HOUR, hours(messages, hour - 1, 2 * STAYS)
        (saved / "stream.json.gz").write_bytes(gzip.compress(json.dumps(about).encode(), mtime=0))
        (saved / "redis.rdb.gz").write_bytes(gzip.compress((scratch / "first.rdb").read_bytes(), mtime=0))
        with Kafka(scratch / "kafka") as another, restored(saved, another, scratch) as deployment:
            predictions, counts = carry_on(deployment, saved)
            assert deployment.status(SITE).labelled_stays == STAYS
    expected = {"synthetic": True, "predictions": predictions, "counts": counts}
    expected |= {kind: answer(saved / kind) for kind in OBSERVATIONS}
    (saved / "expected.json").write_text(json.dumps(expected, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
