import numpy as np

from coverwatch.conformal.coverage import Coverage


def test_the_interval_holds_when_a_stays_hours_move_together():
    rng = np.random.default_rng(0)
    held = 0
    for _ in range(1_000):
        coverage = Coverage()
        hours = rng.integers(5, 60, 150)
        for h, m in zip(hours.tolist(), rng.binomial(hours, rng.beta(0.1, 0.9, 150)).tolist(), strict=True):
            coverage.add(h, m)
        low, high = coverage.interval
        held += low <= 0.9 <= high
    assert 920 <= held <= 980


def test_one_stay_says_little_however_long_it_is():
    coverage = Coverage()
    coverage.add(hours=500, misses=0)
    assert coverage.interval[0] < 0.25


def test_taking_a_stay_back_leaves_no_trace():
    coverage = Coverage()
    coverage.add(7, 3)
    coverage.add(7, 3, sign=-1)
    assert coverage == Coverage()
    assert (coverage.rate, coverage.interval) == (None, None)


def test_two_stays_that_agree_by_chance_give_a_wide_interval():
    coverage = Coverage()
    coverage.add(300, 280)
    coverage.add(310, 289)
    low, high = coverage.interval
    assert high - low > 0.5
