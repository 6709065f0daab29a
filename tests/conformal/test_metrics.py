import numpy as np
import pytest

from coverwatch import CoverwatchError, measure
from coverwatch.conformal.coverage import Coverage


def test_every_figure_of_a_small_batch():
    sets = [[1, 0, 0], [1, 1, 0], [0, 0, 0], [1, 1, 1], [1, 0, 0], [1, 0, 0]]
    traits = {"hours": [0, 23, 24, 72, 500, 1], "site": ["x"] * 6, "age": [70, 70, 70, None, None, 30]}
    metrics = measure(sets, [*"aaabb", None], classes="abc", stays=[*"sssttu"], traits=traits)
    assert (metrics.mean_set_size, metrics.singleton_share, metrics.empty_share) == (8 / 6, 0.5, 1 / 6)
    assert (metrics.overall.stays, metrics.overall.coverage, metrics.overall.mean_set_size) == (2, 0.6, 1.4)
    assert metrics.macro_coverage == pytest.approx((2 / 3 + 1 / 2) / 2)
    assert {name: each.coverage for name, each in metrics.set_sizes.items()} == pytest.approx(
        {"0-1": 1 / 3, "2-3": 1}
    )
    hours = {name: each.hours for name, each in metrics.subgroups.items()}
    assert hours == {
        "hours=0-23": 2,
        "hours=24-71": 1,
        "hours=72+": 2,
        "site=x": 5,
        "age=65-79": 3,
        "age=unknown": 2,
    }
    assert (metrics.worst_subgroup.subgroup, metrics.worst_subgroup.class_name) == ("hours=24-71", "a")
    coverage = Coverage()
    coverage.add(hours=3, misses=1)
    coverage.add(hours=2, misses=1)
    assert metrics.overall.coverage_interval == coverage.interval


def test_one_unlucky_stay_is_not_the_worst_subgroup():
    hits = np.r_[0, np.arange(200) % 2, np.ones(200)]
    units = ["tiny"] + ["failing"] * 200 + ["fine"] * 200
    worst = measure(np.c_[hits, hits], [0] * 401, traits={"unit": units}).worst_subgroup
    assert (worst.subgroup, worst.coverage) == ("unit=failing", 0.5)


def test_intervals_hold_when_a_stays_hours_go_together():
    rng, stays = np.random.default_rng(0), np.repeat(np.arange(100), 20)
    held = []
    for _ in range(200):
        hits = rng.random(2_000) < rng.beta(0.8, 0.2, 100)[stays]
        by_stay, by_hour = (measure(np.c_[hits, hits], stays % 2, stays=given) for given in (stays, None))
        intervals = (
            by_stay.overall.coverage_interval,
            by_stay.macro_coverage_interval,
            by_hour.overall.coverage_interval,
        )
        held.append([low < 0.8 < high for low, high in intervals])
    overall, macro, naive = np.mean(held, axis=0)
    assert min(overall, macro) > 0.91
    assert naive < 0.6


def test_probabilities_are_not_taken_for_sets():
    with pytest.raises(CoverwatchError, match="true and false"):
        measure([[0.3, 0.7]], [0])
