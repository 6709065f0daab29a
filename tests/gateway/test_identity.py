"""Which stay a reading belongs to. A stay is shown as (admission, discharge, readings), in hours."""

from itertools import permutations

import pytest

from coverwatch.producers.gateway.directory import Directory
from coverwatch.schema.times import DAY
from tests.gateway.feeds import (
    Bench,
    adt,
    bundle,
    concept,
    dtm,
    encounter,
    iso,
    observation,
    obx,
    oru,
    patient,
    reasons,
    resource,
    segment,
)

FHIR_STAY = "n:Patient/p:Encounter/e"


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_patient_encounter_and_observation_may_come_in_any_order(bench, new_monitor, order):
    resources = patient(), encounter(0), observation(5.5)
    bench.send(*(resources[at] for at in order))
    assert bench.stays == {FHIR_STAY: (0, None, [5.5])}
    bench.into(monitor := new_monitor())
    stay = monitor.views.stay(FHIR_STAY)
    assert (stay.age, stay.sex, stay.hours[-1].values["heart_rate"]) == (70, "female", 80)


@pytest.mark.parametrize("visit", ["", "V1"])
@pytest.mark.parametrize("reading_visit", ["", "V1"])
def test_admission_reading_and_discharge_make_one_stay_in_any_order(visit, reading_visit, new_monitor):
    events = adt("A01", 0, visit=visit), oru(2, visit=reading_visit), adt("A03", 5, visit=visit)
    for order in permutations(events):
        bench = Bench()
        bench.send(*order)
        assert list(bench.stays.values()) == [(0, 5, [2])]
        bench.into(new_monitor())
        bench.send(*order)
        assert [message.keys() >= {"values"} for message in bench.messages] == [True]


@pytest.mark.parametrize("visits", [("", ""), ("V1", "V2")])
def test_a_second_admission_is_a_second_stay_and_a_late_result_finds_the_first(bench, visits):
    bench.send(adt("A01", 0, visit=visits[0]), oru(1), adt("A03", 5, visit=visits[0]))
    assert reasons(bench.send(oru(5.1))) == {"outside_stay": 1}
    bench.send(adt("A01", 9, visit=visits[1]), oru(10), oru(4, sent=11))
    assert list(bench.stays.values()) == [(0, 5, [1, 4]), (9, None, [10])]


@pytest.mark.parametrize("visits", [("", ""), ("V1", "V2")])
def test_a_missed_discharge_does_not_join_two_admissions(bench, visits):
    bench.send(adt("A01", 0, visit=visits[0]), oru(1), adt("A01", 300, visit=visits[1]), oru(301))
    assert [readings for _, _, readings in bench.stays.values()] == [[1], [301]]


def test_without_any_admission_a_day_of_silence_parts_two_stays(bench):
    bench.send(oru(1), oru(20), oru(40), oru(70), oru(2))
    assert bench.stays == {
        "n:7:20260301T09": (None, None, [1, 2, 20, 40]),
        "n:7:20260304T06": (None, None, [70]),
    }


def test_a_transfer_does_not_end_a_stay_unless_units_are_named():
    story = [adt("A01", 0, visit="V", unit="Ward"), oru(1, unit="Ward")]
    for hours, unit in (2, "ICU"), (4, "HDU"), (6, "Ward"), (50, "icu"):
        story += [adt("A02", hours, visit="V", unit=f"{unit}^bed"), oru(hours + 1, unit=unit)]
    story.append(adt("A03", 60, visit="V"))
    whole, part = Bench(), Bench(units="ICU, HDU")
    whole.send(*story)
    part.send(*story)
    assert whole.stays == {"n:7:V": (0, 60, [1, 3, 5, 7, 51])}
    assert part.stays == {"n:7:V": (2, 6, [3, 5]), "n:7:V:20260303T10": (50, 60, [51])}


def test_a_stay_that_began_before_the_gateway_is_followed_to_its_end():
    bench = Bench(units="ICU")
    bench.send(adt("A01", 0.1, visit="V", unit="Ward"), oru(0.5, visit="V", unit="ICU"))
    bench.send(adt("A08", 1, visit="V"), oru(2, unit="ICU"), oru(2.5, unit="Ward"))
    bench.send(adt("A02", 3, visit="V", unit="Ward"), oru(4, unit="ICU"))
    assert bench.stays == {"n:7:V": (0, 3, [0.5, 2])}


def test_a_date_alone_gives_way_to_the_time_of_the_event(bench):
    bench.send(adt("A01", 1, f44="20260301"), adt("A03", 9, segment("EVN", f6=dtm(8)), f45="20260301+0100"))
    assert list(bench.stays.values()) == [(1, 8, [])]


def test_a_cancelled_discharge_begins_a_new_stay(bench):
    bench.send(adt("A01", 0, visit="V"), adt("A03", 5, visit="V"), adt("A02", 5.5, visit="V"))
    bench.send(adt("A13", 6, visit="V"), oru(7, visit="V"))
    assert list(bench.stays.values()) == [(0, 5, []), (6, None, [7])]


def test_encounter_locations_give_the_time_in_the_unit():
    bench = Bench(units="ICU")
    assert reasons(bench.send(observation(3))) == {"identity": 1}
    bench.send(encounter(0, None, ("Ward", 0, 2), ("ICU", 2, 4), ("ICU", 4.1, 8), ("Bed 1", 2, 3)))
    bench.send(observation(3), observation(4.05), observation(9))
    assert bench.stays == {FHIR_STAY: (2, 8, [3, 4.05])}


def test_a_result_for_the_hospital_encounter_goes_to_the_part_that_holds_it():
    bench, part = Bench(units="ICU"), {"reference": "Encounter/e"}
    bench.send(encounter(0, None, ("Ward", 0)), encounter(2, 6, ("ICU", 2), id="icu", partOf=part))
    bench.send(observation(3), observation(4, visit="icu"), observation(7))
    assert bench.stays == {"n:Patient/p:Encounter/icu": (2, 6, [3, 4])}


def test_an_encounter_that_is_reopened_is_still_monitored(bench, new_monitor):
    bench.send(encounter(0, 5), observation(1), encounter(0), observation(8), encounter(0), encounter(0, 9))
    assert list(bench.stays.values()) == [(0, 5, [1]), (5, 9, [8])]
    bench.into(new_monitor())


def test_a_corrected_end_moves_the_discharge_and_a_void_encounter_closes_its_stay(bench):
    bench.send(encounter(0, 5), encounter(0, 6))
    bench.send(encounter(20, id="x"), encounter(20, id="x", status="entered-in-error"))
    assert list(bench.stays.values()) == [(0, 6, []), (20, 20, [])]


def test_two_hospitals_with_the_same_numbers_stay_apart():
    bench = Bench(facilities="A=north,B=south")
    bench.send(oru(1, visit="V", facility="A"), oru(2, visit="V", facility="b"))
    assert bench.stays == {"north:7:V": (None, None, [1]), "south:7:V": (None, None, [2])}
    assert reasons(bench.send(oru(1, facility="C"))) == {"identity": 1}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (oru(1, patient="7^^^A"), oru(2, patient="7^^^B")),
        (oru(1, birth="19500102"), oru(2, birth="19600102")),
        (adt("A01", 0, birth="19500102"), adt("A03", 2, birth="1960")),
        tuple(observation(at, subject={"reference": f"https://{at}.example.org/Patient/p"}) for at in (1, 2)),
    ],
)
def test_at_one_site_a_sign_of_another_person_is_refused(bench, first, second):
    assert not bench.send(first).remarks
    done = bench.send(second)
    assert (set(reasons(done)), done.messages) == ({"identity"}, [])


def test_one_issuer_may_have_two_names_and_a_birth_date_may_be_corrected():
    bench = Bench(same_issuers="A,Monitors")
    bench.send(adt("A01", 0, patient="1^^^X^SS~7^^^A^MR", birth="19500102"), adt("A08", 1, birth="19600102"))
    assert not bench.send(oru(2, patient="7^^^Monitors", birth="19600102"), oru(3)).remarks
    assert list(bench.stays.values()) == [(0, None, [2, 3])]
    assert bench.last("admission")["age"] == 66


def test_two_patients_never_share_a_stay(bench):
    long = "9" * 200
    pairs = ("1", "V"), ("2", "V"), ("1:V", "W"), ("1", "V:W"), (f"{long}1", long), (f"{long}2", long)
    bench.send(*(oru(1, patient=number, visit=visit) for number, visit in pairs))
    assert len(bench.stays) == len(pairs)
    assert max(map(len, bench.stays)) <= 128


@pytest.mark.parametrize(
    ("pid", "others"),
    [("PID|||8", [150]), (" \tPID|||8", [150]), ("pid|||8", [150]), ("\ufeffPID|||8", [150]), ("PID", [])],
)
def test_a_second_patient_in_a_message_never_gives_results_to_the_first(bench, pid, others):
    bench.send(oru(1, obx(80), pid, obx(150)))
    got = {each["stay_id"][:3]: each["values"]["heart_rate"] for each in bench.messages}
    assert got == {"n:7": 80} | dict(zip(["n:8"], others, strict=False))


def test_results_whose_patient_is_in_doubt_are_refused(bench):
    assert reasons(bench.send(oru(1).replace("PID|", f"{obx(99)}\rPID|"))) == {"identity": 1}
    assert reasons(bench.send(f"{oru(1)}\x1c\n\x0b{oru(1, facility='Other')}")) == {"malformed": 1}
    assert bench.published == []


def test_a_dummy_national_number_does_not_join_patients(bench):
    bench.send(*(oru(1, patient=f"999999999^^^SSA^SS~{number}") for number in "78"))
    assert [id_[:4] for id_ in bench.stays] == ["n:7:", "n:8:"]


def test_a_swap_of_beds_moves_both_patients():
    bench = Bench(units="ICU")
    bench.send(adt("A01", 0, visit="V", unit="ICU"), adt("A01", 0, patient="8", visit="W", unit="Ward"))
    bench.send(adt("A17", 2, "PID|||8", segment("PV1", f3="ICU", f19="W"), visit="V", unit="Ward"))
    assert bench.stays == {"n:7:V": (0, 2, []), "n:8:W": (2, None, [])}


def test_a_merge_keeps_the_stay_under_either_number(bench):
    bench.send(adt("A01", 0, patient="temp", visit="V"), oru(1, patient="temp"))
    for _ in range(2):
        bench.send(adt("A40", 2, segment("MRG", f1="temp"), birth="19500102"))
    bench.send(adt("A40", 2, segment("MRG", f1="7"), patient="temp"))
    bench.send(oru(3), oru(4, patient="temp"), adt("A03", 5, visit="V", f45=dtm(5)))
    assert bench.stays == {"n:temp:V": (0, 5, [1, 3, 4])}
    assert bench.last("admission")["age"] == 76


def test_references_are_followed_within_a_bundle(bench):
    person = patient(identifier=[{"system": "urn:mrn", "value": "7"}])
    del person["id"]
    by_uuid = observation(1, subject={"reference": "urn:uuid:1"}, visit=None)
    bench.send(bundle("transaction", by_uuid, {"fullUrl": "urn:uuid:1", "resource": person}))
    bench.send(observation(2, subject={"reference": "Patient?identifier=urn:mrn|7"}, visit=None))
    bench.send(
        observation(3, subject={"identifier": {"system": "urn:mrn", "value": "7"}}, visit=None), oru(4)
    )
    assert bench.stays == {"n:7:20260301T09": (1, None, [1, 2, 3, 4])}
    for other in "Group/p", "urn:uuid:2", "#baby":
        assert reasons(bench.send(observation(1, subject={"reference": other}))) == {"identity": 1}


def test_a_chart_is_forgotten_when_it_is_old_or_erased(bench):
    bench.send(adt("A01", 0, visit="V", birth="1950"), adt("A01", 0, patient="8", visit="V"))
    directory = Directory(bench.store)
    assert directory.erase("n:7:V")
    assert not directory.erase("n:7:V")
    assert directory.look_up("n:7") is None
    directory.expire(bench.now + 89 * DAY)
    assert directory.look_up("n:8")
    directory.expire(bench.now + 90 * DAY)
    assert directory.look_up("n:8") is None


def test_erasing_a_merged_patient_leaves_none_of_their_numbers(bench):
    bench.send(adt("A01", 0, patient="a", visit="V"), adt("A40", 1, segment("MRG", f1="a"), patient="b"))
    bench.send(adt("A40", 2, segment("MRG", f1="b")))
    directory = Directory(bench.store)
    assert directory.erase("n:a:V")
    assert directory.table.peek(["n:a", "n:b", "n:7"]) == {}


def condition(onset=None, status="confirmed", code="91302008", **elements):
    usual = {"id": code, "code": concept(code, "http://snomed.info/sct"), "recordedDate": iso(9)}
    verified = concept(status, "http://terminology.hl7.org/CodeSystem/condition-ver-status")
    return resource(
        "Condition", **usual | {"verificationStatus": verified, "onsetDateTime": onset} | elements
    )


@pytest.fixture
def labelling(tmp_path):
    (path := tmp_path / "codes.csv").write_text(
        "system,code,label\nSCT,91302008,sepsis\nSCT,76571007,sepsis\n"
    )
    bench = Bench(codes=path)
    bench.send(encounter(0), observation(1))
    return bench


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (condition(), "time"),
        (condition("2026-03-01"), "time"),
        (condition(iso(3), "provisional"), "no_label"),
        (condition(iso(3), "refuted"), "no_label"),
        (condition(iso(3), code="38341003"), "no_label"),
        (condition(iso(3), patient="stranger"), "identity"),
    ],
)
def test_only_a_confirmed_onset_makes_a_label(labelling, given, reason):
    done = labelling.send(given)
    assert (reasons(done), done.messages) == ({reason: 1}, [])


def test_the_earliest_onset_that_still_holds_is_the_label(labelling, new_monitor):
    labelling.send(condition(iso(3)), condition(iso(6), code="76571007"))
    assert labelling.last("label")["onset"] == iso(3)
    labelling.send(condition(iso(3), "entered-in-error"))
    assert labelling.last("label")["onset"] == iso(6)
    [refusal] = labelling.send(condition(iso(6), "refuted", code="76571007")).refusals
    assert f"send the right one for stay {FHIR_STAY}" in refusal.detail
    labelling.into(monitor := new_monitor())
    assert monitor.views.stay(FHIR_STAY).label == "sepsis"
