"""Every published sample is read rightly, or left for a stated reason. The values are the files' own."""

import gzip
import json
from datetime import datetime

import pytest

from tests.gateway.feeds import Bench, reasons

BLOOD_COUNT = {"hemoglobin": 17.6, "hematocrit": 55, "platelets": 444, "wbc": 4.6}
CHEMISTRY = {"potassium": 4.2, "chloride": 105, "bicarbonate": 26, "alkaline_phosphatase": 108, "ast": 30}
MOLAR = {"glucose": 7.4 * 18.016, "bun": 4.7 * 2.8014, "creatinine": 90 / 88.4, "calcium": 2.38 * 4.008}
MOLAR |= {"bilirubin_total": 7 / 17.1, "bilirubin_direct": 3 / 17.1, "phosphate": 1.5 * 3.097}
PRESSURES = {"systolic_bp": 120, "diastolic_bp": 80}
READ = {
    "Bundle-101.json": ("2011-03-03T21:30:00Z", BLOOD_COUNT),
    "Bundle-ghp.json": ("2015-08-16T06:40:17Z", BLOOD_COUNT | CHEMISTRY | MOLAR),
    "Observation-f001.json": ("2013-04-02T08:30:10Z", {"glucose": 6.3 * 18.016}),
    "Observation-f005.json": ("2013-04-05T09:30:10Z", {"hemoglobin": 7.2}),
    "Observation-f203.json": ("2013-04-04T13:34:00Z", {"bicarbonate": 28}),
    "Observation-satO2.json": ("2014-12-05T08:30:10Z", {"spo2": 95}),
    "valid-pcd01-request.hl7v2": ("2009-08-13T04:57:15Z", PRESSURES | {"mean_bp": 100}),
    "valid-pcd01-request2.hl7v2": ("2008-12-11T20:45:00Z", PRESSURES | {"mean_bp": 92, "heart_rate": 60}),
    "LAB-ORU-1.hl7": ("2014-10-06T01:30:00Z", {"hematocrit": 40.1}),
    "LAB-ORU-2.hl7": ("2014-10-06T01:30:00Z", {"hematocrit": 39.7}),
    "LRI_2.0-NG_CBC_Typ_Message.hl7": (
        "2011-01-03T22:34:28Z",
        {"hematocrit": 41, "wbc": 105.6, "platelets": 210},
    ),
}
DATE_ONLY = (
    "blood-pressure",
    "blood-pressure-dar",
    "body-temperature",
    "heart-rate",
    "mbp",
    "respiratory-rate",
)
REFUSED = {
    **{f"Observation-{name}.json": "it has no time of day" for name in DATE_ONLY},
    **{
        f"Observation-{name}.json": "its period is longer than an hour"
        for name in ("f002", "f003", "map-sitting")
    },
    "Encounter-example.json": "it has no time",
    "LAB-ORU-2.hl7": "hemoglobin cannot be converted from 'g/l-1' to g/dL",
}
SKIPPED = {
    "Observation-blood-pressure-cancel.json": "withdrawn",
    "Observation-f202.json": "withdrawn",
    "Observation-unsat.json": "withdrawn",
    "LRI_2.0-NG_CBC_Typ_Message.hl7": "impossible",  # 12.5 g/mL of hemoglobin
    "ADT-A08-01.hl7": "not_needed",  # about a pre-admission
}
ABOUT_PATIENTS = ("Patient-example.json", "ADT-A01-01.hl7", "ADT-A02-01.hl7", "ADT-A03-01.hl7")


def test_every_sample(data_dir):
    files = [*data_dir.glob("fhir/r4-spec-examples/*"), *data_dir.glob("hl7v2/*/*.hl7*")]
    assert len(files) == 84
    assert {file.name for file in files} >= {*READ, *REFUSED, *SKIPPED, *ABOUT_PATIENTS}
    for file in files:
        name, content = file.name, file.read_bytes()
        bench = Bench(timezone="America/Chicago", processing_id="T" if b"|T|2.5" in content else "P")
        done = bench.send(content if file.suffix == ".json" else content.decode())
        readings = [(each["time"], each["values"]) for each in bench.messages if "values" in each]
        expected = [(READ[name][0], pytest.approx(READ[name][1], rel=1e-3))] if name in READ else []
        assert readings == expected, name
        assert {remark.detail for remark in done.refusals} == {REFUSED.get(name)} - {None}, name
        assert name not in SKIPPED or SKIPPED[name] in reasons(done), name
        assert done.remarks or name in READ or name in ABOUT_PATIENTS, name


def test_the_adt_samples_are_one_stay(data_dir, bench):
    bench.send(*(file.read_text() for file in sorted(data_dir.glob("hl7v2/*/ADT-*"))))
    about = {"stay_id": "n:PATID1234:40007716", "site": "n"}
    traits = {"age": 26, "sex": "male", "unit": "HUH AE OMU"}
    assert bench.messages == [
        about | {"type": "admission", "time": "2015-02-08T10:24:19Z"} | traits,
        about | {"type": "discharge", "time": "2015-02-09T10:24:19Z"},
    ]


IMPOSSIBLE = {"systolic_bp": [11], "diastolic_bp": [879], "spo2": [10]}
NAMES = {
    ("8867-4", "/min"): "heart_rate",
    ("9279-1", "/min"): "respiratory_rate",
    ("2708-6", "%"): "spo2",
    ("8310-5", "[degF]"): "temperature",
    ("8480-6", "mm[Hg]"): "systolic_bp",
    ("8462-4", "mm[Hg]"): "diastolic_bp",
}


def test_the_real_vital_signs_give_the_values_in_the_files(data_dir):
    """The set's dates are shifted as far as the 2200s, so the clock is too."""
    folder, bench = data_dir / "fhir/mimic-iv-demo", Bench(now=8_000_000_000)
    vitals, visits, people = (
        (folder / f"Mimic{name}.ndjson.gz").read_bytes()
        for name in ("ObservationVitalSignsED", "EncounterED", "Patient")
    )
    observations = [json.loads(line) for line in gzip.decompress(vitals).splitlines()]
    in_files, absent = [], 0
    for each in observations:
        stay = f"n:{each['subject']['reference']}:{each['encounter']['reference']}"
        time = datetime.fromisoformat(each["effectiveDateTime"])
        for part in each.get("component", [each]):
            if quantity := part.get("valueQuantity"):
                name, value = NAMES[part["code"]["coding"][0]["code"], quantity["code"]], quantity["value"]
                in_files.append(((stay, time, name), (value - 32) / 1.8 if name == "temperature" else value))
            else:
                absent += 1
    possible = [(key, value) for key, value in in_files if value not in IMPOSSIBLE.get(key[2], ())]
    # 37 temperatures are in Celsius and say Fahrenheit.
    possible = [(key, value) for key, value in possible if key[2] != "temperature" or value > 3]
    assert (len(observations), len(in_files), len(possible)) == (6_300, 6_733, 6_733 - 40)

    done = bench.send(vitals)
    assert reasons(done) == {"no_value": absent, "impossible": 40}
    assert [fact.variable for fact in done.facts] == [key[2] for key, _ in possible]
    assert [fact.value for fact in done.facts] == pytest.approx([value for _, value in possible], abs=1e-4)
    taken = {
        (message["stay_id"], datetime.fromisoformat(message["time"]), name): value
        for message in bench.messages
        for name, value in message["values"].items()
    }
    assert taken == pytest.approx(dict(possible), abs=1e-4)  # Of two for one moment, the later in the file.

    assert not bench.send(visits).remarks
    assert not bench.send(people).remarks
    admissions = {each["stay_id"]: each for each in bench.messages if each.get("type") == "admission"}
    assert len(admissions) == len(bench.stays) == 222
    assert all(each["sex"] and 18 <= each["age"] <= 100 for each in admissions.values())
    assert all(end is not None for _, end, _ in bench.stays.values())
