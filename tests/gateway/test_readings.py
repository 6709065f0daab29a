"""Codes, units, statuses and times, up to the hour that the engine gives them."""

import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from coverwatch.errors import CoverwatchError
from coverwatch.producers.gateway.codes import Codes
from tests.gateway.feeds import (
    Bench,
    adt,
    bundle,
    concept,
    encounter,
    iso,
    observation,
    obx,
    oru,
    reasons,
    resource,
)


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (obx(98.6, "150344^MDC_TEMP^MDC", "266560^MDC_DIM_FAHR^MDC"), {"temperature": 37}),
        (obx(5, "151708^^MDC", "265987^^MDC"), {"etco2": 37.5031}),
        (obx(40, "MDC_CONC_AWAY_O2_INSP^^MDC", "^MDC_DIM_PERCENT"), {"fio2": 0.4}),
        (obx(7.31, "X^^L^2744-1^^LN", ""), {"ph": 7.31}),
        (obx(9, "6690-2^^LN", "10\\S\\9/L"), {"wbc": 9}),
        (obx(9, "6690-2^^LN", "10^9/L"), {"wbc": 9}),
        (obx(250, "777-3^^LN", "x10^3/uL^^L"), {"platelets": 250}),
        (obx(80, "0^MDC_ECG_HEART_RATE^MDC", "0^MDC_DIM_BEAT_PER_MIN^MDC"), {"heart_rate": 80}),
        (obx("=^80", f2="SN"), {"heart_rate": 80}),
        (obx(5, "151708^^MDC", "262688^^MDC"), "unit"),
        (obx(37, "150344^^MDC", ""), "unit"),
        (obx(37, "150344^^MDC", "[degF]"), "impossible"),
        (obx("37,5", "150344^^MDC", "Cel"), "malformed"),
        (obx("<^80", f2="SN"), "no_value"),
        (obx("^80^-^90", f2="SN"), "no_value"),
        (obx("nan"), "no_value"),
        (obx(80, f8="H~INV"), "no_value"),
        (obx(80, status="X"), "no_value"),
        (obx(80, status="x"), "no_value"),
        (obx(80, f8="inv"), "no_value"),
        (obx(80, status="w"), "withdrawn"),
        (obx(80, "147842^^99LOCAL"), "unmapped"),
    ],
)
def test_a_value_is_converted_or_left_with_its_reason(bench, result, expected):
    done = bench.send(oru(1, result))
    assert (bench.values, reasons(done)) == (
        ([], {expected: 1}) if isinstance(expected, str) else ([expected], {})
    )


def test_letter_case_does_not_matter_in_hl7(bench):
    message = oru(1, obx(80, "MDC_ECG_HEART_RATE^^MDC", "MDC_DIM_BEAT_PER_MIN"), patient="1^^^^SS~7^^^^MR")
    bench.send("MSH" + message[3:].lower())
    assert bench.stays == {"n:7:20260301T09": (None, None, [1])}


def test_the_better_of_two_sources_is_used(bench):
    sources = [
        obx(70, "149530^^MDC"),
        obx(80),
        obx(110, "150021^^MDC", "mmHg"),
        obx(120, "150037^^MDC", "mmHg"),
    ]
    bench.send(oru(1, *sources), oru(2, *reversed(sources)))
    assert bench.values == [{"heart_rate": 80, "systolic_bp": 120}] * 2


def test_a_contained_member_takes_its_patient_and_time_from_its_panel(bench):
    member = observation(0, id="hr", patient=None, visit=None, effectiveDateTime=None)
    about = {"status": "final", "code": concept("85353-1"), "effectiveDateTime": iso(2)}
    bench.send(resource("Observation", contained=[member], hasMember=[{"reference": "#hr"}], **about))
    assert bench.stays == {"n:Patient/p:Encounter/e": (None, None, [2])}


def test_a_transaction_is_taken_whole_or_not_at_all(bench):
    resources = encounter(0), observation(1), observation(2, unit="kg")
    assert reasons(bench.send(bundle("transaction", *resources))) == {"unit": 1}
    assert bench.published == []
    bench.send(bundle("batch", *resources))
    assert list(bench.stays.values()) == [(0, None, [1])]


@pytest.mark.parametrize(
    ("wrong", "taken_back"),
    [
        (observation(1.5, 180), observation(1.5, 180, status="entered-in-error")),
        (observation(1.5, 180), observation(1.5, status="entered-in-error", valueQuantity=None)),
        (oru(1.5, obx(180)), oru(1.5, obx("", status="W"))),
    ],
)
def test_a_result_that_is_later_withdrawn_leaves_its_hour(bench, new_monitor, wrong, taken_back):
    monitor = new_monitor()
    bench.send(oru(1.1) if isinstance(wrong, str) else observation(1.1), wrong)
    [stay_id] = bench.stays
    bench.into(monitor)
    assert monitor.views.stay(stay_id).hours[-1].values["heart_rate"] == 130
    assert reasons(bench.send(taken_back)) == {"withdrawn": 1}
    assert len(list(bench.into(monitor).predictions)) == 1
    assert monitor.views.stay(stay_id).hours[-1].values["heart_rate"] == 80


@pytest.mark.parametrize("status", ["entered-in-error", "cancelled"])
def test_a_void_report_takes_its_results_with_it(bench, status):
    report = resource("DiagnosticReport", status=status, result=[{"reference": "Observation/o"}])
    bench.send(observation(1, id="o"), bundle("collection", report, observation(1, id="o")))
    assert [each.get("withdrawn") for each in bench.messages] == [None, ["heart_rate"]]


@pytest.mark.parametrize(("status", "values"), [("amended", [{"heart_rate": 90}]), ("entered-in-error", [])])
def test_of_a_history_only_the_latest_version_is_read(status, values):
    new, old = observation(1, 90, id="o", status=status), observation(1, 180, id="o")
    for versions in (new, old), (old | {"meta": {"versionId": "9"}}, new | {"meta": {"versionId": "10"}}):
        (bench := Bench()).send(bundle("history", *versions))
        assert bench.values == values


def test_a_component_whose_meaning_may_be_changed_is_refused(bench):
    part = {name: observation(1)[name] for name in ("code", "valueQuantity")}
    part["modifierExtension"] = [{"url": "https://example.org/target", "valueBoolean": True}]
    assert reasons(bench.send(observation(1, valueQuantity=None, component=[part]))) == {"unsupported": 1}


def test_utf_16_is_refused_by_name(bench):
    [remark] = bench.send("{}".encode("utf-16")).refusals
    assert "UTF-16" in remark.detail


TABLE = [
    ("System", "Code", "Variable", "Unit", "Sent unit", "Comment"),
    ("99LAB", "T", "Temperature", "[degF]", "", "sent without a unit"),
    ("", "HB", "Hgb", "g/dL", "g/l-1", ""),
    ("MDC", "147842", "ignore", "", "", ""),
]


@pytest.mark.parametrize(("separator", "start"), [(",", ""), (";", "\ufeffOur codes\r\n\r\n"), ("\t", "")])
def test_a_site_maps_its_own_codes_and_units(tmp_path, separator, start):
    (path := tmp_path / "codes.csv").write_text(start + "\r\n".join(map(separator.join, TABLE)))
    bench = Bench(codes=path)
    done = bench.send(
        oru(1, obx(98.6, "t^^99LAB", ""), obx(13, "HB^^L", "g/l-1"), obx(80), obx(1, "T^Tank^L"))
    )
    bench.send(oru(2, obx(38, "T^^99LAB", "Cel")))
    assert bench.values == [{"temperature": 37, "hemoglobin": 13}, {"temperature": 38}]
    assert (reasons(done), done.unmapped) == ({"not_needed": 1, "unmapped": 1}, [("L", "T", "Tank")])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("code,name\nA,HR", "needs the columns"),
        ("code,variable\nA,hart_rate", "line 2: 'hart_rate' is not a variable"),
        ("code,variable\nA,HR\na,spo2", "line 3: an earlier row"),
        ("code,variable,unit\nA,HR,kg", "line 2: heart_rate cannot be converted"),
    ],
)
def test_a_wrong_table_is_refused_with_its_line(tmp_path, text, cause):
    (path := tmp_path / "codes.csv").write_text(text)
    with pytest.raises(CoverwatchError, match=cause):
        Codes.read(path)


@pytest.mark.parametrize(
    ("zone", "sent", "taken", "expected"),
    [
        (None, "202601101200", "202601101130", None),
        (None, "202601101200-0215", "202601101130", "2026-01-10T13:45"),
        ("Asia/Kolkata", "202601101200", "20260110113000.123", "2026-01-10T06:00"),
        ("Europe/Oslo", "202601101200+0000", "202601101130", "2026-01-10T11:30"),
        ("Europe/Oslo", "202603290400+0200", "202603290130", "2026-03-29T00:30"),
        ("Europe/Oslo", "202603290400+0200", "202603290230", "2026-03-29T01:30"),  # a clock that missed it
        ("Europe/Oslo", "202610250231+0200", "202610250230", "2026-10-25T00:30"),
        ("Europe/Oslo", "202610250231+0100", "202610250230", "2026-10-25T01:30"),
        ("Europe/Oslo", "202610250205+0100", "202610250255", "2026-10-25T00:55"),
        (None, "202601101200", "202601101130Z", "2026-01-10T11:30"),
        (None, "202601101200", "202601101130+05:30", "2026-01-10T06:00"),
        ("UTC", "202601101200", "20260110", None),
        ("UTC", "202601101200", "202602301200", None),
        ("UTC", "202601101200", "209901101200", None),
    ],
)
def test_hl7_times(zone, sent, taken, expected):
    bench = Bench(timezone=zone)
    done = bench.send(oru(taken, sent=sent))
    assert [message["time"][:16] for message in bench.messages] == ([expected] if expected else [])
    assert reasons(done) == ({} if expected else {"time": 1})


@pytest.mark.parametrize("change", ["2026-03-29T01:00Z", "2026-10-25T01:00Z"])
def test_a_monitor_on_local_time_fills_the_right_hours_across_a_clock_change(new_monitor, change):
    """A reading every 10 seconds for 4 hours, each up to 2 minutes late. Its value tells its true hour."""
    start, chance = int(datetime.fromisoformat(change).timestamp()) - 2 * 3600, random.Random(0)
    bench, monitor = (
        Bench(timezone="Europe/Oslo", now=start),
        new_monitor(start + 9**5, revise_after_minutes=5),
    )

    def local(time):
        return f"{datetime.fromtimestamp(time, ZoneInfo('Europe/Oslo')):%Y%m%d%H%M%S}"

    bench.send(adt("A01", local(start), visit="V"))
    times = range(start, start + 4 * 3600, 10)
    for bench.now, time in sorted((time + chance.randrange(120), time) for time in times):
        rate = 60 + 20 * ((time - start) // 3600) + time % 3600 / 600
        bench.send(oru(local(time), obx(f"{rate:.2f}"), sent=local(bench.now)))
    taken = sorted(each["time"] for each in bench.messages if "values" in each)
    assert taken == [f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}" for time in times]

    predictions = list(bench.into(monitor).predictions)
    rates = [hour.values["heart_rate"] for hour in monitor.views.stay("n:7:V").hours]
    assert rates == pytest.approx([63, 83, 103, 123], abs=0.1)
    assert 4 < len(predictions) <= 4 * 13
