from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax

from coverwatch.errors import CoverwatchError
from coverwatch.model.explain import Explanation, explain, memory_drift
from coverwatch.model.portraits import draw_portraits
from coverwatch.model.stays import embed
from tests.model.toy import encode_whole, make_stays, toy_model


def calm_stay(hours=30):
    values = np.tile(np.float32([80, 37.1, np.nan, np.nan]), (hours, 1))
    values[0, 3], values[-3:, 1] = 60, np.nan
    return values


@pytest.mark.parametrize("pooling", ["none", "stay"])
@pytest.mark.parametrize("hours", [1, 25])
def test_the_effects_add_up_to_the_prediction(pooling, hours):
    model, (stay,) = toy_model(pooling), make_stays(1, seed=5)
    recall = model.memory.read(encode_whole(model, stay._replace(values=stay.values[:hours]))[-1:])
    found = explain(model, model.memory, stay.values[:hours], stay.first_hour)
    np.testing.assert_allclose(list(found.probabilities.values()), softmax(-recall.distances[0]), rtol=1e-5)
    assert found.log_odds == pytest.approx(recall.distances[0, 0] - recall.distances[0, 1], abs=1e-4)
    assert found.baseline + sum(v.effect for v in found.variables) == pytest.approx(found.log_odds, abs=0.1)
    assert (found.prototypes[0].class_name, found.prototypes[0].index) == ("sepsis", recall.prototypes[0, 1])
    assert sum(hour.weight for hour in found.hours) == pytest.approx(1, abs=1e-5)
    assert found.hours[-1].hour == found.hour == stay.first_hour + len(stay.values[:hours]) - 1
    assert Explanation.model_validate_json(found.model_dump_json()) == found


def test_it_finds_the_variable_and_the_hours_of_a_planted_sign():
    model, values = toy_model(), calm_stay()
    values[-4:, 0] = 105
    with torch.inference_mode():  # Whatever mode the caller is in.
        found = explain(model, model.memory, values, 1)
    first, by_name = found.variables[0], {v.variable: v for v in found.variables}
    assert (first.variable, first.value, first.unit) == ("heart_rate", 105, "/min")
    assert first.effect > 1
    assert (by_name["temperature"].value, by_name["temperature"].hours_ago) == (37.1, 3)
    assert "lactate" not in by_name
    assert sum(hour.weight for hour in found.hours[-4:]) > 2 * 4 / 24  # Twice an even share.


def test_an_hour_is_credited_with_its_readings_long_after_the_convolutions_have_passed():
    values = np.full((40, 4), np.nan, np.float32)
    values[0, 3], values[19, 0] = 60, 110
    hours = explain(toy_model(), toy_model().memory, values, 1).hours
    assert {each.hour: each.weight for each in hours if each.weight} == {20: 1}


def test_portraits_show_the_sign_beside_the_patients_own_reading():
    model = toy_model()
    no_sepsis, sepsis = np.nanmean(model.portraits.quartiles[:, :, 0, 1], axis=1)
    assert (no_sepsis, sepsis) == pytest.approx((80, 95), abs=5)
    own = {"heart_rate": 80, "temperature": 37.1, "lactate": None, "age": 60, "hours_in_icu": 30}
    prototype = explain(model, model.memory, calm_stay(), 1).prototypes[0]
    assert len(prototype.traits) >= 3
    for trait in prototype.traits:
        column = list(own).index(trait.variable)
        stored = model.portraits.quartiles[1, prototype.index, column]
        assert [trait.low, trait.median, trait.high] == pytest.approx(stored, rel=1e-5)
        assert trait.patient == own[trait.variable]


def test_the_other_class_has_the_opposite_effects():
    model = toy_model()
    sepsis, other = (explain(model, model.memory, calm_stay(), 1, name) for name in (None, "No_Sepsis"))
    assert (sepsis.class_name, other.prototypes[0].class_name) == ("sepsis", "no_sepsis")
    assert [v.effect for v in other.variables] == pytest.approx([-v.effect for v in sepsis.variables])


def test_a_stay_with_nothing_measured_is_explained_by_the_clock():
    model = toy_model()
    found = explain(model, model.memory, np.full((3, 4), np.nan), 7)
    assert [(v.variable, v.value) for v in found.variables] == [("hours_in_icu", 9)]


@pytest.mark.parametrize("shape", [(0, 4), (3, 5), (4,)])
def test_values_of_the_wrong_shape_are_refused(shape):
    with pytest.raises(CoverwatchError, match="at least one hour of 4 variables"):
        explain(toy_model(), toy_model().memory, np.zeros(shape), 1)


def test_a_portrait_never_shows_a_few_patients_values():
    model, stays = toy_model(), make_stays(40)
    for stay in stays[5:]:
        stay.values[:, 1] = np.nan
    portraits = draw_portraits(model.features, model.encoder, model.memory, stays)
    assert np.isnan(portraits.quartiles[:, :, 1]).all()
    assert (np.isfinite(portraits.quartiles[:, :, 0, 1]) == (portraits.stays >= 8)).all()


def test_a_portrait_is_of_the_stays_that_attend_to_the_prototype_most():
    model, stays = toy_model(), make_stays(40)
    expected = np.zeros(model.memory.counts.shape)
    for stay in stays:
        favourites = model.memory.read(embed(model.features, model.encoder, [stay])).prototypes
        for k in 0, 1:
            expected[k, np.unique(favourites[stay.classes == k, k])] += 1
    assert (draw_portraits(model.features, model.encoder, model.memory, stays).stays == expected).all()


def test_drift_is_zero_untouched_and_grows_with_the_move():
    memory = toy_model().memory
    near, far = (
        memory_drift(memory, replace(memory, prototypes=memory.prototypes + x)) for x in (0.01, 0.02)
    )
    assert memory_drift(memory, memory) == 0 < near
    assert far == pytest.approx(2 * near, rel=1e-3)
    assert memory_drift(memory, replace(memory, u=memory.tensor * 1.5, v=None)) == pytest.approx(0.5)
