import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from coverwatch.errors import CoverwatchError
from coverwatch.model.stays import embed, stack
from coverwatch.model.training import split_by_patient
from coverwatch.schema.tasks import SEPSIS
from tests.model.toy import VARIABLES, make_stays, toy_model, train_toy


def test_it_learns_and_is_calibrated_on_new_stays():
    model, stays = toy_model(), make_stays(600, seed=9)
    classes = stack(stays).classes
    distances = model.memory.read(embed(model.features, model.encoder, stays)).distances
    risk, truth = softmax(-distances, axis=1)[classes >= 0, 1], classes[classes >= 0]
    assert roc_auc_score(truth, risk) > 0.9
    assert risk.mean() == pytest.approx(truth.mean(), rel=0.15)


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
