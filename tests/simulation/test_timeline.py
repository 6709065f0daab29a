from dataclasses import replace

import numpy as np
import pytest

from coverwatch.schema.events import Admitted, Labelled
from coverwatch.schema.times import DAY, HOUR
from coverwatch.simulation.schedule import START
from coverwatch.simulation.ward import synthetic_ward
from tests.simulation.streams import events, timeline, with_traits


def test_an_admission_carries_the_traits_that_the_cohort_has():
    stream = timeline(with_traits(20))
    sent = [(each.age, each.sex, each.unit) for each in events(stream, Admitted)]
    assert sent == stream.cohort.stays.select("age", "sex", "unit").rows()
    assert {each.age for each in events(timeline(synthetic_ward(5)), Admitted)} == {None}


def test_the_clock_stops_at_every_hour_of_an_open_stay_and_strides_when_none_is():
    cohort = synthetic_ward(1)
    stream = timeline(replace(cohort, hours=cohort.hours * 7), label_delay=3_000 * DAY)
    clock = np.array([now for now, _ in stream])
    assert set(np.diff(clock[clock <= stream.discharged[0] + HOUR])) == {HOUR}
    assert 90 <= (clock > stream.discharged[0] + HOUR).sum() <= 110
    assert clock[-1] - HOUR <= stream.end < clock[-1]


def test_labels_come_in_batches_and_some_never():
    stream = timeline(synthetic_ward(1_000), label_batch=7 * DAY, label_loss=0.3)
    labels = events(stream, Labelled)
    discharged = dict(zip(stream.cohort.stays["stay_id"], stream.discharged, strict=True))
    assert {(each.time - START) % (7 * DAY) for each in labels} == {0}
    assert all(DAY <= each.time - discharged[each.stay_id] < 8 * DAY for each in labels)
    assert len(labels) == pytest.approx(700, abs=45)


def test_stays_keep_the_order_of_the_file_unless_it_may_be_that_of_hospitals():
    plain = synthetic_ward(30)
    named = replace(plain, stays=plain.stays.with_columns(hospital="stay_id"))
    kept = [
        timeline(cohort, *shifts, shuffle=shuffle).cohort.stays.equals(cohort.stays)
        for cohort, shifts, shuffle in [
            (plain, [], None),
            (named, ["missing HR"], False),
            (named, [], None),
            (plain, ["missing HR"], None),
        ]
    ]
    assert kept == [True, True, False, False]


def test_one_seed_gives_one_stream_and_the_cohort_is_left_alone():
    cohort = with_traits(60)
    values = cohort.values.copy()
    shifts = "switch unit to=medical over=20%", "noise HR sd=9", "rarer keep=0.5", "label_noise share=0.5"
    one, same, other = (list(timeline(cohort, *shifts, seed=seed)) for seed in (3, 3, 4))
    assert one == same != other
    np.testing.assert_array_equal(cohort.values, values)
