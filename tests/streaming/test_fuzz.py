"""Whatever arrives, the decoder and the engine behind it refuse it or take it, and never raise."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coverwatch.schema.messages import MAX_MESSAGE_BYTES
from coverwatch.schema.times import DAY
from coverwatch.simulation.timeline import START
from coverwatch.state.memory import MemoryStore
from coverwatch.streaming.decoding import Decoder
from coverwatch.streaming.embedded import Embedded
from coverwatch.streaming.policy import Policy
from tests.streaming.outputs import model_of

NOW = START + DAY
SOUND = [
    {"time": START, "values": {"HR": 80}},
    {"hour": 3, "values": {"HR": 80}},
    {"hour": 3, "outputs": {"c0": 1, "c1": 2}},
    {"time": START, "withdrawn": ["HR"]},
    {"type": "admission", "time": START, "age": 70, "sex": "f", "unit": "burns"},
    {"type": "discharge"},
    {"label": "sepsis", "onset_hour": 3},
    {"label": "sepsis", "onset": START},
    {"label": "c1"},
]
TIMES = ["1971-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "0000-01-01T00:00:00Z", NOW, NOW * 1_000]
NUMBERS = [
    -1,
    0,
    0.5,
    2_000,
    -2_000,
    17_520,
    -17_520,
    2**63,
    10**400,
    1e39,
    -1e30,
    float("nan"),
    float("inf"),
]

names = st.sampled_from(["HR", "heart_rate", "age", "c0", "c1", "sepsis", "", " ", "\0", "\ud800", "é" * 200])
atoms = st.sampled_from([*TIMES, *NUMBERS, None, True, "nan", "80"]) | names
anything = st.recursive(
    atoms, lambda some: st.lists(some, max_size=2) | st.dictionaries(names, some, max_size=3), max_leaves=4
)
fields = st.sampled_from(sorted({"stay_id", "site", "v", "history"}.union(*SOUND)))
messages = st.builds(
    lambda sound, changes: json.dumps({"stay_id": "a"} | sound | changes).encode(),
    st.sampled_from(SOUND),
    st.dictionaries(fields, anything, max_size=1),
)
damaged = st.builds(
    lambda whole, at, junk: whole[:at] + junk + whole[at + 1 :],
    messages,
    st.integers(0, 60),
    st.binary(max_size=3),
)


@pytest.mark.parametrize("takes", ["values", "outputs"])
def test_each_record_is_taken_or_refused_in_one_line(model, takes):
    model = model if takes == "values" else model_of([20, 20])
    engine = Embedded(model, Policy(refresh="off", subgroups="unit, age, hours"))
    decoder = Decoder(model, engine.store)

    @settings(max_examples=60, deadline=None, derandomize=True, database=None)
    @given(st.lists(messages, min_size=8, max_size=16), st.lists(damaged, max_size=4))
    def check(whole, broken):
        payloads = whole + broken
        for topic in ("observations", "labels"):
            decoded = decoder.decode(payloads, [NOW] * len(payloads), topic)
            assert sorted(decoded.positions + [at for at, _ in decoded.rejected]) == list(
                range(len(payloads))
            )
            output = engine.step(decoded.events, NOW)
            for _, reason in decoded.rejected + output.rejected:
                assert len(reason.encode().splitlines()) == 1
            for _, payload in output.predictions.messages():
                assert sum(json.loads(payload)["probabilities"].values()) == pytest.approx(1, abs=1e-3)
        engine.tick(NOW)
        engine.views.recent("default")
        engine.actions.erase("a")

    check()


@pytest.mark.parametrize("topic", ["observations", "labels"])
@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"[" * 30_000 + b"]" * 30_000, "recursion limit"),
        (b'{"a":' * 10_000 + b"1" + b"}" * 10_000, "recursion limit"),
        (b"9" * 60_000, "out of range"),
        (b'"' + b"x" * MAX_MESSAGE_BYTES + b'"', "the limit is"),
    ],
    ids=["lists", "objects", "digits", "bytes"],
)
def test_what_is_too_deep_or_too_large_is_refused_by_its_limit(model, topic, value, cause):
    payload = b'{"stay_id": "a", "values": {"HR": %b}}' % value
    ((_, reason),) = Decoder(model, MemoryStore()).decode([payload], [NOW], topic).rejected
    assert cause in reason
