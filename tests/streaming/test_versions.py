"""Refresh, approval, rollback and erasure, on a synthetic ward that the shipped model was not trained for."""

import copy
from dataclasses import replace
from datetime import timedelta

import polars as pl
import pytest

from coverwatch import CoverwatchError, Discharge, Label, Observation
from coverwatch.evaluation.replay import replay
from coverwatch.model.refresh import Refreshed
from coverwatch.simulation.schedule import Schedule
from coverwatch.simulation.timeline import Timeline
from coverwatch.simulation.ward import synthetic_ward
from coverwatch.streaming import embedded, learning, refresher
from coverwatch.streaming.policy import Policy
from tests.streaming.forgetful import ForgetfulStore


def test_a_refresh_is_promoted_in_mid_stream_and_coverage_holds(model, monkeypatch):
    monkeypatch.setattr(learning, "FIRST_REFRESH", 600)
    engine = embedded.Embedded(model, Policy())
    versions = set()
    for now, events in Timeline(synthetic_ward(1_600), model.variables, Schedule(5)):
        versions |= {block.model_version for block in engine.step(events, now).predictions.blocks}
        engine.tick(now)
    (promoted,) = [each for each in engine.views.versions("synthetic-ward") if each.cause == "refresh"]
    assert "held-out stays" in promoted.detail
    assert versions == {model.version, engine.views.status("synthetic-ward").model_version}
    later = engine.views.history("synthetic-ward", days=7)[-2]
    assert later.last_day > promoted.time.date()
    for figures in later.classes.values():
        assert figures.coverage > 0.85


def test_a_promoted_model_is_calibrated_from_its_first_hour(model, monkeypatch):
    monkeypatch.setattr(learning, "FIRST_REFRESH", 600)
    rows = replay(Timeline(synthetic_ward(1_200), model.variables, Schedule(5)), model, Policy()).predictions
    later = rows.filter(pl.col("model_version") != model.version)
    assert later["model_version"].n_unique() == 1
    first_days = later.filter(pl.col("time") < pl.col("time").min() + timedelta(days=2))
    coverage = dict(first_days.group_by("label").agg(pl.col("covered").mean()).rows())
    assert coverage["no_sepsis"] > 0.85
    assert 0.8 < coverage["sepsis"] < 0.97  # The old model's thresholds would cover over 99%.


@pytest.fixture
def quick(model, monkeypatch):
    """Asks for a refresh after every 4 stays, and gets a stand-in. The result says whether it wins."""
    verdict = {"wins": True}

    def stand_in(current, stays, held_out, seed, origin):
        encoder = copy.deepcopy(current.encoder)
        encoder.exit.bias.data += 0.01
        return Refreshed(replace(current, encoder=encoder), 0.7, 0.8, 0.01, len(stays), verdict["wins"])

    monkeypatch.setattr(refresher, "refresh", stand_in)
    monkeypatch.setattr("coverwatch.streaming.monitor.ThreadPoolExecutor", lambda _: None)
    monkeypatch.setattr(embedded, "MemoryStore", ForgetfulStore)
    for name, value in {"FIRST_REFRESH": 4, "REFRESH_EVERY": 4, "CONSOLIDATE_EVERY": 2}.items():
        monkeypatch.setattr(learning, name, value)
    return verdict


def finish(monitor, *stays):
    for stay in map(str, stays):
        hours = [Observation(stay_id=stay, hour=hour, values={"HR": 80 + hour}) for hour in range(3)]
        monitor.process([*hours, Discharge(stay_id=stay), Label(stay_id=stay, label="no_sepsis")])


def test_a_candidate_that_loses_changes_nothing(new_monitor, model, quick):
    quick["wins"] = False
    monitor = new_monitor()
    finish(monitor, *range(8))
    assert (monitor.status().model_version, monitor.counters()) == (model.version, {"refreshes_declined": 2})


def test_a_site_can_require_approval(new_monitor, model, quick, clock):
    monitor = new_monitor(approval_sites="default, north")
    finish(monitor, *range(4))
    monitor.actions.reject("default")
    with pytest.raises(CoverwatchError, match="no model is waiting"):
        monitor.actions.approve("default", clock())
    finish(monitor, *range(4, 13))
    assert monitor.observe("open", {"HR": 90}, hour=0).model_version == model.version
    monitor.actions.approve("default", clock())
    monitor.process()
    assert monitor.observe("open", {"HR": 90}, hour=1).model_version != model.version


def test_a_rollback_gives_the_old_predictions_again_even_for_an_open_stay(new_monitor, quick, clock):
    monitor, untouched = new_monitor(), new_monitor(frozen=True)
    for each in (monitor, untouched):
        each.observe("open", {"HR": 90}, hour=0)
    finish(monitor, *range(6))
    learnt, original = (each.observe("open", {"HR": 95}, hour=1) for each in (monitor, untouched))
    assert learnt.probabilities != original.probabilities
    assert monitor.actions.rollback("default", 0, clock()) == learnt.memory_version + 1
    back, original = (each.observe("open", {"HR": 99}, hour=2) for each in (monitor, untouched))
    assert (back.probabilities, back.model_version) == (original.probabilities, original.model_version)
    monitor.actions.rollback("default", learnt.memory_version, clock())
    assert monitor.status().model_version == learnt.model_version
    with pytest.raises(CoverwatchError, match="no version 99"):
        monitor.actions.rollback("default", 99, clock())


def test_a_rollback_discards_a_candidate_that_beat_another_model(new_monitor, quick, clock):
    monitor = new_monitor(refresh="approve")
    finish(monitor, *range(4))
    monitor.actions.approve("default", clock())
    finish(monitor, *range(4, 8))
    assert monitor.views.candidate("default").stage == "awaiting_approval"
    monitor.actions.rollback("default", 0, clock())
    assert monitor.views.candidate("default") is None


def test_an_hour_is_explained_by_its_own_encoder(new_monitor, model, quick, monkeypatch):
    monkeypatch.setattr(learning, "KEPT_MEMORIES", 3)
    monitor = new_monitor()
    finish(monitor, *range(2))
    assert monitor.observe("open", {"HR": 90}, hour=0).memory_version == 1
    finish(monitor, *range(2, 4))
    assert monitor.status().model_version != model.version
    found = monitor.explain("open")
    assert (found.model_version, found.memory_version, found.caveat) == (model.version, 1, None)
    finish(monitor, *range(4, 8))
    found = monitor.explain("open")
    assert (found.model_version, found.memory_version) == (model.version, 0)
    assert "version 1, which issued it, is no longer kept" in found.caveat


def test_versions_are_bounded_and_all_that_are_listed_can_be_restored(new_monitor, quick, clock, monkeypatch):
    monkeypatch.setattr(learning, "KEPT_MEMORIES", 3)
    monkeypatch.setattr(learning, "KEPT_MODELS", 2)
    monitor = new_monitor()
    finish(monitor, *range(18))
    kept = monitor.views.versions("default")
    assert [each.cause for each in kept] == ["consolidation", "refresh", "consolidation", "refresh"]
    monitor.actions.rollback("default", kept[-1].number, clock())
    assert monitor.views.versions("default")[0].model == kept[-1].number


def test_an_erased_stay_leaves_nothing_of_its_own(new_monitor, quick):
    monitor = new_monitor()
    finish(monitor, "kept", "secret")
    assert monitor.actions.erase("secret")
    assert not monitor.actions.erase("secret")
    with pytest.raises(CoverwatchError, match="no readings"):
        monitor.views.stay("secret")
    assert (len(monitor.views.stay("kept").hours), monitor.status().labelled_stays) == (3, 2)


def test_a_refresh_that_fails_is_logged_and_costs_no_prediction(new_monitor, quick, monkeypatch, caplog):
    monkeypatch.setattr(refresher, "refresh", None)
    monitor = new_monitor()
    finish(monitor, *range(5))
    assert (monitor.status().labelled_stays, "A refresh failed" in caplog.text) == (5, True)
