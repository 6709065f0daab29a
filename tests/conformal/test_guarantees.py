"""Coverage as a mean over many calibrations, where the theory says exactly what it must be."""

import numpy as np
import pytest

from coverwatch import calibrate
from coverwatch.conformal.clusters import assign
from coverwatch.conformal.examples import Examples
from tests.conformal.classifier import simulate


def covered(sets, labels):
    return sets.members[np.arange(len(labels)), labels]


def repeated(rows, times=400, **settings):
    """Whether each new example was covered, and its class, over fresh calibrations."""
    outputs, labels = (np.split(each, times) for each in simulate(times * (rows + 200), 4))
    hits = [
        covered(calibrate(p[:rows], y[:rows], **settings).predict(p[rows:], fill=False), y[rows:])
        for p, y in zip(outputs, labels, strict=True)
    ]
    return np.concatenate(hits), np.concatenate([y[rows:] for y in labels])


@pytest.mark.parametrize("score", ["distance", "lac", "aps", "raps"])
def test_nineteen_examples_cover_eighteen_in_twenty(score):
    hits, _ = repeated(19, score=score, calibrator="marginal")
    assert hits.mean() == pytest.approx(0.9, abs=0.012)


def test_each_class_is_covered_where_a_marginal_threshold_fails_the_rare_one():
    by_class, marginal = (repeated(600, 100, calibrator=name) for name in ("class", "marginal"))
    rates = [[hits[labels == k].mean() for k in range(4)] for hits, labels in (by_class, marginal)]
    assert rates[0] == pytest.approx([0.905] * 4, abs=0.015)
    assert rates[1][3] < 0.85


@pytest.mark.parametrize("tune", ["size", "adaptive"])
def test_tuning_keeps_the_guarantee(tune):
    hits, _ = repeated(56, 150, tune=tune, calibrator="marginal")  # 39 stays are left to calibrate.
    assert hits.mean() == pytest.approx(0.9, abs=0.014)


def test_calibrating_by_subgroup_covers_the_one_that_the_model_fails():
    def ward(seed):
        outputs, labels = simulate(8_000, 3, seed)
        age = np.where(np.arange(8_000) % 4, 50, 85)
        outputs[age == 85] = outputs[age == 85][:, ::-1]
        return outputs, labels, {"age": age}

    (known, labels, by), (new, truth, _) = ward(0), ward(1)
    together = calibrate(known, labels).predict(new).measure(truth, traits=by)
    apart = calibrate(known, labels, by=by).predict(new, by=by)
    assert (together.worst_subgroup.subgroup, together.worst_subgroup.coverage < 0.75) == ("age=80+", True)
    assert apart.measure(truth, traits=by).worst_subgroup.coverage > 0.87
    assert apart.within_subgroup.all()


def test_a_group_guarantee_is_not_one_for_the_rare_class():
    """A rare class that is far harder than the rest of its group is missed, as the docs say."""
    right = np.r_[np.linspace(0.7, 0.99, 200), [0.2] * 5]
    outputs, labels = np.c_[right, 1 - right], np.repeat([0, 1], [200, 5])
    outputs[labels == 1] = [0.8, 0.2]
    sets = calibrate(outputs, labels, taxonomy={0: "g", 1: "g"}).predict(outputs)
    assert set(sets.guarantee) == {"group"}
    assert sets.measure(labels).classes["1"].coverage == 0


def test_clusters_part_easy_classes_from_hard_ones_and_cover_both():
    def draw(seed):
        rng, labels = np.random.default_rng(seed), np.tile(np.arange(40), 60)
        logits = rng.standard_normal((len(labels), 40))
        logits[np.arange(len(labels)), labels] += np.where(labels < 20, 6, 1)
        return logits, labels

    (known, labels), (new, truth) = draw(0), draw(1)
    scores = -known[np.arange(len(labels)), labels]
    clusters = assign(Examples("logits", known, labels, np.arange(len(labels)), None), scores, 2, 0.1)
    assert (len(set(clusters[:20])), len(set(clusters[20:])), len(set(clusters))) == (1, 1, 2)
    hits = {
        name: covered(calibrate(known, labels, kind="logits", calibrator=name).predict(new), truth)[
            truth >= 20
        ]
        for name in ("clustered", "marginal")
    }
    assert hits["marginal"].mean() < 0.84 < 0.87 < hits["clustered"].mean()
