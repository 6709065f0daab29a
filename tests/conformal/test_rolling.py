from collections import deque

import numpy as np
import pytest

from coverwatch.conformal.rolling import RollingCalibrator


def test_the_window_keeps_the_latest_stays_and_replaces_in_place():
    calibrator = RollingCalibrator(alpha=0.1, capacity=2)
    for stay, hours in [("a", 1), ("b", 2), ("c", 3), ("b", 5)]:
        calibrator.remember(stay, np.zeros(hours, np.float32).tobytes())
    assert (list(calibrator.window), calibrator.hours) == (["b", "c"], 8)


@pytest.mark.parametrize("delay", [0, 30, 300])
def test_coverage_holds_under_steady_drift_with_late_labels(delay):
    rng = np.random.default_rng(delay)
    calibrator = RollingCalibrator(alpha=0.1, capacity=300)
    pending, hours, misses = deque(), 0, 0
    for stay in range(6_000):
        scores = (stay / 1_000 + rng.normal() + 0.5 * rng.normal(size=rng.integers(1, 30))).astype(np.float32)
        missed = int((scores > calibrator.threshold()).sum())
        hours, misses = hours + len(scores), misses + missed
        pending.append((scores, missed))
        if len(pending) > delay:
            scores, missed = pending.popleft()
            calibrator.remember(str(stay), scores.tobytes())
            calibrator.note_delay(delay, delay, len(scores), missed)
            calibrator.account(len(scores), missed)
    assert misses / hours == pytest.approx(0.1, abs=0.01)


def test_a_long_easy_spell_does_not_bank_misses_for_later():
    calibrator = RollingCalibrator(alpha=0.1, capacity=10)
    for _ in range(10_000):
        calibrator.account(hours=1, misses=0)
    assert calibrator.level() == pytest.approx(0.3)
