"""Workers that are killed, frozen, added and taken away."""

import os
import signal
import time
from functools import partial

from tests.faults.sabotage import SIGNALLED, STEPS, sabotage
from tests.servers.process import wait_for


def none(trial):
    trial.send(trial.records)
    trial.deployment.drain()


def _kill_at(trial, step, topic):
    trial.expect_exit(trial.start(partial(sabotage, signal.SIGKILL, step, topic)), -signal.SIGKILL)
    assert trial.deployment.redis.xlen(trial.deployment.keys.outbox) or step in (
        "before-commit",
        "after-claim",
    )


def kill_at_each_step(trial):
    trial.scale(0)
    for step, records in zip(STEPS, trial.parts(len(STEPS)), strict=True):
        trial.send(records)
        _kill_at(trial, step, "predictions")


def kill_at_each_step_of_an_alert(trial):
    """Its records must be those that raise an incident, so it needs a whole stream."""
    trial.scale(0)
    trial.send(trial.records)
    for step in STEPS[:-1]:
        _kill_at(trial, step, "alerts")


def kill_at_random(trial, times=100):
    """Within moments of a commit, while records are still coming. Most other moments find a worker idle."""
    client, keys = trial.deployment.redis, trial.deployment.keys
    for records in trial.parts(times):
        trial.scale(trial.random.choice([1, 2]))
        victim, serial = trial.random.choice(trial.workers), client.hget(keys.meta, "serial")
        with trial.flowing(records, seconds=0.05):
            wait_for(
                lambda serial=serial: client.hget(keys.meta, "serial") != serial, "a commit", pause=0.001
            )
            time.sleep(trial.random.uniform(0, 0.02))
            victim.kill()
            trial.facts.update({"kills": 1, "with messages unsent": bool(client.xlen(keys.outbox))})
            trial.expect_exit(victim, -signal.SIGKILL)


def freeze(trial):
    """Past its timeout, with a batch in hand and then with one committed. It wakes without partitions."""
    deployment, parts = trial.deployment, iter(trial.parts(6))
    for step in "before-commit", "after-commit":
        trial.scale(0)
        sleeper = trial.start(partial(sabotage, signal.SIGSTOP, step, "predictions"))
        trial.send(next(parts))
        trial.wait_until(partial(sleeper.said, SIGNALLED), "the worker to freeze")
        trial.start()
        trial.send(next(parts))
        deployment.drain()
        fenced = trial.listen_for("partitions have gone to another")
        with trial.flowing(next(parts)):
            os.kill(sleeper.pid, signal.SIGCONT)
        if step == "before-commit":
            trial.wait_until(fenced, "its commit to be refused")
        deployment.wait_for_owners(2)


def scale_1_3_1(trial):
    """SIGTERM must end a worker with status 0."""
    for count, records in zip((1, 3, 1), trial.parts(3), strict=True):
        with trial.flowing(records):
            trial.scale(count)


def another_model(trial):
    """A worker that is started with it must refuse, and disturb nothing."""
    with trial.flowing(trial.records):
        trial.expect_exit(trial.start(model=""), 1, f"was made with model {trial.stream.model.version}")
