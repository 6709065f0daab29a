import json

import numpy as np
import pytest

from coverwatch.schema.events import to_payload
from coverwatch.simulation.timeline import Schedule, Timeline
from coverwatch.simulation.ward import synthetic_ward
from coverwatch.state.memory import MemoryStore
from coverwatch.streaming.decoding import MAX_REPORTED_NAMES, Decoder

GOOD = b'{"stay_id": "a", "values": {"HR": 80}}'


@pytest.fixture
def store():
    return MemoryStore()


@pytest.fixture
def decode(model, store):
    decoder = Decoder(model, store)
    return lambda *payloads, topic="observations": decoder.decode(payloads, [1_000] * len(payloads), topic)


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (None, "no value"),
        (b"\xff\xfe\x00", "Invalid JSON"),
        (b"[1, 2]", "should be an object"),
        (b"[" * 5_000, "Invalid JSON"),
        (b" " * 70_000, "the limit is 65,536"),
        (b'{"values": {}}', "stay_id: Field required"),
        (b'{"stay_id": "a", "values": {}, "HR": 80}', "HR: Extra inputs"),
        (b'{"stay_id": "a", "values": {}, "time": 3}', "after 1970"),
        (b'{"stay_id": "a", "values": {}, "v": 2}', "v: Input should be 1"),
        (b'{"stay_id": "a", "type": "label", "label": "sepsis"}', "on this topic"),
        (b'{"stay_id": "a", "values": {"pluse": 80}}', "no variable is known: 'pluse'"),
        (b'{"stay_id": "a", "values": {"HR": 80, "pulse": 90}}', "heart_rate is given twice"),
    ],
)
def test_a_bad_record_is_refused_and_its_neighbours_are_not(decode, payload, cause):
    decoded = decode(GOOD, payload, GOOD)
    ((position, reason),) = decoded.rejected
    assert (position, decoded.positions) == (1, [0, 2])
    assert cause in reason


@pytest.mark.parametrize("temperature", [98.6, 560, -1, 1e300])
def test_a_bad_value_is_dropped_and_counted_and_the_rest_is_kept(decode, store, model, caplog, temperature):
    values = {"Temp": temperature, "HR": "80", "MAP": "n/a", "mood": 3, "lactate": None, "wbc": [1]}
    (reading,) = decode(json.dumps({"stay_id": 7, "values": values}).encode()).events
    row = np.frombuffer(reading.values, np.float32)
    assert {model.variables[i]: row[i] for i in np.flatnonzero(~np.isnan(row))} == {"heart_rate": 80}
    assert reading.dropped == {
        "temperature": "impossible",
        "mean_bp": "not_a_number",
        "wbc": "not_a_number",
        "mood": "unknown_variable",
    }
    assert store.counters() == {f"{reason}:{name}": 1 for name, reason in reading.dropped.items()}
    assert "'mood'" in caplog.text


def test_unknown_names_cannot_grow_the_counters_without_bound(decode, store):
    decode(*(b'{"stay_id": "a", "values": {"HR": 80, "x%d": 1}}' % i for i in range(500)))
    assert len(store.counters()) == MAX_REPORTED_NAMES + 1
    assert sum(store.counters().values()) == 500


def test_an_event_survives_being_sent_as_json(decode, model):
    for _, events in Timeline(synthetic_ward(10), model.variables, Schedule()):
        for event in events:
            topic, key, payload = to_payload(event, model.variables)
            (decoded,) = decode(payload, topic=topic).events
            assert (key, to_payload(decoded, model.variables)[2]) == (event.stay_id, payload)
