"""Records that come twice, out of order, broken or on the wrong partition."""

import zlib

from tests.faults.stream import Record
from tests.faults.trial import PARTITIONS

MALFORMED = (
    b"\xff\xfe\x00",
    None,
    b"[" * 60_000,
    b" " * 100_000,
    b'{"values": {"HR": 80}}',
    b'{"stay_id": "a", "label": "flu"}',
    b'{"stay_id": "a", "time": "2200-01-01T00:00:00Z", "values": {"HR": 80}}',
)


def _delayed(trial, records, share, furthest):
    """Each record with its place in the stream, which for this share of them is later."""
    rng = trial.random
    return [(i + rng.uniform(0, furthest) * (rng.random() < share), each) for i, each in enumerate(records)]


def _send_by_place(trial, placed):
    trial.send([record for _, record in sorted(placed, key=lambda pair: pair[0])])


def duplicate(trial):
    again = _delayed(trial, trial.records, 1, 2_000)
    _send_by_place(trial, [*enumerate(trial.records), *trial.random.sample(again, len(again) // 3)])


def reorder(trial):
    """By a few hours, and some by days: after the discharge and the label."""
    swapped, late = trial.parts(2)
    _send_by_place(trial, _delayed(trial, swapped, 0.3, 500))
    _send_by_place(trial, _delayed(trial, late, 0.03, 20_000))


def malformed(trial):
    topics, places = ("observations", "labels"), range(len(trial.records))
    broken = [Record(topic, "a", value) for topic in topics for value in MALFORMED]
    broken += [each._replace(value=each.value[:-9]) for each in trial.random.sample(trial.records, 20)]
    _send_by_place(trial, [*enumerate(trial.records), *((trial.random.choice(places), r) for r in broken)])


def labels_first(trial):
    """Every label of the stream. Each comes again in its own time."""
    trial.send([each for each in trial.stream.records if each.topic == "labels"])
    trial.deployment.drain()
    trial.send(trial.records)


def correct_labels(trial):
    """Some stays first get a wrong label. The right one may come long after, or may overtake it."""
    labels = [each for each in trial.stream.records if each.topic == "labels"]
    wrong = [
        each.changed(-60, label="sepsis", onset_hour=(each.body["onset_hour"] or 12) - 3)
        for each in trial.random.sample(labels, len(labels) // 20)
    ]
    trial.send([*wrong, *(each for each in trial.records if each.topic != "labels")])
    trial.deployment.drain()
    trial.send([*(each for each in trial.records if each.topic == "labels"), *wrong])


def another_partitioner(trial):
    """Labels go by CRC32, as librdkafka sends them, so another worker often has the stay's readings."""
    trial.scale(1)
    trial.start(cached_stays=10)
    trial.send(
        trial.records,
        lambda each: zlib.crc32(each.key.encode()) % PARTITIONS if each.topic == "labels" else None,
    )


def no_partitioner(trial):
    """Every worker gets a part of every stay."""
    trial.send(trial.records, lambda _: trial.random.randrange(PARTITIONS))
    trial.in_order = False
