"""What a run says of a shift whose effect is known, on the outputs of a made-up classifier."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from coverwatch.datasets.cohort import Cohort
from coverwatch.evaluation.replay import replay
from coverwatch.evaluation.response import Assessed
from coverwatch.evaluation.summary import summarise
from coverwatch.model.outputs import OutputsModel
from coverwatch.model.storage import Calibration
from coverwatch.schema.tasks import Task
from coverwatch.schema.times import DAY, to_datetime
from coverwatch.streaming.policy import Policy
from coverwatch.web.report import render_report
from coverwatch.web.run_report import run_report
from tests.simulation.streams import timeline

HOURS = 2


def classifier(stays, classes=2):
    """A model, and stays in whose second half it can no longer tell the last class."""
    rng = np.random.default_rng(0)
    task = Task(name="made up", classes=tuple(f"<c{k}>" for k in range(classes)))

    def draw(blind):
        labels = rng.integers(classes, size=stays)
        skill = np.where(blind & (labels == classes - 1), 0, 2.5)
        logits = rng.standard_normal((stays, classes)) + skill[:, None] * np.eye(classes)[labels]
        return labels, logits.astype(np.float32)

    labels, logits = draw(np.zeros(stays, bool))
    model = OutputsModel(task, "logits", Calibration(-logits, labels, np.arange(stays)))
    labels, logits = draw(blind := np.arange(stays) >= stays // 2)
    table = pl.DataFrame({"label": np.array(task.classes)[labels], "region": np.where(blind, "new", "old")})
    ids = pl.int_range(stays).cast(pl.String)
    table = table.with_columns(
        stay_id=ids, patient_id=ids, site=pl.lit("x"), onset_hour=pl.lit(None, pl.Int64)
    )
    rows = np.arange(stays + 1) * HOURS, np.tile(np.arange(HOURS), stays), logits.repeat(HOURS, axis=0)
    return model, Cohort("made up", table, model.variables, *rows, synthetic=True)


MODEL, COHORT = classifier(3_000)
OLD = COHORT.where(pl.col("region") == "old")


@pytest.fixture(scope="module")
def switched():
    stream = timeline(COHORT, "switch region to=new")
    policies = {"frozen": Policy(frozen=True), "default": Policy()}
    return {name: replay(stream, MODEL, policy) for name, policy in policies.items()}


def test_frozen_thresholds_fall_for_good_and_the_default_recovers_with_larger_sets(switched):
    (frozen,), (default,) = (summarise(run)["shifts"] for run in switched.values())
    assert (frozen["worst_class"], frozen["fell"], frozen["hours_to_recovery"]) == ("<c1>", True, None)
    assert (default["worst_class"], default["fell"]) == ("<c1>", True)
    assert 24 < default["hours_to_recovery"] < 72
    assert default["set_size_after"] > default["set_size_before"] + 0.3
    assert not frozen["classes"]["<c0>"]["fell"]


def test_the_figures_are_those_of_the_table_and_the_alerts(switched):
    run = switched["frozen"]
    summary = summarise(run)
    (response,), began = summary["shifts"], to_datetime(run.timeline.episodes[0].begins)
    rows = run.predictions.filter(label="<c1>").join(COHORT.stays, "stay_id")
    for side, region in ("before", "old"), ("after", "new"):
        expected = rows.filter(region=region)["covered"].mean()
        assert response["classes"]["<c1>"][side]["coverage"] == pytest.approx(expected)
    assert response["worst_coverage"] < expected == pytest.approx(0.5, abs=0.05)  # A coin toss.
    assert (response["stays_before"], summary["alerts_before_shift"]) == (1_500, 0)
    assert response["hours_to_detection"] == pytest.approx(
        (run.alerts[0].time - began).total_seconds() / 3_600
    )
    assert summary["scenario"][0]["began"] == response["began"]
    assert summary["worst_subgroup"]["subgroup"] == "region=new"
    json.dumps(summary, allow_nan=False)


def test_an_alert_from_before_a_shift_is_not_its_detection():
    stream = timeline(COHORT.where(pl.col("region") == "new"), "label_loss share=1% at=90%")
    summary = summarise(replay(stream, MODEL, Policy(frozen=True)))
    (response,) = summary["shifts"]
    assert response["classes"]["<c1>"]["low_before"]
    assert summary["alerts_before_shift"] == summary["incidents"] > 0
    assert (response["hours_to_detection"], "coverage_gap" in response["already_firing"]) == (None, True)


def test_a_late_alert_for_an_older_fault_is_said_to_be_one():
    stream = timeline(COHORT.where(pl.col("region") == "new"), "label_loss share=1% at=10%")
    sentences = run_report([Assessed("", replay(stream, MODEL, Policy(frozen=True)))]).findings
    assert "later, but <c1> was low before the shift" in sentences[0]


def test_a_harmless_fault_in_a_short_stream_is_not_judged_by_the_first_hours_of_stays():
    cohort = OLD.take(np.arange(300))
    values = cohort.values.repeat(20, axis=0)
    hours = np.tile(np.arange(40), len(cohort))
    values[hours < 2] *= -1  # The model is wrong until a stay has some history.
    cohort = replace(cohort, offsets=cohort.offsets * 20, hours=hours, values=values)
    stream = timeline(cohort, "label_loss share=1%", admissions_per_hour=100)
    summary = summarise(replay(stream, MODEL, Policy(frozen=True)))
    (response,) = summary["shifts"]
    assert response["worst_coverage"] == pytest.approx(summary["overall"]["coverage"], abs=0.1)
    assert (response["classes"]["<c0>"]["before"], response["set_size_before"]) == (None, None)


def test_each_site_that_leans_on_shared_calibration_is_named():
    sites = pl.when(pl.int_range(pl.len()) < 20).then(pl.lit("small")).otherwise(pl.lit("large"))
    run = replay(timeline(replace(OLD, stays=OLD.stays.with_columns(site=sites))), MODEL, Policy())
    assert summarise(run)["sites_on_shared_calibration"] == {"small": ["<c0>", "<c1>"]}
    assert "1 of 2 sites lean on shared calibration" in render_report(run_report([Assessed("", run)]))


def test_a_run_is_judged_by_the_truth_under_label_noise():
    run = replay(timeline(OLD, "label_noise share=50% at=1h"), MODEL, Policy(frozen=True))
    summary = summarise(run)
    assert summary["overall"]["coverage"] > 0.88
    assert run.sites["x"].classes["<c0>"].coverage < 0.6
    assert not summary["shifts"][0]["fell"]


@pytest.mark.parametrize(
    ("shifts", "schedule", "kinds"),
    [
        ([], {"label_batch": 30 * DAY, "label_delay": 100 * DAY, "label_loss": 0.9}, []),
        (["label_delay by=20d at=20%"], {}, ["labels_stalled"]),
        (["outage at=5d until=7d"], {}, ["feed_silent"]),
    ],
)
def test_silence_raises_an_alert_unless_the_schedule_explains_it(shifts, schedule, kinds):
    cohort = OLD.take(np.arange(300))
    hours = np.tile(np.arange(20), len(cohort))
    cohort = replace(
        cohort, offsets=cohort.offsets * 10, hours=hours, values=cohort.values.repeat(10, axis=0)
    )
    run = replay(timeline(cohort, *shifts, admissions_per_hour=1, **schedule), MODEL, Policy())
    assert [alert.kind for alert in run.alerts if alert.status == "firing"] == kinds


def test_a_thousand_classes_give_a_short_report_in_which_their_names_stay_text():
    model, cohort = classifier(300, classes=1_000)
    report = run_report([Assessed("", replay(timeline(cohort, "switch region to=new"), model, Policy()))])
    page = render_report(report)
    assert max(map(len, report.findings)) < 320
    assert page.count('role="img"') == 2
    assert "&lt;c" in page
    assert "<c1" not in page
