from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from coverwatch.errors import CoverwatchError
from coverwatch.model.explain import explain
from coverwatch.model.folder import Model
from coverwatch.model.network import Network
from coverwatch.model.recipe import DISTILLING
from coverwatch.model.seeding import reseed
from coverwatch.model.stays import embed, embed_judged, stack
from coverwatch.model.teacher import teach
from coverwatch.model.training import split_by_patient
from coverwatch.schema.tasks import SEPSIS, Task
from tests.model import transcription
from tests.model.toy import VARIABLES, make_stays, toy_model, train_toy


@pytest.mark.parametrize("taught", [False, True])
def test_it_learns_and_is_calibrated_on_new_stays(taught):
    recipe = replace(DISTILLING, stays_per_step=16, teacher=1, reseeding=0)
    model = train_toy(make_stays(400), epochs=4, recipe=recipe) if taught else toy_model()
    stays = make_stays(600, seed=9)
    classes = stack(stays).classes
    distances = model.memory.read(embed(model.features, model.encoder, stays)).distances
    risk, truth = softmax(-distances, axis=1)[classes >= 0, 1], classes[classes >= 0]
    assert roc_auc_score(truth, risk) > 0.9
    assert risk.mean() == pytest.approx(truth.mean(), rel=0.15)


def reseeded(steps):
    """The toy model's log-odds before and after, and each class's busiest prototype's share afterwards."""
    model = toy_model()
    embeddings, classes, _ = embed_judged(model.features, model.encoder, make_stays(200))
    network = Network.around(model.encoder, model.memory).requires_grad_(False)
    reseed(network, embeddings, classes, steps, np.random.default_rng(0))
    distances, attention = (part.numpy() for part in network.attend(torch.from_numpy(embeddings)))
    busiest = max(attention[classes == k, k].mean(axis=0).max() for k in (0, 1))
    return model.memory.read(embeddings).distances @ [1, -1], distances @ [1, -1], busiest


def test_reseeding_spreads_the_attention_and_keeps_the_predictions():
    before, after, busiest = reseeded(steps=600)
    assert 0 < np.std(after - before) < 0.05 * before.std()
    assert busiest < 0.15
    counts = Model.load().memory.counts
    assert (counts.max(axis=1) < 0.15 * counts.sum(axis=1)).all()


def test_a_reseeding_that_diverges_is_undone(monkeypatch):
    monkeypatch.setattr("coverwatch.model.seeding.CLUSTERING", -1)
    before, after, _ = reseeded(steps=20)
    np.testing.assert_allclose(after, before, atol=1e-4)


def test_the_teacher_cannot_recall_a_stays_own_label(monkeypatch):
    monkeypatch.setattr("coverwatch.model.teacher._HOURS", np.array([1500, 1000]))  # The classes are sampled.
    rng = np.random.default_rng(0)
    stays = [
        stay._replace(classes=np.full_like(stay.classes, rng.random() < 0.2)) for stay in make_stays(300)
    ]
    risk, truth = np.concatenate(teach(stays, toy_model().features, rng))[:, 1], stack(stays).classes
    assert roc_auc_score(truth, risk) < 0.6
    assert risk.mean() == pytest.approx(truth.mean(), abs=0.06)


def test_many_classes_may_be_rare_or_absent():
    task = Task(name="diagnosis", classes=tuple(f"c{k}" for k in range(150)))
    labels = [*[0, 1] * 40, *range(2, 100)]
    stays = [
        stay._replace(
            values=stay.values + np.float32([0, 2 * (k == 1), 0, 0]), classes=np.full_like(stay.classes, k)
        )
        for stay, k in zip(make_stays(len(labels)), labels, strict=True)
    ]
    model = Model.from_bytes(train_toy(stays, epochs=3, task=task).to_bytes())
    distances, classes, _ = model.calibration
    assert model.memory.prototypes.shape[:2] == (150, 4)
    assert 5 < len(set(classes)) < 40  # Classes of one stay calibrate as often as any other.
    assert np.mean(distances[classes < 2].argmin(axis=1) == classes[classes < 2]) > 0.7
    embeddings = embed(model.features, model.encoder, stays[:1])
    recall = model.memory.read(embeddings).distances
    np.testing.assert_allclose(recall[-1], transcription.recall(embeddings[-1], model.memory)[0], atol=1e-4)
    np.testing.assert_array_equal(model.memory.read(embeddings[-1:]).distances, recall[-1:])
    assert explain(model, model.memory, stays[0].values, 1, "c149").prototypes[0].traits == []


def test_the_seed_decides_the_model_and_progress_reaches_the_end():
    stays, steps = make_stays(60), []
    first = train_toy(stays, progress=lambda done, total, loss: steps.append(done / total))
    assert first.version == train_toy(stays).version != train_toy(stays, seed=1).version
    assert steps == sorted(steps)
    assert steps[-1] == 1


def test_no_patient_is_on_both_sides_of_the_split():
    rng = np.random.default_rng(0)
    patients, outcomes = (
        rng.integers(200, size=600).astype(str),
        rng.choice([0, 1, -1], 600, p=[0.8, 0.1, 0.1]),
    )
    held = split_by_patient(patients, outcomes, SEPSIS, rng)
    assert not set(patients[held]) & set(patients[~held & (outcomes >= 0)])
    assert set(outcomes[held]) == {0, 1}


def test_calibration_rows_are_judged_and_grouped_by_stay():
    distances, classes, stays = toy_model().calibration
    assert distances.shape == (len(classes), 2)
    assert set(classes) == {0, 1}
    assert set(np.diff(stays)) == {0, 1}


def test_a_variable_that_was_never_measured_is_left_out():
    stays = make_stays(60)
    for stay in stays:
        stay.values[:, 1] = np.nan
    assert train_toy(stays).variables == (VARIABLES[0], *VARIABLES[2:])


def test_too_few_patients_is_an_error():
    with pytest.raises(CoverwatchError, match="sepsis has 5"):
        train_toy(make_stays(20))
