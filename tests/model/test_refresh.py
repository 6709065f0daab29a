from functools import cache

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from coverwatch.model.folder import Model
from coverwatch.model.ranking import auroc
from coverwatch.model.refresh import refresh
from coverwatch.model.stays import embed_judged
from tests.model.toy import make_stays, toy_model

HELD_OUT = np.arange(400) % 3 == 0


def elsewhere(count, seed):
    """A site that does not chart the pulse, and where sepsis shows as fever."""
    stays = make_stays(count, seed)
    for stay in stays:
        stay.values[:, 0] = np.nan
        stay.values[:, 1] += stay.classes != 0
    return stays


def area(model, stays):
    embeddings, classes, _ = embed_judged(model.features, model.encoder, stays)
    return roc_auc_score(classes, model.memory.read(embeddings).distances @ [1, -1])


@cache
def refreshed():
    return refresh(toy_model(), elsewhere(400, seed=1), HELD_OUT, 0, origin=toy_model())


def test_it_learns_a_new_site_and_keeps_the_old():
    origin, result = toy_model(), refreshed()
    candidate = Model.from_bytes(result.model.to_bytes())
    assert result.wins
    assert area(candidate, elsewhere(200, seed=2)) > area(origin, elsewhere(200, seed=2)) + 0.05
    assert area(candidate, make_stays(200, seed=3)) > area(origin, make_stays(200, seed=3)) - 0.02


def test_its_figures_and_calibration_come_from_the_held_out_stays():
    result, held = refreshed(), elsewhere(400, seed=1)[::3]
    assert result.current_auroc == pytest.approx(area(toy_model(), held), abs=1e-4)
    assert result.candidate_auroc == pytest.approx(area(result.model, held), abs=1e-4)
    assert len(result.model.calibration.classes) == sum((stay.classes >= 0).sum() for stay in held)
    assert f"On 134 held-out stays the candidate's AUROC is {result.candidate_auroc:.3f}" in str(result)


def test_held_out_stays_teach_nothing_and_no_state_is_touched():
    origin, stays = toy_model(), elsewhere(400, seed=1)
    stays[::3] = make_stays(400, seed=7)[::3]
    before, random_state = origin.to_bytes(), torch.get_rng_state()
    other = refresh(origin, stays, HELD_OUT, 0, origin=origin)
    assert torch.equal(other.model.encoder.entry.weight, refreshed().model.encoder.entry.weight)
    assert origin.to_bytes() == before
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_candidate_does_not_replace_a_better_model():
    stays = elsewhere(400, seed=4)
    for stay in stays[1::3] + stays[2::3]:
        stay.values[:, 1] = np.nan  # There is nothing to learn from.
    result = refresh(refreshed().model, stays, HELD_OUT, 0, origin=toy_model())
    assert result.candidate_auroc < result.current_auroc
    assert not result.wins


def test_scrambled_labels_promote_nothing():
    rng = np.random.default_rng(0)
    stays = [
        stay._replace(classes=np.full_like(stay.classes, rng.random() < 0.3)) for stay in make_stays(300)
    ]
    results = [
        refresh(toy_model(), stays, rng.random(300) < 0.5, seed, origin=toy_model()) for seed in range(3)
    ]
    assert not any(result.wins for result in results)


@pytest.mark.parametrize("count", [0, 100])
def test_too_few_stays_give_no_candidate(count):
    assert refresh(toy_model(), make_stays(count), HELD_OUT[:count], 0, origin=toy_model()) is None


def test_the_area_equals_scikit_learns_with_weights_and_ties():
    rng = np.random.default_rng(0)
    classes, stays, weights = rng.integers(3, size=200), rng.integers(20, size=200), rng.random((2, 20))
    chances = rng.dirichlet([1, 1, 1], 8)[rng.integers(8, size=200)]
    expected = [roc_auc_score(classes, chances, sample_weight=w[stays], multi_class="ovr") for w in weights]
    np.testing.assert_allclose(auroc(-np.log(chances), classes, stays, weights), expected)
