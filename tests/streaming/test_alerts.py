"""Each kind of alert, from messages to incidents."""

from dataclasses import replace

import numpy as np
import pytest

from coverwatch import Discharge, Label, Observation
from coverwatch.evaluation.replay import replay
from coverwatch.simulation.timeline import Schedule, Timeline
from coverwatch.simulation.ward import synthetic_ward
from coverwatch.streaming import embedded
from coverwatch.streaming.policy import Policy
from tests.streaming.forgetful import ForgetfulStore
from tests.streaming.outputs import Ward, model_of


def statuses(alerts):
    return [alert.status for alert in alerts]


def test_a_stream_without_a_shift_raises_nothing():
    ward = Ward(model_of([2_000, 2_000]))
    ward.admit(4_000)
    ward.wait(24 * 15)
    assert ward.alerts == []


def test_frozen_a_lasting_gap_is_one_incident_that_survives_restarts(monkeypatch):
    monkeypatch.setattr(embedded, "MemoryStore", ForgetfulStore)
    ward = Ward(model_of([2_000, 2_000]), frozen=True)
    ward.admit(1_000, skill=0.5, shares=[0, 1])
    (alert,) = ward.raised("coverage_gap")
    assert (alert.class_name, ward.raised("calibration_drift")) == ("c1", [])
    assert f"{alert.coverage:.1%} (95% interval" in alert.message
    assert f"over {alert.stays} stays since 2000-01-01" in alert.message
    assert alert in [incident.firing for incident in ward.monitor.status().open_incidents]

    ward.monitor.actions.acknowledge(alert.incident, "night shift", ward.now)
    ward.admit(1_000, skill=3, shares=[0, 1])
    incident = ward.monitor.views.incident(alert.incident)
    assert [incident.firing, incident.resolved] == ward.raised("coverage_gap")
    assert incident.acknowledged_by == "night shift"
    assert incident in ward.monitor.views.incidents("default", resolved=True)


def test_damage_that_adaptation_hides_shows_as_drift_and_larger_sets():
    ward = Ward(model_of([2_000, 2_000]))
    ward.admit(3_000, skill=0.2)
    assert ward.coverage("c0") == pytest.approx(0.9, abs=0.015)
    assert statuses(ward.raised("calibration_drift")) == ["firing", "firing"]
    (larger,) = ward.raised("set_size")
    assert larger.set_size > 1.5 > 1.1 > larger.usual_set_size
    ward.admit(3_000, skill=2.5)
    assert ward.monitor.status().open_incidents == []


@pytest.mark.parametrize("store", [embedded.MemoryStore, ForgetfulStore])
def test_outputs_that_move_are_noticed_without_a_label(store, monkeypatch):
    monkeypatch.setattr(embedded, "MemoryStore", store)
    ward = Ward(model_of([500, 500]), frozen=True, labels_stalled_days=100)
    for count, shares in ((600, None), (1_000, [0.1, 0.9]), (600, None)):
        ward.admit(count, shares=shares, labelled=False)
    firing, resolved = ward.alerts
    assert (firing.kind, firing.variables, resolved.status) == (
        "input_drift",
        {"p_c1": ["higher at admission", "higher some hours in"]},
        "resolved",
    )
    assert firing.time.hour + 24 * (firing.time.day - 1) < (600 + 200) / 20
    assert resolved.time.hour + 24 * (resolved.time.day - 1) > 1_600 / 20


def test_input_drift_names_the_variables(model):
    ward = synthetic_ward(700)
    values, later = ward.values.copy(), slice(ward.offsets[450], None)
    values[later, ward.variables.index("temperature")] -= 1
    values[later, ward.variables.index("spo2")] = np.nan
    run = replay(
        Timeline(replace(ward, values=values), model.variables, Schedule()), model, Policy(frozen=True)
    )
    (alert,) = [alert for alert in run.alerts if alert.kind == "input_drift"]
    assert alert.variables == {"temperature": ["lower"], "spo2": ["measured less often"]}
    assert "spo2 is measured less often" in alert.message


def test_silence_is_an_alert_only_while_stays_are_open():
    ward = Ward(model_of([100, 100]))
    ward.admit(20)
    ward.wait(30)
    ward.admit(20, discharged=False)
    ward.wait(1)
    assert ward.alerts == []
    ward.wait(60)
    assert [(alert.kind, alert.stays) for alert in ward.alerts] == [("feed_silent", 20)]
    ward.admit(1)
    assert statuses(ward.alerts) == ["firing", "resolved"]


def test_one_patient_may_go_uncharted_for_half_a_day():
    ward = Ward(model_of([100, 100]))
    ward.admit(1, discharged=False)
    ward.wait(11)
    assert ward.alerts == []
    ward.wait(4)
    assert statuses(ward.raised("feed_silent")) == ["firing"]


def test_labels_that_stop_are_an_alert_though_no_message_arrives():
    ward = Ward(model_of([100, 100]))
    ward.admit(20)
    ward.admit(40, labelled=False)
    assert ward.monitor.status().awaiting_labels == 40
    ward.wait(24 * 9)
    assert ward.alerts == []
    ward.wait(24 * 20)
    assert [(alert.kind, alert.stays) for alert in ward.alerts] == [("labels_stalled", 40)]
    ward.admit(1)
    assert statuses(ward.alerts) == ["firing", "resolved"]


def test_labels_that_come_in_one_batch_are_weighed_without_waiting_for_the_next():
    ward = Ward(model_of([500, 500]), frozen=True)
    ward.admit(100, skill=-1, shares=[0, 1], labelled=False)
    ward.monitor.process([Label(stay_id=f"s{stay}", label="c1") for stay in range(1, 101)])
    ward.now += 30
    assert [alert.kind for alert in ward.monitor.process().alerts] == ["coverage_gap"]


def test_a_class_that_turns_up_late_and_is_covered_raises_no_gap():
    ward = Ward(model_of([500, 500]), frozen=True, false_alert_stays=20)
    ward.admit(200, skill=9, shares=[1, 0])
    ward.admit(20, skill=9, shares=[0, 1])
    ward.wait(2)
    assert (ward.coverage("c1"), ward.raised("coverage_gap")) == (1, [])


def test_a_class_that_is_only_ever_given_by_correction_is_watched_too():
    ward = Ward(model_of([500, 500]), frozen=True)
    ward.admit(100, skill=-1, shares=[0, 1], labelled=False)
    for name in ("c0", "c1"):
        ward.monitor.process([Label(stay_id=f"s{stay}", label=name) for stay in range(1, 101)])
        ward.wait(1)
    (alert,) = ward.raised("coverage_gap")
    assert alert.class_name == "c1"


def test_history_that_is_sent_at_speed_without_times_still_shows_a_gap():
    model = model_of([1_500, 1_500])
    distances, classes, _ = model.calibration
    order = np.argsort(classes, kind="stable")
    of_ten_hours = model.calibration._make([distances[order], classes[order], np.arange(3_000) // 10])
    ward = Ward(replace(model, calibration=of_ten_hours), frozen=True)
    for stay in range(40):
        hours = [Observation(stay_id=stay, hour=hour, outputs={"c0": 5, "c1": 0}) for hour in range(5)]
        ward.monitor.process([*hours, Discharge(stay_id=stay), Label(stay_id=stay, label="c1")])
    assert [alert.class_name for alert in ward.raised("coverage_gap")] == ["c1"]
