import json
import logging
from datetime import UTC, datetime, timedelta

import pytest

from coverwatch.cli.logs import Formatter
from coverwatch.model.folder import Model
from coverwatch.streaming.candidates import Candidate, model_id
from coverwatch.streaming.learning import CONSOLIDATE_EVERY
from coverwatch.streaming.notes import pseudonym
from coverwatch.streaming.snapshots import Snapshots, StoredModel
from tests.operating.hospital import HOSTILE


def test_status_needs_only_redis_and_uses_the_services_own_policy(new_hospital, run, monkeypatch):
    hospital = new_hospital(alpha=0.2)
    monkeypatch.setenv("COVERWATCH_ALPHA", "0.05")
    assert "No site has sent data yet" in run("status", *hospital.options)[1]
    hospital.find(HOSTILE)
    hospital.write_days(HOSTILE, {1: {0: (200, 40), 1: (100, 35)}})
    hospital.report(12_345)
    code, printed = run("status", *hospital.options)
    assert code == 0
    for fact in (
        "target 80.0%",
        "observations 12,345",
        "12,345 records behind",
        "Too low",
        "65.0%",
        "incidents: 1",
    ):
        assert fact in printed
    assert "\\n\\x1b[2J" in printed
    assert "\x1b" not in printed
    assert (
        json.loads(run("status", "--json", *hospital.options)[1])["model_version"] == hospital.model.version
    )


def test_status_gives_many_sites_a_line_each(hospital, run):
    for n in range(7):
        hospital.open_site(f"unit-{n}")
    hospital.find("unit-5")
    lines = [
        line.split()[:2] for line in run("status", *hospital.options)[1].splitlines() if line[:4] == "unit"
    ]
    assert (len(lines), lines[0]) == (7, ["unit-5", "No"])
    assert "name one with --site" in run("versions", *hospital.options)[1]


@pytest.mark.parametrize(
    "command", [["status"], ["versions"], ["rollback", "0"], ["approve"], ["erase", "s"]]
)
def test_a_namespace_that_was_never_served_is_named(redis, run, command):
    code, printed = run(*command, "--redis", redis.url, "--namespace", "typo")
    assert code == 1
    assert printed.startswith("coverwatch: this Redis has no service named 'typo'")


def test_erase_leaves_no_trace_of_the_stay_in_redis(new_hospital, run):
    hospital = new_hospital(Model.load())
    hospital.send(hospital.stay("forget-me", "north", label="no_sepsis") + hospital.stay("keep-me", "north"))

    def everything():
        client = hospital.client
        read = {b"hash": client.hgetall, b"zset": lambda key: client.zrange(key, 0, -1)}
        return repr([(key, read[client.type(key)](key)) for key in client.keys("*") if mine(key)])

    def mine(key):
        return key.startswith(hospital.settings.namespace.encode()) and b":1:receipt:" not in key

    assert pseudonym("forget-me") in everything()
    assert run("erase", "forget-me", *hospital.options)[0] == 0
    left = everything()
    assert ("forget-me" in left, "keep-me" in left) == (False, True)
    assert pseudonym("forget-me") not in left
    code, printed = run("erase", "forget-me", *hospital.options)
    assert (code, "nothing was erased" in printed) == (1, True)


def test_versions_rollback_and_approval(new_hospital, run):
    hospital = new_hospital(Model.load(), refresh="approve")
    hospital.send(
        [m for n in range(CONSOLIDATE_EVERY) for m in hospital.stay(f"s-{n}", "north", label="no_sepsis")]
    )

    def versions():
        listed = json.loads(run("versions", "--json", *hospital.options)[1])["versions"]
        return [(each["number"], each["cause"], each["memory_drift"] > 0) for each in listed]

    def propose():
        hospital.store.table("candidate", Candidate.load).put(
            {"north": Candidate("awaiting_approval", 1, detail="won")}
        )
        Snapshots(hospital.store).models.put({model_id("north"): StoredModel(hospital.model)})

    assert versions() == [(1, "consolidation", True)]
    assert "no version 9" in run("rollback", 9, *hospital.options)[1]
    assert "the sites are north" in run("rollback", 0, "--site", "south", *hospital.options)[1]
    assert "now as version 2" in run("rollback", 0, *hospital.options)[1]
    assert versions()[0] == (2, "rollback", False)

    hospital.store.edit(propose)
    printed = run("versions", *hospital.options)[1]
    assert ("2 (in use)" in printed, "awaits coverwatch approve: won" in printed) == (True, True)
    assert run("approve", "--reject", *hospital.options)[0] == 0
    assert "no model is waiting" in run("approve", *hospital.options)[1]
    hospital.store.edit(propose)
    assert run("approve", *hospital.options)[0] == 0
    hospital.store.edit(lambda: hospital.sites.tick(hospital.now + 600))
    assert versions()[0][:2] == (3, "refresh")


def test_a_report_covers_its_period_only(hospital, run, tmp_path):
    hospital.find("north")
    hospital.write_days("north", {1: {1: (100, 37)}, 60: {1: (100, 12)}})
    out, today = tmp_path / "report.html", datetime.fromtimestamp(hospital.now, UTC).date()

    def report(*options):
        code, printed = run("report", "--out", out, "--overwrite", *options, *hospital.options)
        return printed if code else out.read_text()

    latest, earlier = report(), report("--from", today - timedelta(70), "--to", today - timedelta(50))
    assert ("63.0%" in latest, "88.0%" in latest, "something changed" in latest) == (True, False, True)
    assert ("63.0%" in earlier, "88.0%" in earlier, "something changed" in earlier) == (False, True, False)
    assert "coverage is not known" in report("--to", "2001-01-01")
    assert "after its end" in report("--from", "2020-02-01", "--to", "2020-01-01")
    assert "between the years" in report("--to", "0001-01-01")
    assert "exists" in run("report", "--out", out, *hospital.options)[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["dashboard", "--demo", "--http-host", "0.0.0.0"], "needs credentials"),
        (["dashboard", "--demo", "--namespace", "ours"], "a ward of its own"),
        (["dashboard", "--speed", "3"], "needs --demo"),
        (["notify", "--webhook", "http://127.0.0.1/a", "--webhook", "http://127.0.0.1/b"], "give it once"),
    ],
)
def test_options_that_cannot_work_are_refused(run, arguments, cause):
    code, printed = run(*arguments)
    assert code != 0
    assert cause in printed


@pytest.mark.parametrize("as_json", [True, False])
def test_a_log_record_is_one_line_without_an_exceptions_text(as_json):
    error = ValueError("patient-7"), None
    record = logging.makeLogRecord({"msg": "At %s.", "args": (HOSTILE,), "exc_info": (ValueError, *error)})
    line = Formatter("serve", as_json).format(record)
    assert (line.isprintable(), "patient-7" in line, "ValueError" in line) == (True, False, True)
    if as_json:
        assert json.loads(line)["message"] == f"At {HOSTILE}."
