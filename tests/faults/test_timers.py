"""What timers publish goes through the same commit as what records do. Here the clock is moved by hand."""

import signal
import time
from functools import partial
from types import SimpleNamespace

import pytest

from coverwatch.schema.times import HOUR, MINUTE
from coverwatch.simulation.schedule import START
from tests.consumers.deployment import Deployment
from tests.consumers.forking import follow
from tests.faults.sabotage import STEPS, sabotage
from tests.servers.process import wait_for


class Clock:
    """Five minutes pass in a second, since a silence is raised only at a second look."""

    def __init__(self, now):
        self.now, self.started = now, time.monotonic()

    @property
    def value(self):
        return self.now + 5 * MINUTE * (time.monotonic() - self.started)


def prepare(now, *fault):
    follow(Clock(now) if now > START + HOUR else SimpleNamespace(value=now))
    if fault:
        sabotage(signal.SIGKILL, *fault)


@pytest.mark.parametrize("step", STEPS[:-1])
def test_a_held_revision_and_a_silence_come_once_whenever_the_worker_dies(
    kafka, redis, namespace, tmp_path, step
):
    with Deployment(
        kafka, redis, namespace, tmp_path, frozen=True, partitions=1, session_seconds=1
    ) as deployment:

        def serve(now, until):
            worker = deployment.start(partial(prepare, now))
            wait_for(until, "the timer")
            deployment.drain()
            worker.terminate()
            assert worker.wait() == 0

        stays = [f"synthetic-{number}" for number in range(10)]
        for stay in stays:
            for minute, rate in enumerate((80, 130)):
                reading = {"stay_id": stay, "time": START + minute * MINUTE, "values": {"HR": rate}}
                deployment.send("observations", reading)
        serve(START + 2 * MINUTE, lambda: len(deployment.messages("predictions")) == len(stays))

        for now, topic, count in (
            (START + 10 * MINUTE, "predictions", 2 * len(stays)),
            (START + 6 * HOUR, "alerts", 1),
        ):
            assert deployment.start(partial(prepare, now, step, topic)).wait() == -signal.SIGKILL
            serve(now, lambda topic=topic, count=count: len(deployment.messages(topic)) >= count)

        assert deployment.messages("predictions").keys() == {f"{s}/0/{r}" for s in stays for r in (0, 1)}
        assert [each["kind"] for each in deployment.messages("alerts").values()] == ["feed_silent"]
        assert len(deployment.views().incidents("default", False)) == 1
