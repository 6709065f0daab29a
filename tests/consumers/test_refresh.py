"""Encoder refreshes in running workers."""

import threading
import time
from functools import partial
from multiprocessing import active_children, get_context

import pytest

from coverwatch.consumers import trainer
from coverwatch.model.outputs import load_model
from coverwatch.streaming import learning, refresher
from coverwatch.streaming.actions import Actions
from tests.consumers import bad_training
from tests.consumers.small import SITE, hasten, small_model, turned_ward
from tests.servers.process import wait_for


@pytest.fixture(scope="module")
def model_folder(tmp_path_factory):
    small_model().save(folder := tmp_path_factory.mktemp("small") / "model")
    return folder


def send(deployment, stays):
    for topic, key, value in turned_ward(stays):
        deployment.send(topic, value, key.encode())
    deployment.drain()


def versions_in_use(deployment, name):
    """Of one new stay on each partition, and so on each worker."""
    for partition in 0, 1:
        reading = f'{{"stay_id": "{name}-{partition}", "site": "{SITE}", "values": {{"HR": 80}}}}'
        deployment.send("observations", reading.encode(), b"key", partition)
    deployment.drain()
    issued = deployment.messages("predictions")
    return {issued[f"{name}-{partition}/0/0"]["model_version"] for partition in (0, 1)}


def test_workers_switch_to_a_promoted_model_and_back_without_a_restart(deploy, model_folder):
    deployment, model = deploy(frozen=False, model=model_folder), load_model(model_folder)
    workers = [deployment.start(partial(hasten, 300)) for _ in range(2)]
    deployment.wait_for_owners(2)
    send(deployment, 300)
    wait_for(lambda: any(worker.said("The refresh for") for worker in workers), "the training")
    assert any(worker.said("won.") for worker in workers)
    wait_for(lambda: deployment.status(SITE).model_version != model.version, "the promotion")
    assert versions_in_use(deployment, "after") == {deployment.status(SITE).model_version}

    Actions(model, deployment.settings.policy, deployment.store()).rollback(SITE, 0, int(time.time()))
    assert versions_in_use(deployment, "back") == {model.version}
    assert sum(worker.log.read_text().count("Training a refresh") for worker in workers) == 1
    assert all(worker.is_alive() for worker in workers)


def test_a_refresh_that_fails_or_never_ends_holds_up_nothing(deploy, model_folder, monkeypatch, caplog):
    attempts, train = [bad_training.dies, bad_training.raises, bad_training.hangs], trainer.Trainer._train

    def next_attempt(self, site):
        monkeypatch.setattr(trainer, "train", attempts.pop(0))
        return train(self, site)

    monkeypatch.setattr(trainer.Trainer, "_train", next_attempt)
    monkeypatch.setattr(refresher, "LEASE", 1)
    monkeypatch.setattr(learning, "FIRST_REFRESH", 10)
    monkeypatch.setattr(trainer, "POLL_SECONDS", 0.1)
    deployment, others = deploy(frozen=False, model=model_folder), set(active_children())
    with deployment.serving():
        send(deployment, 10)
        wait_for(lambda: not attempts and set(active_children()) - others, "two leases to run out")
        assert versions_in_use(deployment, "meanwhile") == {small_model().version}
    wait_for(lambda: not set(active_children()) - others, "the training to be ended")
    died, raised = (each for each in caplog.messages if "A refresh failed" in each)
    assert "Its process died" in died
    assert "It met a KeyError" in raised
    assert not [thread for thread in threading.enumerate() if thread.name == "trainer"]


def test_training_ends_when_its_worker_is_gone():
    context = get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=bad_training.hangs, args=(SITE, theirs))
    process.start()
    ours.send_bytes(b"setup")
    ours.close()
    process.join(60)
    process.kill()
    assert process.exitcode == 1
