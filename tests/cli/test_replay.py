"""The commands as a user runs them."""

import json
import subprocess
import sys
from datetime import datetime

import polars as pl
import pytest

from coverwatch.cli.main import main
from coverwatch.schema.messages import Alert


@pytest.fixture
def coverwatch(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["coverwatch", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        return exit_.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def stays(tmp_path):
    """Two synthetic stays in the PhysioNet 2019 layout."""
    folder = tmp_path / "<b>stays"
    folder.mkdir()
    header = "HR|Temp|Mood|ICULOS|SepsisLabel\n"
    (folder / "p000001.psv").write_text(header + "80|37|1|3|0\nNaN|NaN|1|4|0\n85|98.6|1|5|0\n")
    (folder / "p000002.psv").write_text(header + "110|39|1|1|0\n125|39.5|1|2|1\n")
    return folder


def test_replay_writes_the_run_folder(coverwatch, stays, tmp_path):
    code, out, _ = coverwatch("replay", stays, "--out", tmp_path / "run", "--label-delay", "3d")
    assert code == 0
    assert "Mood" in out
    rows = pl.read_parquet(tmp_path / "run" / "predictions.parquet").sort("stay_id", "hour")
    assert rows.select("stay_id", "hour", "label").rows() == [
        ("p000001", 3, "no_sepsis"),
        ("p000001", 4, "no_sepsis"),
        ("p000001", 5, "no_sepsis"),
        ("p000002", 1, "no_sepsis"),
        ("p000002", 2, "sepsis"),
    ]
    assert rows["prediction_set"].list.len().min() >= 1
    assert {"site", "time", "p_no_sepsis", "p_sepsis"} < set(rows.columns)
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert summary["data"]["impossible_values"] == {"temperature": 1}
    assert (tmp_path / "run" / "alerts.jsonl").read_text() == ""
    report = (tmp_path / "run" / "report.html").read_text()
    assert "&lt;b&gt;stays" in report
    assert "<b>stays" not in report


def test_a_run_is_replaced_only_on_request(coverwatch, stays, tmp_path):
    command = "replay", stays, "--out", tmp_path / "run"
    assert [coverwatch(*command)[0], coverwatch(*command)[0], coverwatch(*command, "--overwrite")[0]] == [
        0,
        1,
        0,
    ]
    assert coverwatch("demo", "--out", tmp_path / "run")[0] == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--alpha", "10"], "alpha: Input should be less than 1"),
        (["--alpha", "nan"], "alpha"),
        (["--label-delay", "24"], "not a duration"),
        (["--admissions-per-hour", "0"], "admissions per hour"),
        (["--model", "nowhere"], "nowhere: no such folder"),
        (["--speed", "2"], "--speed needs --kafka"),
        (["--kafka", "127.0.0.1:1"], "--out does not go with --kafka"),
        (["--frozzen"], "--frozen"),
    ],
)
def test_a_bad_option_gives_one_line(coverwatch, stays, tmp_path, arguments, cause):
    code, _, error = coverwatch("replay", stays, "--out", tmp_path / "run", *arguments)
    assert code != 0
    assert error.count("\n") == 1
    assert cause in error
    assert not (tmp_path / "run").exists()


def test_the_demo_shows_an_alert_after_the_shift_and_then_recovery(coverwatch, tmp_path):
    code, out, _ = coverwatch("demo", "--out", tmp_path)
    assert code == 0
    assert out.startswith("SYNTHETIC DATA")
    assert "Synthetic data" in (tmp_path / "report.html").read_text()
    alerts = [
        Alert.model_validate_json(line) for line in (tmp_path / "alerts.jsonl").read_text().splitlines()
    ]
    shift = datetime.fromisoformat("2000-01-13T00:00Z")
    assert min(alert.time for alert in alerts) > shift
    gaps = [alert for alert in alerts if (alert.kind, alert.class_name) == ("coverage_gap", "sepsis")]
    assert [alert.status for alert in gaps] == ["firing", "resolved"]
    septic = pl.read_parquet(tmp_path / "predictions.parquet").filter(label="sepsis")
    assert septic.filter(pl.col("time") > gaps[1].time)["covered"].mean() > 0.87


def test_help_imports_nothing_heavy():
    code = (
        "import sys, coverwatch.cli.main; print({'torch', 'polars', 'numpy', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
