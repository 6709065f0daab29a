"""One stream through real servers and worker processes, with faults on the way."""

import random
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from tests.consumers.deployment import Deployment
from tests.faults.invariant import check
from tests.servers.process import wait_for
from tests.servers.proxy import Proxy
from tests.servers.redis import Redis

PARTITIONS = 4
SESSION_SECONDS = 2
BURSTS = 10


class Trial:
    """What a fault has to work with. It finds two workers running, and ``records`` to send."""

    def __init__(self, stream, kafka, redis, redis_proxy, deployment):
        self.stream, self.kafka, self.redis, self.deployment = stream, kafka, redis, deployment
        self.proxies = {"Kafka": kafka.proxy, "Redis": redis_proxy}
        self.frozen, self.random = deployment.settings.frozen, random.Random(stream.seed)
        self.workers, self.records, self.sent = [], [], []
        self.hours = {(each.key, each.body["hour"]) for each in stream.records if "hour" in each.body}
        self.in_order = True
        """Whether each stay's readings reach the engine in the order in which they were sent."""
        self.restores = 0
        self.facts = Counter()

    def parts(self, count):
        size = len(self.records)
        return [self.records[size * i // count : size * (i + 1) // count] for i in range(count)]

    def send(self, records, partition=lambda record: None):
        sends = [
            self.deployment.send(each.topic, each.value, each.key.encode(), partition(each))
            for each in records
        ]
        self.deployment.producer.flush()
        for send in sends:
            send.get(120)
        self.sent += records

    @contextmanager
    def flowing(self, records, seconds=0.5):
        """Send these over about this long. The body begins at a random moment in the first half of it."""

        def flow():
            for i in range(BURSTS):
                self.send(records[len(records) * i // BURSTS : len(records) * (i + 1) // BURSTS])
                time.sleep(seconds / BURSTS)

        with ThreadPoolExecutor(1) as pool:
            flowing = pool.submit(flow)
            time.sleep(self.random.uniform(0, seconds / 2))
            yield
            flowing.result()

    def start(self, prepare=None, **changes):
        through = {"kafka": self.proxies["Kafka"].address, "redis": self.proxies["Redis"].address}
        self.workers.append(self.deployment.start(prepare, **through | changes))
        return self.workers[-1]

    def expect_exit(self, worker, code, saying=""):
        assert worker.wait() == code, worker.log.read_text()
        assert worker.said(saying), worker.log.read_text()
        self.workers.remove(worker)

    def scale(self, count):
        """Start workers, or stop some with SIGTERM, and wait until those that are left share the load."""
        leaving = self.random.sample(self.workers, max(len(self.workers) - count, 0))
        for worker in leaving:
            wait_for(lambda worker=worker: worker.said("Serving") or not worker.is_alive(), "its start")
            worker.terminate()
        for worker in leaving:
            self.expect_exit(worker, 0, "Stopped.")
        while len(self.workers) < count:
            self.start()
        self.wait_until(lambda: all(worker.said("Reading ") for worker in self.workers), "workers to join")
        if count:
            self.deployment.wait_for_owners(count)

    def wait_until(self, condition, what):
        def met():
            for worker in self.workers:
                assert worker.is_alive(), f"a worker ended by itself:\n{worker.log.read_text()}"
            return condition()

        wait_for(met, what)

    def listen_for(self, text):
        """A condition: that some worker logs this from now on."""

        def count():
            return sum(worker.log.read_text().count(text) for worker in self.deployment.workers)

        before = count()
        return lambda: count() > before


@contextmanager
def tried(faults, stream, kafka, folder, frozen):
    """Share the stream out among the faults, and give the trial once all of it has been served."""
    options = {"model": stream.model_folder, "frozen": frozen}
    options |= {"partitions": PARTITIONS, "session_seconds": SESSION_SECONDS}
    with (
        Redis(folder / "redis") as redis,
        closing(Proxy(redis.port)) as proxy,
        Deployment(kafka, redis, f"faults-{uuid.uuid4().hex[:8]}", folder, **options) as deployment,
    ):
        trial = Trial(stream, kafka, redis, proxy, deployment)
        trial.records = stream.records
        for fault, records in zip(faults, trial.parts(len(faults)), strict=True):
            trial.records = records
            trial.scale(2)
            fault(trial)
        trial.scale(len(trial.workers) or 1)
        deployment.drain(seconds=600)
        trial.scale(0)
        yield trial


def run(faults, stream, kafka, folder, frozen):
    """Raises if the invariant does not hold. Returns counts that show what the faults did."""
    with tried(faults, stream, kafka, folder, frozen) as trial:
        check(trial)
        published = sum(trial.deployment.ends("predictions").values())
        trial.facts["predictions sent twice"] += published - len(trial.deployment.messages("predictions"))
        return trial.facts
