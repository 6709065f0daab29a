import numpy as np
import polars as pl
import pytest
import torch
from river import naive_bayes
from sklearn.linear_model import LogisticRegression

from coverwatch import ClassifierMonitor, CoverwatchError
from coverwatch.schema.tasks import MORTALITY

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=1_200)
X = RNG.normal(size=(1_200, 2)) + 1.5 * Y[:, None]
ROWS = [dict(zip("ab", row, strict=True)) for row in X.tolist()]


def with_sklearn():
    return LogisticRegression().fit(X[:400], Y[:400]), X, X


def with_data_frame():
    frame = pl.DataFrame(ROWS)
    return LogisticRegression().fit(frame[:400], Y[:400]), frame, [dict(reversed(r.items())) for r in ROWS]


def with_river():
    classifier = naive_bayes.GaussianNB()
    for row, label in zip(ROWS[:400], Y.tolist(), strict=False):
        classifier.learn_one(row, label)
    return classifier, ROWS, ROWS


def with_torch():
    module = torch.nn.Sequential(torch.nn.Dropout(0.9), torch.nn.Linear(2, 1))
    module[1].load_state_dict({"weight": torch.ones(1, 2), "bias": torch.tensor([-1.5])})
    return module, X, X


@pytest.mark.parametrize("make", [with_sklearn, with_data_frame, with_river, with_torch])
def test_a_classifier_plugs_in(make):
    classifier, features, rows = make()
    monitor = ClassifierMonitor(classifier, features[400:900], Y[400:900], classes=["survived", "died"])
    for stay in range(900, 1_200):
        monitor.observe(stay, rows[stay])
        monitor.discharge(stay)
        monitor.label(stay, Y[stay])
    for figures in monitor.status().classes.values():
        assert figures.coverage == pytest.approx(0.9, abs=0.04)
        assert figures.mean_set_size < 1.3
    assert monitor.status().classes["died"].stays == Y[900:].sum()


@pytest.mark.parametrize(("classifier", "cause"), [(LogisticRegression(), "fitted"), (len, "predict_proba")])
def test_what_is_no_trained_classifier_is_refused(classifier, cause):
    with pytest.raises(CoverwatchError, match=cause):
        ClassifierMonitor(classifier, X, Y)


NAMED = np.where(Y, "died", "survived")


@pytest.mark.parametrize("classes", [MORTALITY, ["Survived", "Died"], ["died", "lived"]])
def test_classes_are_matched_by_name_however_the_classifier_sorts_them(classes):
    monitor = ClassifierMonitor(LogisticRegression().fit(X, NAMED), X, NAMED, classes=classes)
    (name,) = monitor.observe("a", [5, 5]).prediction_set
    monitor.discharge("a")
    monitor.label("a", "died")
    assert (name.lower(), monitor.status().classes[name].coverage) == ("died", 1)


def test_a_name_in_another_place_than_the_classifier_has_it_is_refused():
    with pytest.raises(CoverwatchError, match="'died' is output 0"):
        ClassifierMonitor(LogisticRegression().fit(X, NAMED), X, NAMED, classes=["lived", "died"])


def test_a_torch_module_keeps_the_mode_of_each_part():
    module, *_ = with_torch()
    module[0].eval()
    ClassifierMonitor(module, X, Y)
    assert [part.training for part in module.modules()] == [True, False, True]
