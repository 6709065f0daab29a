"""Records that come broken, compressed, in a backlog or not at all."""

import json
import subprocess
from base64 import b64decode
from contextlib import closing

import pytest
from kafka import KafkaProducer

from coverwatch.consumers.group import FETCH_BYTES
from coverwatch.consumers.stages import SiteStage, StayStage, partition_name
from coverwatch.producers.feed import feed
from coverwatch.schema.messages import MAX_MESSAGE_BYTES, DeadLetter, Prediction
from coverwatch.streaming.stay import Stay
from tests.servers.process import wait_for


def reading(stay_id, hour=0, **values):
    return {"stay_id": stay_id, "hour": hour, "values": values or {"HR": 80}}


def test_unusable_records_go_to_the_dead_letters_and_the_partition_moves_on(deploy):
    deployment = deploy(partitions=1)
    unusable = [
        ("observations", b"\xff\xfe\x00", "JSON"),
        ("observations", None, "no value"),
        ("observations", b" " * 900_000, "limit"),
        ("observations", b"[" * 60_000, "JSON"),
        ("observations", b'{"values": {"HR": 80}}', "stay_id"),
        ("observations", b'{"stay_id": "a", "time": "2200-01-01T00:00:00Z", "values": {}}', "ahead"),
        ("labels", b'{"stay_id": "a", "label": "flu"}', "no_sepsis"),
        ("outcomes", b"junk", "not an outcome"),
    ]
    sent = [deployment.send(topic, value, b"key") for topic, value, _ in unusable]
    deployment.send("observations", reading("a", HR=80, Temp=560, Mood=3))
    with deployment.serving():
        deployment.drain()

    letters = deployment.messages("dead-letters")
    assert len(letters) == len(unusable) == deployment.store().counters()["dead_letters"]
    for (_, value, reason), future in zip(unusable, sent, strict=True):
        letter = DeadLetter(**letters[f"{future.value.topic}:0:{future.value.offset}"])
        assert reason in letter.reason
        assert letter.sent.timestamp() == future.value.timestamp // 1000
        assert letter.truncated == (len(value or b"") > MAX_MESSAGE_BYTES)
        assert (value and b64decode(letter.value_base64)) == (value and value[:MAX_MESSAGE_BYTES])
    [prediction] = deployment.messages("predictions").values()
    assert sorted(Prediction(**prediction).dropped.values()) == ["impossible", "unknown_variable"]


@pytest.mark.parametrize("method", ["read", "dump"])
def test_a_record_that_trips_a_bug_costs_only_itself(deploy, monkeypatch, caplog, method):
    original = getattr(Stay, method)

    def buggy(stay, *arguments):
        result = original(stay, *arguments)
        if stay.id == "stay-7":
            raise KeyError(stay.id)
        return result

    monkeypatch.setattr(Stay, method, buggy)
    deployment = deploy(partitions=1)
    for number in range(20):
        deployment.send("observations", reading(f"stay-{number}"))
    with deployment.serving():
        deployment.drain()
    assert len(deployment.messages("predictions")) == 19
    [letter] = deployment.messages("dead-letters").values()
    assert (letter["offset"], letter["reason"]) == (7, "internal error: KeyError")
    assert "KeyError" in caplog.text
    assert "KeyError: " not in caplog.text


def test_a_bug_in_the_timers_is_reported_and_stops_no_record(deploy, monkeypatch, caplog):
    monkeypatch.setattr(SiteStage, "tick", lambda self, now: 1 / 0)
    deployment = deploy(partitions=1)
    with deployment.serving():
        wait_for(lambda: "Timers cannot fire" in caplog.text, "the report")
        deployment.send("observations", reading("a"))
        deployment.drain()
    assert deployment.messages("predictions").keys() == {"a/0/0"}


def test_compressed_and_transactional_producers(deploy):
    deployment = deploy(partitions=1)
    topic, codecs = deployment.settings.topic("observations"), ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        with closing(deployment.settings.connect_kafka(KafkaProducer, compression_type=codec)) as producer:
            producer.send(topic, json.dumps(reading(codec)).encode() + b" " * 1000).get(30)
    with closing(deployment.settings.connect_kafka(KafkaProducer, transactional_id=topic)) as producer:
        producer.init_transactions()
        for name, end in ("aborted", producer.abort_transaction), ("committed", producer.commit_transaction):
            producer.begin_transaction()
            producer.send(topic, json.dumps(reading(name)).encode()).get(30)
            end()
    with deployment.serving():
        deployment.drain()
    assert {each["stay_id"] for each in deployment.messages("predictions").values()} == {*codecs, "committed"}


def test_a_header_name_that_is_not_utf_8(deploy, kafka, kcat):
    deployment = deploy(partitions=1)
    command = [kcat, "-P", "-b", kafka.address, "-t", deployment.settings.topic("observations")]
    lines = "\n".join(json.dumps(reading(stay)) for stay in "ab").encode()
    subprocess.run([*command, "-H", "unité=icu".encode("latin-1")], input=lines, check=True, timeout=60)
    with deployment.serving():
        deployment.drain()
    assert deployment.messages("predictions").keys() == {"a/0/0", "b/0/0"}


@pytest.mark.parametrize("capped", [True, False])
def test_no_output_is_too_large_for_kafka(deploy, monkeypatch, capped):
    if not capped:
        monkeypatch.setattr("coverwatch.streaming.stay.MAX_DROPPED", None)
    deployment = deploy(partitions=1)
    for number in range(20):
        unknown = {f"{number}-{each}".ljust(100, "x"): 1 for each in range(550)}
        deployment.send(
            "observations", reading("a", HR=80 + number, **unknown) | {"time": "2020-01-01T00:00Z"}
        )
    deployment.send("observations", reading("a", hour=1))
    deployment.send("observations", reading("b"))
    with deployment.serving():
        deployment.drain()
    assert deployment.messages("predictions").keys() == {"a/0/0", "b/0/0", *["a/0/1", "a/1/0"] * capped}
    letters = deployment.messages("dead-letters").values()
    assert ["TooLarge" in each["reason"] for each in letters] == [True] * (not capped)


def test_an_idle_topic_keeps_its_worker_and_its_timers(deploy):
    deployment = deploy(partitions=1, session_seconds=2, revise_after_minutes=0.07)
    with deployment.serving():
        for rate in 80, 130:
            deployment.send("observations", reading("a", HR=rate) | {"time": "2020-01-01T00:00:00Z"})
        deployment.drain()
        owners = deployment.stored(deployment.ends("observations"), "owner")
        wait_for(lambda: "a/0/1" in deployment.messages("predictions"), "the held revision")
        deployment.send("observations", reading("b"))
        deployment.drain()
        assert deployment.stored(owners, "owner") == owners
    assert deployment.messages("predictions").keys() == {"a/0/0", "a/0/1", "b/0/0"}


def test_time_does_not_pass_for_stays_while_their_records_wait(deploy, ward, monkeypatch):
    deployment = deploy(partitions=1)
    ward.send(deployment)
    ends, seen, tick = deployment.ends("observations"), [], StayStage.tick

    def watched(self, now):
        seen.append(all(int(offset) == ends[each] for each, offset in deployment.stored(ends).items()))
        return tick(self, now)

    monkeypatch.setattr(StayStage, "tick", watched)
    monkeypatch.setattr("coverwatch.consumers.worker.TICK_SECONDS", 0)
    assert sum(len(value) for _, _, value in ward.payloads) > 2 * FETCH_BYTES
    with deployment.serving():
        wait_for(lambda: seen, "a tick")
    assert all(seen)


def test_outcomes_do_not_wait_behind_a_backlog(deploy, ward, monkeypatch):
    deployment = deploy(partitions=1)
    for _ in range(40):
        deployment.send("outcomes", bytes(FETCH_BYTES // 4), b"site")
    ward.send(deployment)
    steps = []
    for stage in StayStage, SiteStage:

        def watched(self, records, now, step=stage.step):
            steps.append(
                type(self) if records[0].topic.endswith("observations") or records[0].key == b"site" else None
            )
            return step(self, records, now)

        monkeypatch.setattr(stage, "step", watched)
    with deployment.serving():
        deployment.drain()
    steps = [stage for stage in steps if stage]
    last_of_site = max(i for i, stage in enumerate(steps) if stage is SiteStage)
    assert steps[:last_of_site].count(StayStage) <= 2 < steps.count(StayStage)


def test_learning_reaches_the_predictions(deploy, ward):
    deployment = deploy(frozen=False)
    with deployment.serving():
        feed(ward.timeline, deployment.settings)
        deployment.drain()
        deployment.send("observations", reading("newcomer") | {"site": ward.site})
        deployment.drain()
    [home] = [partition_name(*each) for each, end in deployment.ends("outcomes").items() if end]
    assert deployment.redis.zcard(deployment.keys.timers("receipt", home)) == ward.stays
    newest = deployment.messages("predictions")["newcomer/0/0"]
    assert newest["thresholds_version"] >= ward.stays
    assert newest["memory_version"] > 0
    assert deployment.status(ward.site).labelled_stays == ward.stays
