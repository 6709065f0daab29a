"""Worker processes that share, die and stall. Each run must end as the embedded one does."""

import os
import signal

from coverwatch.producers.feed import feed
from tests.consumers.sabotage import STEPS
from tests.servers.process import wait_for

SABOTAGE = "-m", "tests.consumers.sabotage"


def test_two_workers_equal_the_embedded_run_and_stop_cleanly(deploy, ward):
    deployment = deploy(partitions=4, session_seconds=10)
    workers = [deployment.start(), deployment.start()]
    deployment.wait_for_owners(2)
    assert feed(ward.timeline, deployment.settings) == len(ward.payloads)
    workers[0].terminate()
    assert workers[0].wait(60) == 0
    ward.check(deployment)
    assert sum(deployment.ends("predictions").values()) == len(ward.expected)

    workers[1].terminate()
    assert workers[1].wait(60) == 0
    group, inputs = deployment.settings.namespace, deployment.ends("observations", "labels", "outcomes")
    mirrored = deployment.admin.list_group_offsets(group)[group]
    assert {each: copy.offset for each, copy in mirrored.items()} == inputs
    for worker in workers:
        assert "WARNING" not in worker.log.read_text()
        assert ward.payloads[0][1] not in worker.log.read_text()


def test_sigkill_at_each_step_of_the_commit(deploy, ward):
    deployment = deploy(session_seconds=2)
    parts = len(STEPS) + 1
    for part, step in enumerate(STEPS):
        ward.send(deployment, part, parts)
        assert deployment.start(*SABOTAGE, "SIGKILL", step).wait(120) == -signal.SIGKILL
        assert deployment.redis.xlen(deployment.keys.outbox) == (step != "before-commit")
    ward.send(deployment, len(STEPS), parts)
    with deployment.serving():
        ward.check(deployment)
    assert sum(deployment.ends("predictions").values()) > len(ward.expected)


def test_a_stalled_worker_wakes_after_losing_its_partitions(deploy, ward):
    deployment = deploy()
    ward.send(deployment, 0, of=8)
    sleeper = deployment.start(*SABOTAGE, "SIGSTOP", "before-commit")
    assert os.WIFSTOPPED(os.waitpid(sleeper.pid, os.WUNTRACED)[1])
    with deployment.serving():
        for part in range(1, 5):
            ward.send(deployment, part, of=8)
        deployment.drain()
        sleeper.send_signal(signal.SIGCONT)
        wait_for(lambda: "partitions have gone to another" in sleeper.log.read_text(), "the fence")
        deployment.wait_for_owners(2)
        for part in range(5, 8):
            ward.send(deployment, part, of=8)
        ward.check(deployment)
    assert sleeper.poll() is None
