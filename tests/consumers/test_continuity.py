"""What a worker says when it does not match the state. tests/faults has the servers' own failures."""

import shutil

import pytest
from kafka import TopicPartition

from coverwatch.consumers.service import Service
from coverwatch.consumers.settings import Settings
from coverwatch.errors import CoverwatchError
from tests.servers.kafka import Kafka
from tests.servers.process import wait_for

READING = {"stay_id": "a", "hour": 0, "values": {"HR": 80}}


def serve_one_reading(deployment):
    deployment.send("observations", READING)
    with deployment.serving():
        deployment.drain()


def test_offsets_that_kafka_no_longer_holds(deploy, caplog):
    deployment = deploy(partitions=1)
    serve_one_reading(deployment)
    for hour in 1, 2, 3:
        deployment.send("observations", READING | {"hour": hour}).get(30)
    deployment.admin.delete_records({TopicPartition(deployment.settings.topic("observations"), 0): 3})
    refusal = pytest.raises(CoverwatchError, match=r"dropped unread records.*offset 1, but holds 3 to 4")
    with refusal, deployment.serving():
        deployment.drain()
    with deployment.serving(accept_loss=True):
        deployment.drain()
    assert "Loss accepted" in caplog.text
    assert deployment.messages("predictions").keys() == {"a/0/0", "a/3/0"}


def test_a_topic_that_was_deleted_and_made_again(deploy):
    deployment = deploy(partitions=1)
    serve_one_reading(deployment)
    topic = deployment.settings.topic("observations")
    deployment.admin.delete_topics([topic])
    wait_for(lambda: topic not in deployment.admin.list_topics(), "the topic to go")
    with pytest.raises(CoverwatchError, match="has been deleted"):
        Service(deployment.settings)
    deployment = deploy(partitions=1)
    deployment.send("observations", READING | {"hour": 1})
    with deployment.serving(accept_loss=True):
        deployment.drain()
    generation = int(deployment.redis.hget(deployment.keys.meta, "generation"))
    assert deployment.messages("predictions").keys() == {"a/0/0", f"a/1/0@{generation}"}


def test_a_log_that_lost_its_tail_and_was_filled_again(deploy, tmp_path):
    with Kafka(tmp_path / "kafka") as kafka:
        data, copy = kafka.folder / "data", tmp_path / "copy"
        serve_one_reading(deploy(kafka, partitions=1))
        kafka.kill()
        shutil.copytree(data, copy)
        kafka.start()
        serve_one_reading(deploy(kafka, partitions=1))  # A repeat, so that only this topic grows.
        kafka.kill()
        shutil.rmtree(data)
        copy.rename(data)
        kafka.start()
        deployment = deploy(kafka, partitions=1)
        for stay in "bc":
            deployment.send("observations", READING | {"stay_id": stay}).get(30)
        refusal = pytest.raises(CoverwatchError, match=r"lost records that were read: \S+observations:0")
        with refusal, deployment.serving():
            deployment.drain()
        with deployment.serving(accept_loss=True):
            deployment.drain()
        assert [each["stay_id"] for each in deployment.messages("predictions").values()] == ["a", "b", "c"]


def test_other_writers_do_not_hide_a_restore(deploy, own_redis, tmp_path, caplog):
    deployment = deploy(redis=own_redis, partitions=1)
    serve_one_reading(deployment)
    own_redis.back_up(tmp_path / "backup.rdb")
    deployment.send("observations", READING | {"hour": 1})
    with deployment.serving():
        deployment.drain()
    own_redis.restore(tmp_path / "backup.rdb")
    store = deployment.store()
    for _ in range(30):  # As a gateway would.
        store.edit(lambda: store.count({"edits": 1}))
    with deployment.serving():
        deployment.drain()
    assert "has gone back" in caplog.text
    issued = [(each["hour"], each["generation"] > 0) for each in deployment.messages("predictions").values()]
    assert issued == [(0, False), (1, False), (1, True)]


def test_state_made_by_something_else(deploy, caplog):
    deployment = deploy()
    Service(deployment.settings)
    with pytest.raises(CoverwatchError, match=r"alpha 0.1 \(now 0.2\), frozen True \(now False\)"):
        Service(Settings.load(**deployment.options | {"alpha": 0.2, "frozen": False}))
    Service(Settings.load(**deployment.options, quiet_hours=12))
    assert "quiet_hours 24.0 (now 12.0)" in caplog.text

    deployment.redis.hset(deployment.keys.meta, "model", "older")
    with pytest.raises(CoverwatchError, match="made with model older"):
        Service(deployment.settings)
    deployment.redis.hset(deployment.keys.meta, "layout", 2)
    with pytest.raises(CoverwatchError, match="layout 2; this release reads 1"):
        Service(deployment.settings)
