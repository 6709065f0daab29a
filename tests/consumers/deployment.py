"""One namespace on real servers, with its workers. The benchmarks use it too."""

import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

from coverwatch.consumers.group import look_up
from coverwatch.consumers.service import Service
from coverwatch.consumers.settings import Settings
from coverwatch.consumers.stages import partition_name
from coverwatch.model.outputs import load_model
from coverwatch.producers.topics import TOPICS, create_topics
from coverwatch.state.redis_layout import Keys
from coverwatch.state.redis_store import RedisStore
from coverwatch.streaming.views import Views
from tests.consumers.forking import WorkerProcess
from tests.servers.process import wait_for


class Deployment(ExitStack):
    def __init__(self, kafka, redis, namespace, folder, **options):
        super().__init__()
        self.options = {"kafka": kafka.address, "redis": redis.url, "namespace": namespace} | options
        self.settings = settings = Settings.load(**self.options)
        self.folder, self.keys, self.workers = folder, Keys(namespace), []
        create_topics(settings)
        self.redis = self.enter_context(settings.connect_redis())
        self.admin = self.enter_context(closing(settings.connect_kafka(KafkaAdminClient)))
        self.reader = self.enter_context(closing(settings.connect_kafka(KafkaConsumer, fetch_max_wait_ms=20)))
        producer = settings.connect_kafka(KafkaProducer, linger_ms=20, metadata_max_age_ms=1000)
        self.producer = self.enter_context(closing(producer))

    def start(self, prepare=None, **changes):
        """``coverwatch serve`` in a process of its own, which first calls ``prepare``."""
        options = self.options | changes
        variables = {f"COVERWATCH_{name.upper()}": str(value) for name, value in options.items()}
        worker = WorkerProcess(self.folder / f"worker-{len(self.workers)}.log", variables, prepare)
        self.workers.append(worker)
        self.callback(worker.wait)
        self.callback(worker.kill)
        return worker

    @contextmanager
    def serving(self, **changes):
        """A worker in a thread, which starts sooner. What it raises is raised here."""
        service, stop = Service(Settings.load(**self.options | changes)), threading.Event()
        with ThreadPoolExecutor(1) as pool:
            self._thread = running = pool.submit(service.run, stop.is_set)
            try:
                yield running
            finally:
                stop.set()
                self._thread = None
            running.result()

    _thread = None

    @contextmanager
    def paused(self):
        """The worker processes stand still meanwhile, so that a backlog builds up."""
        for worker in self.workers:
            os.kill(worker.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            for worker in self.workers:
                os.kill(worker.pid, signal.SIGCONT)

    def send(self, topic, value, key=None, partition=None):
        if isinstance(value, dict):
            key, value = value["stay_id"].encode(), json.dumps(value).encode()
        return self.producer.send(self.settings.topic(topic), value, key, partition=partition)

    def ends(self, *topics):
        described = self.admin.describe_topics([self.settings.topic(name) for name in topics])
        return look_up(
            self.reader.end_offsets,
            [TopicPartition(each["name"], i) for each in described for i in range(len(each["partitions"]))],
        )

    def add_partitions(self, count):
        """To every topic. It returns once this deployment's producer uses them."""
        self.admin.create_partitions(dict.fromkeys(map(self.settings.topic, TOPICS), count))
        wait_for(lambda: len(self.ends(*TOPICS)) == count * len(TOPICS), "the new partitions")
        inputs = [self.settings.topic(name) for name in ("observations", "labels")]
        wait_for(lambda: all(len(self.producer.partitions_for(each)) == count for each in inputs), "metadata")

    def stored(self, partitions, field="offset"):
        return {
            each: self.redis.hget(self.keys.partition(partition_name(*each)), field) for each in partitions
        }

    def wait_for_owners(self, count):
        def shared():
            owners = set(self.stored(self.ends("observations"), "owner").values())
            return None not in owners and len(owners) == count

        wait_for(shared, f"{count} workers to share the partitions")

    def drain(self, seconds=120):
        """Wait until everything that was sent is committed, and everything that came of it is published."""
        self.producer.flush()
        for topics in (("observations", "labels"), ("outcomes",)):
            ends = self.ends(*topics)
            wait_for(lambda ends=ends: self._reached(ends), f"{topics} to be consumed", seconds)

    def _reached(self, ends):
        if self._thread and self._thread.done():
            self._thread.result()
        if self.workers and not self._thread and not any(worker.is_alive() for worker in self.workers):
            raise RuntimeError(f"no worker is left:\n{self.workers[-1].log.read_text()}")
        reached = all(int(offset or 0) >= ends[each] for each, offset in self.stored(ends).items())
        return reached and not self.redis.xlen(self.keys.outbox)

    def records(self, topic):
        ends = self.ends(topic)
        self.reader.assign(list(ends))
        self.reader.seek_to_beginning()
        while any(self.reader.position(each) < end for each, end in ends.items()):
            for batch in self.reader.poll(100, max_records=10_000).values():
                yield from batch

    def messages(self, topic):
        """The topic's messages by id. Copies of one must be the same to the byte."""
        payloads = {}
        for record in self.records(topic):
            first = payloads.setdefault(json.loads(record.value)["id"], record.value)
            assert first == record.value, "two outputs share an id and differ"
        return {id_: json.loads(payload) for id_, payload in payloads.items()}

    def store(self):
        return RedisStore(self.redis, self.settings.namespace)

    def views(self):
        return Views(load_model(self.settings.model), self.settings.policy, self.store())

    def status(self, site):
        return self.views().status(site)
