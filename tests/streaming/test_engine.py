"""The engine's promises, on streams with duplicates, disorder and several readings an hour."""

import random

import numpy as np
import pytest

from coverwatch.schema.events import Reading
from coverwatch.schema.messages import Prediction
from coverwatch.simulation.timeline import Schedule, Timeline
from coverwatch.simulation.ward import synthetic_ward
from coverwatch.streaming import embedded
from coverwatch.streaming.notes import Note
from coverwatch.streaming.policy import Policy
from tests.streaming.forgetful import ForgetfulStore


@pytest.fixture(scope="module")
def messy_stream(model):
    rng = random.Random(0)
    events = [
        event for _, hour in Timeline(synthetic_ward(100), model.variables, Schedule(2, 0)) for event in hour
    ]
    for event in [event for event in events if isinstance(event, Reading) and rng.random() < 0.3]:
        values = (np.frombuffer(event.values, np.float32) * np.float32(0.99)).tobytes()
        events.append(Reading(event.stay_id, event.site, event.time + rng.randrange(900), event.hour, values))
    events += rng.sample(events, 200)
    events.sort(key=lambda event: event.time + (rng.gauss(0, 30_000) if rng.random() < 0.05 else 0))
    chunks = [events[start : start + 300] for start in range(0, len(events), 300)]
    return [(max(event.time for event in chunk), chunk) for chunk in chunks]


def run(model, stream, batch_size):
    engine = embedded.Embedded(model, Policy())
    predictions = []
    for now, events in stream:
        for start in range(0, len(events), batch_size):
            output = engine.step(events[start : start + batch_size], now)
            assert output.rejected == []
            predictions += output.predictions
        predictions += engine.tick(now)[0]
    by_id = {prediction.id: prediction for prediction in predictions}
    assert len(by_id) == len(predictions)
    return by_id, engine.views.status("synthetic-ward")


@pytest.fixture(scope="module")
def reference(model, messy_stream):
    return run(model, messy_stream, batch_size=300)


def test_every_hour_is_predicted_and_judged_once(reference):
    predictions, status = reference
    hours = {(prediction.stay_id, prediction.hour) for prediction in predictions.values()}
    assert len(hours) == sum(c.hours for c in status.classes.values()) == len(synthetic_ward(100).hours)
    assert status.labelled_stays == 100
    assert max(prediction.memory_version for prediction in predictions.values()) > 0


@pytest.mark.parametrize("batch_size", [1, 17])
def test_the_batch_size_changes_nothing(model, messy_stream, reference, batch_size):
    assert run(model, messy_stream, batch_size) == reference


def test_what_is_stored_is_enough_to_carry_on(model, messy_stream, reference, monkeypatch):
    monkeypatch.setattr(embedded, "MemoryStore", ForgetfulStore)
    assert run(model, messy_stream, batch_size=100) == reference


def test_a_site_skips_outcomes_that_are_resent_or_overtaken(model, messy_stream):
    engine = embedded.Embedded(model, Policy())
    outcomes = [outcome for now, events in messy_stream for outcome in engine.stays.step(events, now).notes]
    assert max(outcome.revision for outcome in outcomes) > 1
    other = embedded.Embedded(model, Policy())
    engine.sites.step(outcomes, 0)
    other.sites.step([Note.decode(outcome.encode()) for outcome in outcomes[::-1] + outcomes], 0)
    for once, resent in zip(
        *(e.views.status("synthetic-ward").classes.values() for e in (engine, other)), strict=True
    ):
        assert (once.stays, once.hours, once.coverage) == (resent.stays, resent.hours, resent.coverage)


def test_the_json_of_a_prediction_is_its_documented_schema(model, messy_stream):
    now, events = messy_stream[0]
    predictions = embedded.Embedded(model, Policy()).step(events, now).predictions
    sent = [Prediction.model_validate_json(payload, extra="forbid") for _, payload in predictions.messages()]
    assert sent == list(predictions) != []
