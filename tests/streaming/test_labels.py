"""Labels that come early, twice, corrected or never."""

import dataclasses
from itertools import permutations

import pytest

from coverwatch import Admission, CoverwatchError, Discharge, Label, Observation
from coverwatch.schema.times import DAY, to_datetime


def observations(stay, hours=20):
    return [Observation(stay_id=stay, hour=hour, values={"HR": 70 + 3 * hour}) for hour in range(hours)]


def judged(monitor):
    status = monitor.status()
    return status.labelled_stays, *(of_class.hours for of_class in status.classes.values())


def test_a_site_without_labels_has_no_figures_and_no_alert(monitor):
    sepsis = monitor.status().classes["sepsis"]
    assert (sepsis.coverage, sepsis.coverage_interval, monitor.status().open_incidents) == (None, None, [])


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_label_counts_once_whenever_and_however_often_it_comes(monitor, order):
    parts = [observations("a"), [Discharge(stay_id="a")], [Label(stay_id="a", label="Sepsis", onset_hour=12)]]
    for part in order * 2:
        for message in parts[part]:
            assert monitor.process([message]).rejected == []
    assert judged(monitor) == (1, 6, 10)  # hours 16 to 19 are past the onset window


def test_coverage_is_that_of_the_sets_as_they_were_issued(monitor):
    predictions = list(monitor.process([*observations("a", 40), Discharge(stay_id="a")]).predictions)
    monitor.label("a", "no_sepsis")
    covered = sum("no_sepsis" in prediction.prediction_set for prediction in predictions)
    assert monitor.status().classes["no_sepsis"].coverage == pytest.approx(covered / 40)


def test_a_correction_replaces_the_counts_and_a_stale_label_does_not(monitor):
    monitor.process([*observations("a"), Discharge(stay_id="a")])
    monitor.label("a", "sepsis", "2000-01-05T00:00:00Z", onset_hour=12)
    monitor.label("a", "no_sepsis", "2000-01-06T00:00:00Z")
    monitor.label("a", "sepsis", "2000-01-05T00:00:00Z", onset_hour=12)
    assert judged(monitor) == (1, 20, 0)


def test_the_open_hour_is_judged_only_once_the_stay_goes_quiet(monitor, clock):
    monitor.process(observations("a"))
    monitor.label("a", "no_sepsis")
    assert judged(monitor) == (1, 19, 0)
    clock.now += DAY
    monitor.process()
    assert judged(monitor) == (1, 20, 0)


def test_a_stay_that_is_never_labelled_is_counted_and_forgotten(monitor, clock):
    monitor.process([*observations("a"), Discharge(stay_id="a")])
    clock.now += 90 * DAY
    monitor.process()
    monitor.label("a", "no_sepsis")
    assert (monitor.status().unlabelled_stays, judged(monitor)) == (1, (0, 0, 0))
    clock.now += 90 * DAY
    monitor.process()
    assert monitor.counters() == {"labels_without_stay": 1}


def test_a_task_can_take_silence_after_discharge_as_negative(new_monitor, model, clock):
    task = model.task.model_copy(update={"negative_after_hours": 48})
    monitor = new_monitor(model=dataclasses.replace(model, task=task))
    monitor.process([*observations("a"), Discharge(stay_id="a")])
    clock.now += 2 * DAY
    monitor.process()
    assert judged(monitor) == (1, 20, 0)
    monitor.label("a", "sepsis", onset_hour=16)
    assert judged(monitor) == (1, 10, 10)


@pytest.mark.parametrize(("label", "cause"), [("septic", "no_sepsis, sepsis"), ("sepsis", "needs an onset")])
def test_a_label_that_cannot_be_used_says_why(monitor, label, cause):
    with pytest.raises(CoverwatchError, match=cause):
        monitor.label("a", label)


@pytest.mark.parametrize(
    ("settings", "memory", "thresholds"),
    [({}, 1, 64), ({"frozen": True}, 0, 0), ({"preset": "paper"}, 64, 0)],
)
def test_what_labels_change_under_each_policy(new_monitor, settings, memory, thresholds):
    monitor = new_monitor(**settings)
    for stay in map(str, range(64)):
        monitor.process(
            [*observations(stay), Discharge(stay_id=stay), Label(stay_id=stay, label="no_sepsis")]
        )
    here, elsewhere = monitor.observe("new", {"HR": 80}), monitor.observe("other", {"HR": 80}, site="other")
    assert (here.memory_version, here.thresholds_version) == (memory, thresholds)
    assert (elsewhere.memory_version, elsewhere.thresholds_version) == (0, 0)


def whole(stay, label=None, history=False):
    admission = Admission(stay_id=stay, time="2000-01-01T00:00:00Z", history=history)
    labels = [Label(stay_id=stay, label=label, onset_hour=12)] if label else []
    return [admission, *observations(stay), Discharge(stay_id=stay), *labels]


@pytest.mark.parametrize(
    ("first", "days", "again", "counted"),
    [
        ({}, 40, {"label": "no_sepsis"}, (1, 20, 0)),
        ({"label": "no_sepsis"}, 30, {"label": "sepsis"}, (1, 6, 10)),
        ({"label": "no_sepsis"}, 30, {"label": "no_sepsis"}, (1, 20, 0)),
        ({"label": "no_sepsis"}, 30, {}, (1, 20, 0)),
        ({"label": "no_sepsis"}, 30, {"label": "sepsis", "history": True}, (1, 20, 0)),
        ({"label": "no_sepsis", "history": True}, 30, {"label": "sepsis"}, (0, 0, 0)),
    ],
)
def test_a_stay_that_has_expired_and_is_sent_again_counts_once(
    new_monitor, clock, first, days, again, counted
):
    monitor = new_monitor(label_wait_days=40)
    for sent, wait in ((first, days), (again, 40)):
        assert monitor.process(whole("a", **sent)).rejected == []
        clock.now += wait * DAY
        monitor.process()
    assert (judged(monitor), monitor.status().unlabelled_stays) == (counted, 0)


def test_an_admission_that_comes_after_the_label_moves_the_stay_to_its_subgroup(new_monitor):
    monitor = new_monitor(subgroups="unit")
    monitor.process([*observations("a"), Discharge(stay_id="a"), Label(stay_id="a", label="no_sepsis")])
    monitor.admit("a", unit="burns")
    subgroups = monitor.status().classes["no_sepsis"].subgroups
    assert {name: figures.hours for name, figures in subgroups.items()} == {"unit=burns": 20}


def test_an_onset_in_a_mistyped_year_is_refused(monitor):
    monitor.process([*observations("a"), Discharge(stay_id="a")])
    with pytest.raises(CoverwatchError, match=r"onset is .* ahead of the clock"):
        monitor.label("a", "sepsis", onset="2001-02-11T00:00:00Z")
    assert judged(monitor) == (0, 0, 0)


def test_a_mistyped_hour_puts_no_figures_in_the_future(monitor, clock):
    monitor.process([*observations("a"), Observation(stay_id="a", hour=2_000, values={"HR": 80})])
    monitor.process([Discharge(stay_id="a"), Label(stay_id="a", label="no_sepsis")])
    assert monitor.views.recent("default").last_day == to_datetime(clock.now).date()
