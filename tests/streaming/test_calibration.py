"""Every score and calibrator, online."""

import numpy as np
import pytest
from pydantic import ValidationError

from coverwatch import Admission, CoverwatchError, Monitor, Observation
from coverwatch.model.outputs import OutputsModel
from tests.streaming.outputs import Ward, model_of

TAXONOMY = {"c0": ("heart", "chest"), "c1": ("heart", "chest"), "c2": ("lung", "chest"), "c3": ("skin",)}


@pytest.mark.parametrize("score", ["distance", "lac", "aps", "raps"])
def test_each_score_covers_each_class_after_the_model_gets_worse(score):
    ward = Ward(model_of([200] * 4), score=score, temperature=1.5)
    ward.admit(2_000, skill=1)
    assert [ward.coverage(name) for name in ward.names] == pytest.approx([0.9] * 4, abs=0.025)


def test_marginal_calibration_covers_overall():
    ward = Ward(model_of([200] * 4), calibrator="marginal")
    assert {each.guarantee for each in ward.admit(2_000, skill=1)} == {"marginal"}
    classes = ward.monitor.status().classes.values()
    assert sum(each.coverage * each.hours for each in classes) / 2_000 == pytest.approx(0.9, abs=0.01)


def guarantees(ward):
    return [each.guarantee for each in ward.monitor.status().classes.values()]


def test_a_rare_class_climbs_its_taxonomy_until_it_has_stays_of_its_own():
    ward = Ward(model_of([100, 3, 0, 2], TAXONOMY))
    assert guarantees(ward) == ["class", "group", "group", "marginal"]
    first = ward.admit(1)[0]
    assert (first.guarantee, list(first.guarantees)) == ("marginal", first.prediction_set)
    assert first.shared_calibration
    ward.admit(1_000)
    assert guarantees(ward) == ["class"] * 4
    assert not ward.admit(1)[0].shared_calibration


@pytest.mark.parametrize(("stays", "guarantee"), [(0, "too_few_labels"), (8, "too_few_labels"), (9, "class")])
def test_without_a_group_a_class_with_too_few_stays_is_always_included(stays, guarantee):
    monitor = Monitor(model_of([100, stays]))
    prediction = monitor.observe("s", outputs={"c0": 30, "c1": -30})
    assert (prediction.guarantee, "c1" in prediction.prediction_set) == (guarantee, stays < 9)


def test_a_model_without_calibration_data_learns_its_thresholds_from_the_stream():
    ward = Ward(model_of([0, 0]))
    predictions = ward.admit(1_000)
    assert predictions[0].prediction_set == ["c0", "c1"]
    assert np.mean([len(each.prediction_set) for each in predictions[500:]]) < 1.2
    with pytest.raises(CoverwatchError, match="calibrate first"):
        Monitor(model_of([0, 0]), frozen=True)


@pytest.mark.parametrize(("calibrate_by", "covered"), [(None, False), ("unit", True)])
def test_a_subgroup_that_the_average_hides_can_be_calibrated_apart(calibrate_by, covered):
    ward = Ward(model_of([200, 200]), subgroups="unit", calibrate_by=calibrate_by)
    for _ in range(40):
        ward.admit(80, skill=1.5, unit="medical")
        ward.admit(20, skill=0.2, unit="burns")
    status = ward.monitor.status().classes["c0"]
    assert status.coverage == pytest.approx(0.9, abs=0.02)
    assert (status.subgroups["unit=burns"].coverage > 0.87) == covered
    assert ("unit=burns" in {alert.subgroup for alert in ward.raised("coverage_gap")}) != covered


def test_a_thousand_classes_work():
    taxonomy = {f"c{k}": (f"g{k % 20}",) for k in range(1_000)}
    ward = Ward(model_of([2] * 1_000, taxonomy))
    assert {each.guarantee for each in ward.admit(300)} == {"group"}
    classes = ward.monitor.status().classes.values()
    assert sum(each.coverage * each.hours for each in classes if each.hours) / 300 > 0.85


def test_history_warms_the_windows_and_shows_nowhere_else():
    ward = Ward(model_of([200, 200]))
    assert ward.admit(1_000, skill=0.3, history=True) == []
    status = ward.monitor.status()
    assert (ward.alerts, status.labelled_stays, status.classes["c0"].shared_calibration) == ([], 0, False)
    assert ward.admit(200, skill=0.3)[0].thresholds_version == 1_000
    assert min(ward.coverage("c0"), ward.coverage("c1")) > 0.83
    ((_, reason),) = ward.monitor.process([Admission(stay_id=f"s{ward.stays}", history=True)]).rejected
    assert "monitored live" in reason


@pytest.fixture
def takes_probabilities():
    model = model_of([50] * 3)
    return Monitor(OutputsModel(model.task, "probabilities", model.calibration), score="aps")


def test_a_certain_prediction_is_one_class_and_a_flat_one_is_not_empty(takes_probabilities):
    for stay in range(20):
        assert takes_probabilities.observe(stay, outputs={"C1": 1}).prediction_set == ["c1"]
    flat = Monitor(model_of([50] * 3), alpha=0.7).observe("s", outputs={"c0": 0, "c1": 0, "c2": 0})
    assert (flat.prediction_set, flat.poor_fit) == (["c0"], True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"outputs": {"c0": 0.5}}, "do not add up to 1"),
        ({"outputs": {"c0": 1.5, "c1": -0.5}}, "between 0 and 1"),
        ({"outputs": {"c0": 0.5, "C0": 0.5}}, "twice"),
        ({"outputs": {"c0": 0.5, "c9": 0.5}}, "the classes are c0, c1, c2"),
        ({"outputs": {"c0": float("nan"), "c1": 1}}, "finite"),
        ({"outputs": {"c0": float("inf"), "c1": 1}}, "finite"),
        ({"values": {"heart_rate": 80}}, "takes outputs"),
    ],
)
def test_outputs_that_cannot_be_used_are_refused(takes_probabilities, content, cause):
    with pytest.raises(CoverwatchError, match=cause):
        takes_probabilities.observe("s", **content)
    assert takes_probabilities.status().open_stays == 0


def test_an_observation_has_values_or_outputs(monitor):
    with pytest.raises(CoverwatchError, match="takes values"):
        monitor.observe("s", outputs={"sepsis": 0.5})
    with pytest.raises(ValidationError, match="either values or outputs"):
        Observation(stay_id="s")


def test_a_small_alpha_says_how_long_a_window_it_needs():
    with pytest.raises(CoverwatchError, match="need 999"):
        Monitor(model_of([50, 50]), alpha=0.001)
