"""The commands as a user runs them."""

import json
import re
import subprocess
import sys
from contextlib import closing
from datetime import datetime
from itertools import islice

import numpy as np
import polars as pl
import pytest
from kafka import KafkaConsumer, TopicPartition

from coverwatch.cli.main import main
from coverwatch.consumers.settings import Settings
from coverwatch.datasets.files import Member
from coverwatch.model.folder import Model
from coverwatch.model.outputs import OutputsModel, load_model
from coverwatch.schema.messages import Alert
from coverwatch.schema.tasks import SEPSIS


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
    code, _, remarks = coverwatch("replay", stays, "--out", tmp_path / "run", "--label-delay", "3d")
    assert code == 0
    assert "Mood" in remarks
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


def test_a_comparison_leaves_nothing_of_the_run_that_it_replaces(coverwatch, stays, tmp_path):
    for command in "replay", "compare":
        assert coverwatch(command, stays, "--out", tmp_path / "run", "--overwrite")[0] == 0
    names = {file.name for file in (tmp_path / "run").iterdir()}
    assert names == {"frozen", "paper", "default", "summary.json", "report.html"}


@pytest.mark.parametrize("mapping", [False, True])
def test_a_table_is_read_once_for_the_shipped_models_task(coverwatch, tmp_path, monkeypatch, mapping):
    (table := tmp_path / "ward.csv").write_text("stay_id,hour,hr,label\na,0,80,0\na,1,120,1\n")
    (tmp_path / "ward.toml").write_text("")
    read, content = [], Member.content
    monkeypatch.setattr(Member, "content", lambda member: read.append(member.name.name) or content(member))
    options = ["--mapping", tmp_path / "ward.toml"] * mapping
    assert coverwatch("replay", table, "--out", tmp_path / "run", *options)[0] == 0
    assert read == ["ward.csv"]
    labels = pl.read_parquet(tmp_path / "run" / "predictions.parquet")["label"]
    assert (labels.to_list(), load_model(None).task) == (["no_sepsis", "sepsis"], SEPSIS)


@pytest.fixture
def scores(tmp_path):
    """The outputs of a made-up classifier, for two units."""
    rng = np.random.default_rng(0)
    ill = rng.random(200) < 0.5
    chance = 1 / (1 + np.exp(rng.standard_normal(200) + np.where(ill, -1, 1)))
    columns = {
        "stay_id": range(200),
        "hour": 0,
        "unit": ["a", "b"] * 100,
        "p_ill": chance,
        "p_well": 1 - chance,
    }
    pl.DataFrame(columns | {"label": np.where(ill, "ill", "well")}).write_csv(tmp_path / "scores.csv")
    return tmp_path / "scores.csv"


def test_scores_without_a_model_start_uncalibrated_and_every_policy_flag_arrives(
    coverwatch, scores, tmp_path
):
    settings = {
        "score": "aps",
        "temperature": 2,
        "calibrator": "marginal",
        "min_class_stays": 12,
        "calibrate_by": "unit",
        "false_alert_stays": 500,
        "refresh": "off",
    }
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    code, out, remarks = coverwatch(
        "replay", scores, "--out", tmp_path / "run", *flags, "--subgroups=unit,age"
    )
    assert code == 0
    assert "no calibration" in remarks
    assert "no calibration" in out
    policy = json.loads((tmp_path / "run" / "summary.json").read_text())["policy"]
    assert policy == policy | settings | {"subgroups": ["unit", "age"]}


def test_data_and_model_that_do_not_fit_give_one_line(coverwatch, stays, scores, tmp_path):
    Model.load().save(tmp_path / "cma")
    OutputsModel.uncalibrated(SEPSIS, "logits").save(tmp_path / "logits")
    (tmp_path / "sepsis.csv").write_text("stay_id,hour,p_sepsis,p_no_sepsis,label\n1,0,0.1,0.9,no_sepsis\n")
    for data, options, cause in [
        (stays, ["--model", tmp_path / "logits"], "holds measurements"),
        (tmp_path / "sepsis.csv", ["--model", tmp_path / "cma"], "holds a classifier's outputs"),
        (tmp_path / "sepsis.csv", ["--model", tmp_path / "logits"], "lacks the model's logit_no_sepsis"),
        (scores, ["--model", tmp_path / "cma"], "unknown class 'ill'"),
        (scores, ["--frozen"], "run coverwatch calibrate first"),
    ]:
        code, _, error = coverwatch("replay", data, "--out", tmp_path / "run", *options)
        assert (code, cause in error.splitlines()[-1]) == (1, True), error
        assert not (tmp_path / "run").exists()


def test_compare_runs_one_stream_under_three_policies(coverwatch, stays, tmp_path):
    (tmp_path / "scenario.toml").write_text('[[shift]]\nkind = "wrong_unit"\nvariables = "Temp"\nat = "0%"')
    command = (
        "compare",
        stays,
        "--out",
        tmp_path / "all",
        "--scenario",
        tmp_path / "scenario.toml",
        "--score=lac",
    )
    code, out, _ = coverwatch(*command)
    assert code == 0
    assert re.search(r"frozen +paper +default", out)
    summaries = json.loads((tmp_path / "all" / "summary.json").read_text())["policies"]
    chosen = [[each["policy"][name] for name in ("frozen", "preset", "score")] for each in summaries.values()]
    assert chosen == [[True, "default", "lac"], [False, "paper", None], [False, "default", "lac"]]
    assert [each["data"]["impossible_injected_values"] for each in summaries.values()] == [
        {"temperature": 3}
    ] * 3
    times = [pl.read_parquet(tmp_path / "all" / name / "predictions.parquet")["time"] for name in summaries]
    assert times[0].to_list() == times[1].to_list() == times[2].to_list()
    assert "temperature arrives in degF" in (tmp_path / "all" / "report.html").read_text()
    assert coverwatch(*command)[0] == 1


def test_a_shift_goes_into_kafka_unchecked(coverwatch, stays, kafka, namespace):
    connection = "--kafka", kafka.address, "--namespace", namespace, "--partitions", 1
    code, out, _ = coverwatch("replay", stays, *connection, "--shift", "wrong_unit Temp at=0%")
    assert code == 0
    assert re.search(r"2000-01-01 \S+ SHIFT: temperature arrives in degF", out)
    settings = Settings.load(kafka=kafka.address, namespace=namespace)
    with closing(settings.connect_kafka(KafkaConsumer, consumer_timeout_ms=60_000)) as reader:
        reader.assign([TopicPartition(settings.topic("observations"), 0)])
        reader.seek_to_beginning()
        values = [json.loads(record.value).get("values", {}) for record in islice(reader, 9)]
    assert sorted(each["temperature"] for each in values if "temperature" in each) == pytest.approx(
        [98.6, 102.2, 103.1]
    )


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
        (["--label-loss", "30"], "label loss"),
        (["--subgroups", "age,height"], "subgroups"),
        (["--frozen", "--calibrate-by", "sex"], "cannot be frozen"),
        (["--shift", "bias HR"], "by: Field required"),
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
    (response,) = json.loads((tmp_path / "summary.json").read_text())["shifts"]
    assert (response["worst_class"], response["hours_to_recovery"] is None) == ("sepsis", False)
    shift = datetime.fromisoformat(response["began"])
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
