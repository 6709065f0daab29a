"""Which hour a reading lands in, and which predictions follow."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from coverwatch import CoverwatchError, Observation


def at(hours=0, minutes=0):
    return datetime(2000, 1, 1, tzinfo=UTC) + timedelta(hours=hours, minutes=minutes)


def same(one, other):
    return one.probabilities == pytest.approx(other.probabilities, abs=1e-6)


def test_a_prediction_names_its_set_prototypes_and_versions(monitor, model):
    prediction = monitor.observe(7, {"HR": 120}, at(5, 30), site="north")
    assert (prediction.id, prediction.site, prediction.time) == ("7/0/0", "north", at(5, 30))
    assert list(prediction.prototypes) == prediction.prediction_set != []
    assert sum(prediction.probabilities.values()) == pytest.approx(1, abs=1e-5)
    assert (prediction.model_version, prediction.memory_version, prediction.thresholds_version) == (
        model.version,
        0,
        0,
    )


def test_hours_count_from_the_admission_in_any_time_zone(monitor):
    monitor.admit("a", at(0, 45))
    assert monitor.observe("a", {"HR": 80}, "2000-01-01T03:44:00+01:00").hour == 1
    assert monitor.observe("a", {"HR": 80}, "1999-12-31T21:45:00-05:00").hour == 2


def test_readings_in_one_hour_merge_to_their_median_in_any_order(monitor):
    readings = [(0, 70), (10, 150), (20, 90), (30, 80)]
    whole = monitor.observe("whole", {"HR": 85}, at())
    for name, order in [("forward", readings), ("backward", readings[::-1]), ("twice", readings * 2)]:
        predictions = [monitor.observe(name, {"HR": value}, at(0, minute)) for minute, value in order]
        assert same([prediction for prediction in predictions if prediction][-1], whole)


def test_a_duplicate_issues_nothing(monitor):
    assert monitor.observe("a", {"HR": 80}, at())
    assert monitor.observe("a", {"HR": 80}, at()) is None


def test_revisions_are_rate_limited_and_none_is_lost(new_monitor, clock):
    monitor = new_monitor(revise_after_minutes=5)
    issued = [monitor.observe("a", {"HR": 60 + 10 * minute}, at(0, minute)) for minute in range(8)]
    assert [p and p.revision for p in issued] == [0, None, None, None, None, 1, None, None]
    clock.now += 300
    (held,) = monitor.process().predictions
    assert held.revision == 2
    assert same(held, monitor.observe("whole", {"HR": 95}, at()))


def test_a_late_reading_informs_later_hours_and_rewrites_none(monitor):
    for stay, first in [
        ("late", {"HR": 80}),
        ("prompt", {"HR": 80, "temperature": 40}),
        ("never", {"HR": 80}),
    ]:
        monitor.observe(stay, first, at(0))
        monitor.observe(stay, {"HR": 82}, at(1))
    assert monitor.observe("late", {"temperature": 40}, at(0, 30)) is None
    late, prompt, never = (monitor.observe(stay, {"HR": 84}, at(2)) for stay in ("late", "prompt", "never"))
    assert same(late, prompt)
    assert not same(late, never)


def test_an_hour_that_arrives_out_of_turn_still_gets_its_prediction(monitor):
    in_turn = [monitor.observe("a", {"HR": 80 + 9 * hour}, hour=hour) for hour in (1, 2, 3)]
    monitor.observe("b", {"HR": 107}, hour=3)
    assert same(monitor.observe("b", {"HR": 89}, hour=1), in_turn[0])
    assert same(monitor.observe("b", {"HR": 98}, hour=2), in_turn[1])


@pytest.mark.parametrize("minutes", [-1, -600])
def test_readings_from_before_admission_are_history_for_hour_zero(monitor, minutes):
    monitor.admit("a", at(24))
    assert monitor.observe("a", {"HR": 150, "lactate": 6}, at(24, minutes)).hour == 0
    assert same(
        monitor.observe("a", {"HR": 70}, at(24, 5)), monitor.observe("b", {"HR": 70, "lactate": 6}, at())
    )


def test_a_late_admission_gives_the_model_its_age_and_hours_in_icu(monitor):
    monitor.admit("prompt", at(0), age=85, sex="M")
    for stay in ("prompt", "late"):
        monitor.observe(stay, {"HR": 80}, at(70))
    monitor.admit("late", at(0), age=85, sex="male")
    assert same(monitor.observe("late", {"HR": 90}, at(71)), monitor.observe("prompt", {"HR": 90}, at(71)))


@pytest.mark.parametrize(
    ("reading", "cause"),
    [
        ({"time": "2099-01-01T00:00:00Z"}, "ahead of the clock"),
        ({"time": "1980-01-01T00:00:00Z"}, "days from the rest"),
        ({"time": "2000-01-01T01:00:00"}, "timezone"),
        ({"hour": 9_000}, "days from the rest"),
        ({"time": at(1), "site": "south"}, "belongs to site 'north'"),
    ],
)
def test_a_refused_reading_leaves_its_stay_as_it_was(monitor, reading, cause):
    for stay in "ab":
        monitor.observe(stay, {"HR": 80}, at(0), site="north")
    with pytest.raises(CoverwatchError, match=cause):
        monitor.observe("a", {"HR": 180}, **reading)
    assert same(*(monitor.observe(stay, {"HR": 81}, at(1)) for stay in "ab"))


def test_an_id_used_again_after_discharge_is_refused(monitor):
    monitor.observe("bed-4", {"HR": 80}, at(0))
    monitor.discharge("bed-4", at(1))
    with pytest.raises(CoverwatchError, match="new stay_id"):
        monitor.observe("bed-4", {"HR": 80}, at(9))


@pytest.mark.parametrize("others", [[], [("00:20", 90)], [("00:20", 90), ("01:10", 80)], [("09:10", 80)]])
def test_a_withdrawn_value_is_as_if_it_had_never_come(monitor, others):
    def send(stay, time, **content):
        return monitor.process([Observation(stay_id=stay, time=f"2000-01-01T{time}Z", **content)])

    send("wrong", "00:10", values={"heart_rate": 250, "temperature": 37})
    send("right", "00:10", values={"temperature": 37})
    for stay in ("wrong", "right"):
        for time, rate in others:
            send(stay, time, values={"heart_rate": rate})
    revised = send("wrong", "00:10", withdrawn=["HR"]).predictions
    assert len(revised) == all(time < "01" for time, _ in others)
    assert not send("wrong", "00:10", withdrawn=["HR"]).predictions
    assert not send("unknown", "00:10", withdrawn=["HR"]).predictions
    wrong, right = (next(iter(send(s, "10:00", values={"spo2": 95}).predictions)) for s in ("wrong", "right"))
    assert wrong.probabilities == right.probabilities
    assert monitor.status().open_stays == 2


def test_a_reading_long_before_the_rest_of_its_stay_is_refused(monitor):
    monitor.observe("a", {"HR": 80}, hour=9_000)
    with pytest.raises(CoverwatchError, match="days from the rest"):
        monitor.observe("a", {"HR": 80}, hour=0)


@pytest.mark.parametrize("now", [0, 1_800_000_000_000])
def test_a_clock_that_does_not_give_epoch_seconds_is_refused(monitor, clock, now):
    clock.now = now
    with pytest.raises(CoverwatchError, match="epoch seconds"):
        monitor.observe("a", {"HR": 80})


def test_what_is_no_message_is_refused_and_the_others_go_ahead(monitor):
    result = monitor.process([{"stay_id": "a"}, Observation(stay_id="a", values={"HR": 80})])
    assert (len(result.predictions), [position for position, _ in result.rejected]) == (1, [0])


def test_a_stay_whose_id_is_a_number_can_be_read_and_erased(monitor):
    monitor.observe(np.int64(7), {"HR": 80})
    assert monitor.views.stay(7).stay_id == "7"
    assert monitor.actions.erase(7)


def test_sites_are_limited(monitor, monkeypatch):
    monkeypatch.setattr("coverwatch.streaming.stays.MAX_SITES", 2)
    for stay, site in enumerate(["north", "south", "north"]):
        assert monitor.observe(stay, {"HR": 80}, site=site).site == site
    with pytest.raises(CoverwatchError, match="2 sites already"):
        monitor.observe("another", {"HR": 80}, site="bed-17")


def test_an_ended_stay_lets_its_separate_readings_go_and_keeps_its_values(monitor, clock):
    def stored():
        return len(monitor._engine.store.table("stay", None).peek(["a"])["a"].hours[0].readings)

    for minute in range(60):
        monitor.observe("a", {"HR": 60 + minute}, at(0, minute))
    monitor.discharge("a", at(1))
    assert stored() > 0
    clock.now += 6 * 3_600
    monitor.process()
    assert stored() == 0
    monitor.observe("a", {"HR": 200, "lactate": 3}, at(0, 30))
    assert monitor.views.stay("a").hours[0].values == {"heart_rate": 89.5, "lactate": 3}
    monitor.label("a", "no_sepsis")
    assert monitor.status().classes["no_sepsis"].hours == 1
