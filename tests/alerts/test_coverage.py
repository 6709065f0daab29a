import numpy as np
import pytest

from coverwatch.alerts.coverage import CoverageWatch, Evidence, miss_alarm
from coverwatch.schema.times import HOUR


def watch(longest=10, hold_hours=None):
    return CoverageWatch("sepsis", None, miss_alarm(0.1, longest, 5_000), None, hold_hours)


def feed(watcher, miss_rates, seed):
    """Stays of ten hours that are missed as a whole, which is the hardest case for a detector."""
    missed = np.random.default_rng(seed).random(len(miss_rates)) < miss_rates
    return [
        (stay, finding)
        for stay, miss in enumerate(missed.tolist())
        for finding in watcher.update(
            Evidence(10, 10 * miss, 0, stay * HOUR, (stay + 10) * HOUR), stay + 1, stay * HOUR
        )
    ]


def test_streams_without_a_shift_stay_within_the_budget():
    findings = [finding for seed in range(20) for _, finding in feed(watch(), [0.1] * 2_500, seed)]
    assert sum(finding.firing for finding in findings) <= 20 * 2_500 / 5_000


def test_a_lasting_shift_is_one_incident_that_ends_with_the_shift():
    rates = [0.1] * 500 + [0.4] * 2_000 + [0.08] * 1_000
    (fired_at, fired), (resolved_at, resolved) = feed(watch(), rates, 0)
    assert 500 < fired_at < 560
    assert resolved_at > 2_500
    assert (fired.firing, resolved.firing) == (True, False)
    assert fired.evidence["coverage_interval"][0] < fired.evidence["coverage"] < 0.8


@pytest.mark.parametrize("rate", [0.145, 0.17, 0.25])
def test_a_small_lasting_shift_does_not_flap(rate):
    assert [finding.firing for _, finding in feed(watch(), [rate] * 30_000, 1)] == [True]


def ward(first, last):
    """Admission, hours and misses in label order. One stay in sixty is long, and only those miss."""
    stays = [(i * 360, 300, 210) if i % 60 == 0 else (i * 360, 30, 0) for i in range(first, last)]
    return sorted(stays, key=lambda stay: stay[0] + stay[1] * HOUR)


def findings(watcher, stays, clock):
    return [
        finding
        for count, (began, hours, misses) in enumerate(stays, 1)
        for finding in watcher.update(
            Evidence(hours, misses, 0, began, began + hours * HOUR), count, clock(count)
        )
    ]


def test_long_stays_that_are_labelled_last_raise_no_alert():
    assert findings(watch(300), ward(0, 9_000), lambda count: 360 * count)
    assert not findings(watch(300, hold_hours=300), ward(0, 9_000), lambda count: 360 * count)


def test_nor_do_partitions_that_drift_apart_in_a_backlog():
    ahead, behind = ward(0, 9_000), ward(30, 9_000)
    stays = ahead[:4_000] + [stay for pair in zip(ahead[4_000:], behind, strict=False) for stay in pair]
    stays += behind[5_000:]
    assert not findings(watch(300, hold_hours=300), stays, lambda count: count // 40)
    assert findings(
        watch(300, hold_hours=300), [(b, h, h // 2) for b, h, _ in stays], lambda count: count // 40
    )
