import math

import numpy as np
import pytest

from coverwatch.conformal.scores import normalised_distance
from coverwatch.conformal.split import conformal_quantile, prediction_sets


@pytest.mark.parametrize(("size", "expected"), [(0, math.inf), (8, math.inf), (9, 8), (19, 17), (99, 89)])
def test_the_quantile_has_the_finite_sample_correction(size, expected):
    assert conformal_quantile(np.arange(size, dtype=float), 0.1) == expected


def test_many_hours_of_few_stays_are_too_few():
    assert conformal_quantile(np.arange(800.0), 0.1, stays=8) == math.inf
    assert conformal_quantile(np.arange(900.0), 0.1, stays=9) == 899


def test_exchangeable_scores_are_covered_at_the_promised_rate():
    draws = np.random.default_rng(0).standard_normal((20_000, 20))
    covered = [draw[0] <= conformal_quantile(draw[1:], 0.1) for draw in draws]
    assert np.mean(covered) == pytest.approx(0.9, abs=0.006)


@pytest.mark.parametrize(("fill", "expected"), [(True, [False, True]), (False, [False, False])])
def test_an_empty_set_is_flagged_and_may_be_filled(fill, expected):
    sets, poor_fit = prediction_sets(np.array([[0.8, 0.6], [0.1, 0.2]]), np.array([0.2, 0.2]), fill)
    assert sets.tolist() == [expected, [True, True]]
    assert poor_fit.tolist() == [True, False]


def test_huge_distances_still_give_probabilities():
    scores = normalised_distance(np.array([[1e6, 1e6 + 1], [0, 5e4]], np.float32))
    np.testing.assert_allclose(np.exp(-scores), [[0.7310586, 0.2689414], [1, 0]], rtol=1e-5)
