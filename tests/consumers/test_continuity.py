"""Servers that go away, fill up or forget, and workers that do not match the state."""

import shutil

import pytest
from kafka import TopicPartition
from redis import RedisError

from coverwatch.consumers.service import Service
from coverwatch.consumers.settings import Settings
from coverwatch.errors import CoverwatchError
from tests.servers.process import wait_for

READING = {"stay_id": "a", "hour": 0, "values": {"HR": 80}}


def serve_one_reading(deployment):
    deployment.send("observations", READING)
    with deployment.serving():
        deployment.drain()


def restart(server, deployment):
    def answers():
        try:
            return deployment.redis.ping()
        except RedisError:
            return False

    server.start()
    wait_for(answers, "Redis to load its data")


def test_redis_killed_and_then_full(deploy, own_redis, ward, caplog):
    deployment = deploy(redis=own_redis)
    with deployment.serving():
        deployment.wait_for_owners(1)
        ward.send(deployment, 0, of=3)
        own_redis.kill()
        ward.send(deployment, 1, of=3)
        wait_for(lambda: "connection to Redis failed" in caplog.text, "the outage to be reported")
        restart(own_redis, deployment)
        deployment.drain()

        deployment.redis.config_set("maxmemory", 1)
        ward.send(deployment, 2, of=3)
        wait_for(lambda: "Redis is full" in caplog.text, "the limit to be reported")
        deployment.redis.config_set("maxmemory", 0)
        ward.check(deployment)
    assert "gone back" not in caplog.text


def test_kafka_killed(deploy, kafka, ward):
    deployment = deploy()
    with deployment.serving():
        deployment.wait_for_owners(1)
        ward.send(deployment, 0, of=2)
        kafka.kill()
        kafka.start()
        ward.send(deployment, 1, of=2)
        ward.check(deployment)


def test_redis_restored_from_an_older_backup(deploy, own_redis, ward, tmp_path, caplog):
    deployment = deploy(redis=own_redis)
    with deployment.serving():
        ward.send(deployment, 0, of=20)
        deployment.drain()
        shutil.copytree(own_redis.folder, tmp_path / "backup")
        for part in range(1, 20):
            ward.send(deployment, part, of=20)
        deployment.drain()
        own_redis.kill()
        shutil.copytree(tmp_path / "backup", own_redis.folder, dirs_exist_ok=True)
        restart(own_redis, deployment)
        deployment.drain()
    assert "Redis has gone back" in caplog.text
    ward.check_labels(deployment)
    generations = [dict(record.headers).get("generation") for record in deployment.records("predictions")]
    assert generations.count(None) == len(ward.expected) < len(generations)


def test_an_emptied_redis_stops_the_worker_until_the_loss_is_accepted(deploy, own_redis, ward):
    deployment = deploy(redis=own_redis)
    ward.send(deployment)
    with deployment.serving():
        deployment.drain()

    def empty_it_under_a_worker():
        with deployment.serving() as running:
            deployment.redis.flushall()
            running.result(60)

    with pytest.raises(CoverwatchError, match="has been emptied"):
        empty_it_under_a_worker()
    with pytest.raises(CoverwatchError, match=r"has been emptied.*--accept-loss"):
        Service(deployment.settings)
    with deployment.serving(accept_loss=True):
        deployment.drain()
    ward.check_labels(deployment)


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
    assert deployment.messages("predictions").keys() == {"a/0/0", "a/1/0"}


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
