import numpy as np
import pytest

from coverwatch.model.folder import Model
from coverwatch.schema.events import Labelled, Reading, to_payload
from coverwatch.schema.times import DAY
from coverwatch.simulation.schedule import START
from coverwatch.simulation.timeline import Timeline
from coverwatch.simulation.ward import synthetic_ward
from coverwatch.state.memory import MemoryStore
from coverwatch.streaming.decoding import Decoder
from tests.simulation.streams import column, events, timeline

COHORT = synthetic_ward(600)
CLEAN = timeline(COHORT)
READINGS = events(CLEAN, Reading)
DAYS = (np.array([reading.time for reading in READINGS]) - START) / DAY
LABELS = {label.stay_id: label for label in events(CLEAN, Labelled)}


def changed(variable, *shifts, **options):
    """A variable's values without the shifts and with them, where it was measured, and the day of each."""
    stream = timeline(COHORT, *shifts, **options)
    old, new = column(CLEAN, READINGS, variable), column(stream, events(stream, Reading), variable)
    measured = ~np.isnan(old)
    assert np.isnan(new[~measured]).all()
    return old[measured], new[measured], DAYS[measured]


def test_a_bias_grows_over_its_ramp_and_ends():
    old, new, days = changed("heart_rate", "bias HR by=20 at=1d over=1d until=3d")
    np.testing.assert_allclose(new - old, 20 * np.clip(days - 1, 0, 1) * (days < 3), atol=1e-3)


def test_noise_has_its_spread_and_another_shift_leaves_it_alone():
    old, new, days = changed("heart_rate", "noise HR sd=7 at=1d")
    assert (new - old)[days < 1].std() == 0
    assert (new - old)[days >= 1].std() == pytest.approx(7, rel=0.03)
    np.testing.assert_array_equal(new, changed("heart_rate", "missing wbc at=1h", "noise HR sd=7 at=1d")[1])


def test_a_wrong_unit_that_looks_possible_gets_through():
    old, new, days = changed("lactate", "wrong_unit lactate at=1d")
    np.testing.assert_allclose(new[old < 4], np.where(days < 1, old, old * 9.008)[old < 4], rtol=1e-5)


def test_an_impossible_value_is_dropped_here_exactly_as_the_service_drops_it():
    model, raw = Model.load(), timeline(synthetic_ward(40), "wrong_unit temperature at=2h", checked=False)
    here = Timeline(synthetic_ward(40), model.variables, raw.schedule, [raw.episodes[0].shift])
    sent = events(raw, Reading)
    assert np.nanmax(column(raw, sent, "temperature")) > 98
    payloads = [to_payload(reading, raw.variables)[2] for reading in sent]
    there = Decoder(model, MemoryStore()).decode(payloads, [0] * len(sent), "observations").events
    assert [(each.values, each.dropped or None) for each in there] == [
        (each.values, each.dropped) for each in events(here, Reading)
    ]
    assert here.impossible["temperature"] == sum(bool(each.dropped) for each in there) > 400


def test_a_variable_stops_bed_by_bed():
    _, new, days = changed("spo2", "missing spo2 at=1d over=2d")
    shares = [np.isnan(new[np.floor(days) == day]).mean() for day in range(4)]
    assert shares == pytest.approx([0, 0.25, 0.72, 1], abs=0.07)


def test_rarer_labs_spare_the_vital_signs():
    _, new, days = changed("wbc", "rarer keep=25% at=1d")
    assert (np.isnan(new[days < 1]).any(), np.isnan(new[days >= 1]).mean()) == (
        False,
        pytest.approx(0.75, abs=0.04),
    )
    np.testing.assert_array_equal(*changed("mean_bp", "rarer keep=25% at=1d")[:2])


def test_an_outage_sends_no_reading():
    kept = [reading for reading, day in zip(READINGS, DAYS, strict=True) if not 1 <= day < 1.5]
    assert events(timeline(COHORT, "outage at=1d until=36h"), Reading) == kept


def test_label_noise_changes_what_is_sent_and_not_the_truth():
    stream = timeline(COHORT, "label_noise share=30% at=1h")
    wrong = [label for label in events(stream, Labelled) if label != LABELS[label.stay_id]]
    assert len(wrong) == pytest.approx(180, abs=35)
    assert all(label.label != LABELS[label.stay_id].label for label in wrong)
    assert all((label.onset_hour is None) == (label.label == "no_sepsis") for label in wrong)
    assert stream.cohort.stays.equals(CLEAN.cohort.stays)


def test_labels_of_one_class_are_lost_and_the_rest_delayed():
    stream = timeline(COHORT, "label_loss sepsis at=55h", "label_delay by=14d at=55h")
    began = START + 55 * 3_600
    expected = {
        id_: label.time + 14 * DAY * (label.time >= began)
        for id_, label in LABELS.items()
        if label.time < began or label.label != "sepsis"
    }
    assert {label.stay_id: label.time for label in events(stream, Labelled)} == expected
    assert stream.end >= max(expected.values())
