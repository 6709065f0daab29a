"""Whatever comes in, the gateway answers, and what it passes on is a valid message."""

import gzip
import json
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coverwatch.producers.gateway import bodies, fhir_replies
from coverwatch.producers.gateway.hl7_message import acknowledge, decode, header_of
from coverwatch.producers.gateway.native import read_native
from tests.gateway.feeds import (
    T0,
    Bench,
    adt,
    bundle,
    dtm,
    encounter,
    ndjson,
    observation,
    obx,
    oru,
    patient,
    reasons,
    segment,
)
from tests.gateway.test_identity import condition

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=250)

WORDS = ["", " ", "#", "#p", "Patient/p", "Bundle", "Patient", "entered-in-error", "finished", "{}", "2026"]
WORDS += ["0001-01-01T00:00:00+14:00", "9999-12-31T23:59:60Z", "2026-03-01", "1e999", "label", "x" * 300]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(WORDS),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["reference", "value", "start", "resourceType", "id"]), inner, max_size=2
        )
    ),
    max_leaves=3,
)
FHIR = bundle(
    "batch",
    {"fullUrl": "https://example.org/Patient/p", "resource": patient(identifier=[{"value": "7"}])},
    encounter(0, 9, ("ICU", 0, 4), partOf={"reference": "Encounter/x"}),
    observation(
        1, contained=[observation(1, id="p", effectiveDateTime=None)], hasMember=[{"reference": "#p"}]
    ),
    condition("2026-03-01T10:00:00Z"),
)
NATIVE = [
    {"stay_id": "s", "time": "2026-03-01T08:00:00Z", "values": {"HR": 80}},
    {"type": "admission", "stay_id": "s", "age": 70},
    {"stay_id": "s", "label": "sepsis", "onset_hour": 3},
]
HL7 = [
    oru(
        1, obx(80, f4="1.1", f8="N", f14=dtm(1)), patient="7^^^A^MR", visit="V", unit="ICU", birth="19500102"
    ),
    adt("A03", 5, segment("EVN", f2=dtm(5)), visit="V", unit="ICU", f44=dtm(0), f45=dtm(5)),
    adt("A40", 5, segment("MRG", f1="8")),
]
PIECES = [
    *"|^~\\&\r\n\x0b\x1c\x00 ",
    "MSH|",
    "\rPID|",
    "\rOBX|",
    "\rPV1",
    '""',
    "\\.sp99999999\\",
    "é",
    "9" * 400,
]
PIECES += ["00010101000000+2359", "99991231235959", "+", ".", "\u2028"]


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


def damaged(data, document):
    document = deepcopy(document)
    for _ in range(data.draw(st.integers(1, 3))):
        every = list(slots(document))
        holder, key = every[data.draw(st.integers(0, len(every) - 1))]
        holder[key] = data.draw(JSON)
    return json.dumps(document).encode()


def check(delivery):
    again = read_native(b"[%b]" % b",".join(payload for _, _, payload in delivery.messages), T0 + 10**8)
    assert (again.refusals, len(again.messages)) == ([], len(delivery.messages))
    assert fhir_replies.reply(delivery)[0] in (200, 400, 413, 422)


@seeded
@given(st.data(), st.sampled_from(["", "ICU"]))
def test_damaged_fhir(data, units):
    bench = Bench(units=units)
    bench.codes.labels["snomed", "91302008"] = "sepsis"
    check(bench.send(damaged(data, FHIR)))


@pytest.mark.parametrize("value", [None, {}, [], "{}", 1])
def test_each_element_of_fhir_in_turn(value):
    """The library lets a required element be null."""
    for position in range(len(list(slots(FHIR)))):
        document, bench = deepcopy(FHIR), Bench()
        bench.codes.labels["snomed", "91302008"] = "sepsis"
        holder, key = list(slots(document))[position]
        holder[key] = value
        check(bench.send(document))


@seeded
@given(st.data())
def test_damaged_messages(data):
    check(read_native(damaged(data, NATIVE), T0))


@seeded
@given(
    st.sampled_from(HL7),
    st.lists(st.tuples(st.integers(0, 330), st.integers(0, 20), st.sampled_from(PIECES))),
)
def test_damaged_hl7(text, edits):
    for at, length, piece in edits[:3]:
        text = text[:at] + piece + text[at + length :]
    check(done := Bench(timezone="Pacific/Apia").send(text))
    reply = acknowledge(header_of(decode(text.encode())[0]), done, T0)
    assert [line[:4] for line in reply.split("\r")] == ["MSH|", "MSA|", *["ERR|"] * len(done.refusals), ""]
    assert not {"\x0b", "\x1c", "\n"} & set(reply)


@seeded
@given(st.sampled_from([b"", b"{", b"\x1f\x8b", b"MSH|^~\\&|"]), st.binary(max_size=40))
def test_noise(start, rest):
    for done in Bench().send(start + rest), Bench().send(decode(start + rest)[0]):
        assert (done.messages, len(done.remarks) >= 1) == ([], True)


@seeded
@given(
    st.sampled_from(["", "ICU"]),
    st.lists(
        st.tuples(
            st.sampled_from(["A01", "A02", "A03", "A13", "R01", "R01"]),
            st.integers(0, 80),
            st.sampled_from(["", "V", "W"]),
            st.sampled_from(["", "ICU", "Ward"]),
        ),
        max_size=10,
    ),
)
def test_no_sequence_of_events_gives_a_message_from_after_a_discharge(units, events):
    bench, ends = Bench(units=units), {}
    for event, hours, visit, unit in events:
        about = {"visit": visit, "unit": unit, "sex": "F"}
        bench.send(oru(hours, **about) if event == "R01" else adt(event, hours, **about))
    for message in bench.messages:
        if message.get("type") == "discharge":
            ends[message["stay_id"]] = message["time"]
        assert message["time"] <= ends.get(message["stay_id"], "9")


@pytest.mark.parametrize(
    "make",
    [
        lambda: b"[" * 100_000,
        lambda: b'{"resourceType": "Patient", "a": %b}' % (b"[" * 64 + b"]" * 64),
        lambda: b"[%b{}]" % (b"{}," * 2_000_000),
        lambda: b"{}\n" * 50_001,
        lambda: ndjson({"resourceType": "Bundle", "entry": [{}] * 50_001}),
        lambda: gzip.compress(b" " * (bodies.MAX_BODY_BYTES + 1), 1),
        lambda: oru(1, "OBX" + "|^" * 30_000),
    ],
)
def test_input_past_a_limit_is_refused_whole(bench, make):
    done = bench.send(make())
    assert [(remark.place.part, remark.reason) for remark in done.refusals] == [("", "too_large")]


def test_brackets_in_text_are_not_nesting(bench):
    assert not bench.send(observation(1, note=[{"text": '\\"[{' * 100}])).remarks


def test_a_bad_line_costs_only_itself(bench):
    lines = b"\xef\xbb\xbf{broken}\r\n\r\n" + ndjson(
        observation(1), observation(2, status="?"), [], observation(3)
    )
    done = bench.send(lines)
    assert [remark.place for remark in done.refusals] == [("line", 1), ("line", 5), ("line", 4)]
    assert reasons(done) == {"malformed": 3}
    assert len(bench.values) == 2
