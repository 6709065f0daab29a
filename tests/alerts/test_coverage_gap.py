import numpy as np

from coverwatch.alerts.coverage_gap import CoverageWatch
from coverwatch.schema.times import HOUR


def watch(longest=10, in_admission_order=False):
    return CoverageWatch("icu", "sepsis", 0.1, longest, evidence=5_000, in_admission_order=in_admission_order)


def feed(watcher, miss_rates, seed):
    """Stays of ten hours that are missed as a whole, which is the hardest case for a detector."""
    missed = np.random.default_rng(seed).random(len(miss_rates)) < miss_rates
    return [
        (stay, alert)
        for stay, miss in enumerate(missed.tolist())
        for alert in watcher.update(10, 10 * miss, stay * HOUR, (stay + 10) * HOUR, stay * HOUR, stay + 1)
    ]


def test_streams_without_a_shift_stay_within_the_budget():
    alerts = [alert for seed in range(20) for _, alert in feed(watch(), [0.1] * 2_500, seed)]
    assert sum(alert.status == "firing" for alert in alerts) <= 20 * 2_500 / 5_000


def test_a_lasting_shift_is_one_incident_that_ends_with_the_shift():
    (fired_at, fired), (resolved_at, resolved) = feed(
        watch(), [0.1] * 500 + [0.4] * 2_000 + [0.08] * 1_000, 0
    )
    assert 500 < fired_at < 560
    assert resolved_at > 2_500
    assert (fired.status, resolved.status) == ("firing", "resolved")
    assert fired.incident == resolved.incident
    assert fired.coverage_interval[0] < fired.coverage < 0.8


def test_long_stays_that_are_labelled_last_raise_no_alert():
    stays = [(began, 300, 150) if began % 40 == 0 else (began, 30, 0) for began in range(0, 400)]
    stays += [(began / 2, 300, 150) if began % 60 == 0 else (began / 2, 30, 0) for began in range(800, 1_400)]
    in_label_order = sorted(stays, key=lambda stay: stay[0] / 10 + stay[1])

    def alerts(watcher):
        return [
            alert
            for count, (began, hours, misses) in enumerate(in_label_order, 1)
            for alert in watcher.update(
                hours, misses, int(began * 360), int(began * 360) + hours * HOUR, 0, count
            )
        ]

    assert alerts(watch(300, in_admission_order=False))
    assert not alerts(watch(300, in_admission_order=True))
