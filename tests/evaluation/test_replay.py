import dataclasses

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

from coverwatch.datasets.read import read_cohort
from coverwatch.evaluation.replay import replay
from coverwatch.evaluation.summary import summarise
from coverwatch.model.folder import Model
from coverwatch.schema.times import DAY, HOUR
from coverwatch.simulation.timeline import START, Schedule, Timeline
from coverwatch.simulation.ward import synthetic_ward
from coverwatch.streaming.policy import Policy

MODEL = Model.load()
SCHEDULE = Schedule(admissions_per_hour=2)


def run(cohort, schedule=SCHEDULE, **settings):
    return replay(Timeline(cohort, MODEL.variables, schedule), MODEL, Policy(**settings))


@pytest.fixture(scope="module")
def ward():
    return run(synthetic_ward(400))


def test_hospital_b_is_covered_class_by_class(data_dir):
    cohort = read_cohort(data_dir / "physionet2019" / "training_setB.tar.xz")
    summary = summarise(run(cohort, Schedule()))
    assert (summary["predictions"], summary["empty_share"]) == (len(cohort.hours), 0)
    for figures in summary["classes"].values():
        assert figures["coverage"] == pytest.approx(0.9, abs=0.006)


def test_no_prediction_depends_on_later_rows_or_undelivered_labels(ward):
    timeline, cut = ward.timeline, START + 150 * HOUR + 1_234
    cohort = timeline.cohort
    later_rows = np.repeat(timeline.admitted, cohort.lengths) + cohort.hours * HOUR > cut
    undelivered = pl.lit(pl.Series(timeline.discharged + DAY > cut))
    altered = dataclasses.replace(
        cohort,
        values=np.where(later_rows[:, None], cohort.values[::-1], cohort.values),
        stays=cohort.stays.with_columns(
            label=pl.when(undelivered).then(pl.lit("sepsis")).otherwise("label"),
            onset_hour=pl.when(undelivered).then(8).otherwise("onset_hour"),
        ),
    )
    before = pl.col("time").dt.epoch("s") <= cut
    one, other = (result.predictions.drop("label", "covered") for result in (ward, run(altered)))
    assert one.filter(before)["memory_version"].max() > 0
    assert_frame_equal(one.filter(before), other.filter(before), check_exact=True)
    assert not one.equals(other)


def test_the_summary_agrees_with_the_engine_and_with_scikit_learn(ward):
    summary, rows = summarise(ward), ward.predictions
    for name, figures in summary["classes"].items():
        counted = summary["sites"]["synthetic-ward"]["classes"][name]
        assert (figures["hours"], figures["coverage"]) == (counted["hours"], counted["coverage"])
    assert summary["classes"]["sepsis"]["auroc"] == pytest.approx(
        roc_auc_score(rows["label"] == "sepsis", rows["p_sepsis"])
    )


def test_a_replay_waits_for_labels_however_late_they_are():
    status = run(synthetic_ward(20), Schedule(label_delay=400 * DAY)).sites["synthetic-ward"]
    assert (status.labelled_stays, status.unlabelled_stays) == (20, 0)


def test_data_without_labels_is_predicted_and_not_judged():
    cohort = synthetic_ward(20)
    cohort = dataclasses.replace(cohort, stays=cohort.stays.with_columns(label=pl.lit(None, pl.String)))
    summary = summarise(run(cohort))
    assert (summary["predictions"], summary["overall"]["coverage"]) == (len(cohort.hours), None)


def test_the_paper_preset_is_one_threshold_on_the_distance():
    cohort = synthetic_ward(200)
    calibration = MODEL.calibration
    scores = np.sort(calibration.distances[np.arange(len(calibration.classes)), calibration.classes])
    threshold = scores[int(np.ceil((len(scores) + 1) * 0.1)) - 1]
    rows = run(cohort, preset="paper", frozen=True, alpha=0.9).predictions
    stream = MODEL.stream()
    carries = [stream.open() for _ in range(len(cohort))]
    slots = np.array([carry.slot for carry in carries])
    embeddings = stream.encode(
        slots, 0 * slots, cohort.lengths, cohort.columns(MODEL.variables), cohort.hours
    )
    expected = MODEL.memory.read(embeddings).distances <= threshold
    rows = rows.sort(pl.col("stay_id").str.extract(r"(\d+)$").cast(int), "hour")
    assert rows["prediction_set"].to_list() == [
        np.array(MODEL.task.classes)[row].tolist() for row in expected
    ]
    assert rows["set_size"].min() == 0
