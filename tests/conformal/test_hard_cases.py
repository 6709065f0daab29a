import math

import numpy as np
import pytest

from coverwatch import CoverwatchError, Score, calibrate, measure
from tests.conformal.classifier import simulate


@pytest.mark.parametrize("score", ["distance", "lac"])
def test_flat_probabilities_under_tight_thresholds_give_one_class_and_a_flag(score):
    predictor = calibrate(np.tile(np.eye(3) * 0.97 + 0.01, (20, 1)), [0, 1, 2] * 20, score=score)
    sets = predictor.predict([[0.33, 0.34, 0.33], [0.99, 0.005, 0.005]])
    assert (list(sets), sets.poor_fit.tolist()) == ([["1"], ["0"]], [True, False])


@pytest.mark.parametrize("randomised", [True, False])
@pytest.mark.parametrize("name", ["aps", "raps"])
def test_a_certain_prediction_gives_one_class(name, randomised):
    score = Score(name=name, randomised=randomised, penalty=0.5)
    for known in (simulate(500, 30, tail=1), (np.tile(np.eye(30), (10, 1)), np.tile(np.arange(30), 10))):
        sets = calibrate(*known, score=score, calibrator="marginal").predict(np.eye(30))
        np.testing.assert_array_equal(sets.members, np.eye(30))


@pytest.mark.parametrize("classes", [2, 3, 40, 300])
@pytest.mark.parametrize("name", ["distance", "lac", "aps", "raps"])
def test_with_ties_calibration_and_prediction_score_alike_to_the_last_digit(name, classes):
    rng = np.random.default_rng(0)
    votes = rng.multinomial(10, np.ones(classes) / classes, 200) / 10
    labels, draws, score = rng.integers(classes, size=200), rng.random(200), Score(name=name)
    every = score(votes, draws, "probabilities")
    np.testing.assert_array_equal(
        score.of_class(votes, labels, draws, "probabilities"), every[range(200), labels]
    )


@pytest.mark.parametrize("classes", [4, 100])
def test_a_tie_goes_to_the_earlier_class(classes):
    scores = Score(name="aps", randomised=False)(np.zeros((1, classes)))
    np.testing.assert_allclose(scores[0], np.arange(1, classes + 1) / classes)


def test_an_absent_class_uses_its_group_or_else_is_always_included():
    outputs, labels = simulate(400, 3)
    known = outputs[labels < 2], labels[labels < 2]
    grouped = calibrate(*known, taxonomy={1: "rare", 2: "rare"}).thresholds
    assert grouped.guarantees == ["class", "class", "group"]
    assert grouped.values[2] == grouped.values[1]
    sets = calibrate(*known).predict(outputs)
    assert sets.members[:, 2].all()
    assert (sets.guarantee[0], sets.guarantees(0)["2"]) == ("too_few_labels", "too_few_labels")


@pytest.mark.parametrize("calibrator", ["marginal", "class", "dgcp", "clustered"])
@pytest.mark.parametrize("points", [0, 8, 9])
def test_nine_points_are_the_fewest_at_alpha_one_tenth(calibrator, points):
    right = np.linspace(0.5, 0.9, points)
    predictor = calibrate(np.c_[right, 1 - right], [0] * points, score="lac", calibrator=calibrator)
    assert predictor.thresholds.values[0] == (0.5 if points == 9 else math.inf)
    assert (predictor.thresholds.guarantees[0] == "too_few_labels") == (points < 9)


def test_many_hours_of_eight_stays_are_too_few():
    predictor = calibrate(*simulate(800), stays=np.arange(800) % 8, calibrator="marginal")
    assert set(predictor.thresholds.guarantees) == {"too_few_labels"}


def test_an_unknown_label_is_refused_with_the_classes():
    with pytest.raises(CoverwatchError, match="unknown class 'septic'; the classes are well, sepsis"):
        calibrate([[0.5, 0.5]], ["septic"], classes=["well", "sepsis"])


def test_coverage_is_over_the_labelled_rows_and_the_rest_is_shown():
    metrics = measure([[1, 0]] * 10, [0] * 6 + [1] + [None, float("nan"), ""])
    assert (metrics.overall.hours, metrics.overall.coverage) == (7, pytest.approx(6 / 7))
    assert metrics.unlabelled_share == pytest.approx(0.3)


def test_a_class_with_no_stay_has_no_data_and_no_nan():
    metrics = measure([[1, 0]] * 3, [0] * 3)
    assert (metrics.classes["1"].coverage, metrics.macro_coverage) == (None, 1)
    assert measure(np.zeros((0, 2), bool), []).mean_set_size is None
