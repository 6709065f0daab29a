"""Servers and connections that go away, fill up or forget."""

import time
from contextlib import suppress

from redis import OutOfMemoryError

from tests.faults.trial import SESSION_SECONDS

SILENCE_SECONDS = 35
"""Longer than any of the worker's timeouts, with its retry."""


def restart_kafka(trial):
    with trial.flowing(trial.records):
        trial.kafka.kill()
        trial.kafka.start()


def kill_redis(trial):
    reported = trial.listen_for("connection to Redis failed")
    with trial.flowing(trial.records):
        trial.redis.kill()
    trial.wait_until(reported, "the outage to be reported")
    trial.redis.start()


def kill_everything(trial):
    """As a power cut would, less what the disks had not been made to keep. Nothing has gone back."""
    with trial.flowing(trial.records):
        trial.redis.kill()
        _kill_workers(trial)
    trial.redis.start()


def _kill_workers(trial):
    for worker in trial.workers:
        worker.kill()
        worker.wait()
    trial.workers.clear()


def fill_redis(trial):
    client, reported = trial.deployment.redis, trial.listen_for("Redis is full")

    def top_up():
        with suppress(OutOfMemoryError):
            while True:
                client.rpush("ballast", bytes(20_000))
        return reported()

    client.config_set("maxmemory", client.info("memory")["used_memory"] + 500_000)
    with trial.flowing(trial.records):
        trial.wait_until(top_up, "the limit to be reported")
    client.config_set("maxmemory", 0)
    client.delete("ballast")


def cut_each_connection(trial):
    """One at a time, and then all of a server's for longer than a session."""
    parts = iter(trial.parts(4))
    for proxy in trial.proxies.values():
        trial.scale(2)
        with trial.flowing(next(parts), seconds=1):
            for link in list(proxy.links):
                link.cut()
                trial.facts["connections cut"] += 1
                time.sleep(0.05)
        with trial.flowing(next(parts)), proxy.down():
            time.sleep(SESSION_SECONDS + 1)


def lose_replies(trial):
    """A commit, and then a batch of predictions, arrives. The worker never hears so."""
    for proxy, records in zip(trial.proxies.values(), trial.parts(2), strict=True):
        lost = proxy.lose_a_reply(b"prediction_set")
        trial.send(records)
        trial.wait_until(lost.is_set, "a reply to be lost")
        trial.deployment.drain()


def stall_each_network(trial):
    """What the workers had sent arrives after they have given it up."""
    for proxy, records in zip(trial.proxies.values(), trial.parts(2), strict=True):
        trial.scale(2)
        with trial.flowing(records), proxy.stalled():
            time.sleep(SILENCE_SECONDS)
        trial.deployment.drain()


def _go_back(trial, before_restoring):
    deployment, backup = trial.deployment, trial.deployment.folder / "backup.rdb"
    early, lost, late = trial.parts(3)
    with trial.flowing(early):
        trial.redis.back_up(backup)
    trial.send(lost)
    deployment.drain()
    noticed = trial.listen_for("has gone back")
    before_restoring()
    trial.redis.restore(backup)
    trial.restores += 1
    while len(trial.workers) < 2:
        trial.start()
    trial.send(late)
    trial.wait_until(noticed, "the restore to be noticed")
    deployment.drain()


def restore_redis(trial):
    """From a backup that was taken under load, while the workers run."""
    _go_back(trial, lambda: None)


def restore_redis_unseen(trial):
    """No worker survives to remember, and Kafka's copy of the offsets is gone too."""

    def forget():
        trial.scale(0)
        trial.deployment.admin.delete_groups([trial.deployment.settings.namespace])

    _go_back(trial, forget)


def empty_redis(trial):
    """Workers must stop and say why, until the loss is accepted. Kafka still holds everything."""
    trial.send(trial.records)
    trial.deployment.drain()
    trial.deployment.redis.flushall()
    for worker in [*trial.workers, trial.start()]:
        trial.expect_exit(worker, 1, "has been emptied")
    trial.restores += 1
    trial.start(accept_loss=True)
    trial.deployment.drain()
    trial.scale(0)


def drop_unread_records(trial):
    """A worker must refuse until the loss is accepted. The sender then sends them again."""
    deployment = trial.deployment
    deployment.drain()
    trial.scale(0)
    trial.send(trial.records)
    del trial.sent[-len(trial.records) :]
    deployment.admin.delete_records(deployment.ends("observations", "labels"))
    trial.expect_exit(trial.start(), 1, "Kafka has dropped unread records")
    trial.send(trial.records)
    worker = trial.start(accept_loss=True)
    deployment.drain()
    assert worker.said("Loss accepted")
    trial.scale(0)


def add_partitions(trial, count=6):
    """With nothing unread, so that a stay whose key moves keeps its order."""
    before, after = trial.parts(2)
    trial.send(before)
    trial.deployment.drain()
    trial.deployment.add_partitions(count)
    trial.send(after)


def add_partitions_under_load(trial):
    with trial.flowing(trial.records, seconds=1):
        trial.deployment.add_partitions(9)
    trial.in_order = False
