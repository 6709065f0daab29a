import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

from coverwatch import CoverwatchError, Score, calibrate
from coverwatch.conformal.examples import Examples
from coverwatch.conformal.pools import Pooling
from coverwatch.conformal.taxonomy import icd10
from coverwatch.conformal.tuning import tuned
from tests.conformal.classifier import simulate

OUTPUTS, LABELS = simulate(600, 3)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (LABELS, "abc"),
        (LABELS.astype(float), None),
        (torch.from_numpy(LABELS), None),
        (pl.Series(["A", "b ", "c"]).gather(LABELS), "abc"),
        (np.array([2, 0, 1])[LABELS], np.array([2, 0, 1])),
        (LABELS + 1.0, [1.0, 2.0, 3.0]),
        (LABELS - 1, [-1, 0, 1]),
    ],
)
def test_labels_come_in_many_forms(labels, classes):
    found = calibrate(OUTPUTS, labels, classes=classes).thresholds.values
    np.testing.assert_array_equal(found, calibrate(OUTPUTS, LABELS).thresholds.values)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alpha": 10}, "alpha"),
        ({"alpha": float("nan")}, "alpha"),
        ({"score": "hinge"}, "'lac'"),
        ({"calibrator": "mondrian"}, "'clustered'"),
        ({"kind": "odds"}, "unknown kind"),
        ({"temperature": 0}, "temperature"),
        ({"temperature": "auto"}, "temperature"),
        ({"tune": "size", "score": "lac"}, "only the score raps"),
        ({"tune": "best"}, "size or adaptive"),
        ({"tune": "size", "stays": np.arange(600) % 20}, "at least 30"),
        ({"calibrator": "top_k", "score": "lac"}, "take no score"),
        ({"calibrator": "class", "taxonomy": {0: "g"}}, "only the calibrator dgcp"),
        ({"taxonomy": "icd10"}, "none of the classes"),
        ({"taxonomy": "groups.csv"}, "a mapping"),
        ({"classes": "ab"}, "2 class names for 3"),
        ({"classes": "aAb"}, "letter case"),
        ({"stays": [1, 2]}, "one value for each"),
        ({"stays": [None] * 600}, "name no stay"),
        ({"draws": np.full(600, 2)}, "from 0 to 1"),
        ({"outputs": np.log(OUTPUTS)}, "give kind="),
        ({"outputs": OUTPUTS / 2}, "do not add up to 1"),
        ({"outputs": OUTPUTS[:, 0]}, "a column a class"),
        ({"outputs": [["a", "b"]]}, "not a matrix of numbers"),
    ],
)
def test_bad_arguments_get_a_clear_error(settings, message):
    with pytest.raises(CoverwatchError, match=message):
        calibrate(**{"outputs": OUTPUTS, "labels": LABELS, **settings})


def test_prediction_needs_the_same_columns_and_traits():
    with pytest.raises(CoverwatchError, match="2 columns for 3 classes"):
        calibrate(OUTPUTS, LABELS).predict([[0.5, 0.5]])
    with pytest.raises(CoverwatchError, match="calibrated by unit"):
        calibrate(OUTPUTS, LABELS, by={"unit": ["a"] * 600}).predict(OUTPUTS)


def test_a_small_or_new_subgroup_keeps_everyones_thresholds_and_says_so():
    by = {"unit": ["small"] * 5 + ["large"] * 595, "sex": ["female"] * 600}
    predictor = calibrate(OUTPUTS, LABELS, by=by)
    np.testing.assert_array_equal(
        predictor.subgroups["sex=female, unit=small"].values, predictor.thresholds.values
    )
    sets = predictor.predict(OUTPUTS[:3], by={"sex": ["female"] * 3, "unit": ["small", "new", "large"]})
    assert sets.within_subgroup.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("m", "expected"), [(10, ["class", "group", "group", "marginal"]), (13, ["group"] * 3 + ["marginal"])]
)
def test_dgcp_climbs_until_a_pool_is_large_enough(m, expected):
    labels = np.repeat(range(4), [12, 3, 2, 1])
    outputs = simulate(len(labels), 4)[0]
    codes = ["I21.0", "I21.4", "I50.9", "J18.9"]
    found = calibrate(
        outputs, np.take(codes, labels), classes=codes, taxonomy="icd10", m=m, score="lac"
    ).thresholds
    own = 1 - outputs[np.arange(len(labels)), labels]
    assert found.guarantees == expected
    assert found.values[1:] == pytest.approx([own[:15].max(), own[:17].max(), own.max()])


@pytest.mark.parametrize(("calibrator", "covered"), [("dgcp", True), ("dgcp_paper", False)])
def test_an_easy_common_class_does_not_set_too_low_a_threshold_for_its_rare_kin(calibrator, covered):
    rng = np.random.default_rng(0)

    def draw(labels):
        logits = rng.normal(size=(len(labels), 41))
        logits[np.arange(len(labels)), labels] += np.where(labels == 0, 6, 1)
        return logits

    labels, rare = np.repeat(range(41), [2_000] + [5] * 40), np.repeat(range(1, 41), 50)
    predictor = calibrate(
        draw(labels), labels, kind="logits", calibrator=calibrator, taxonomy=lambda _: "all"
    )
    assert (predictor.predict(draw(rare)).members[np.arange(len(rare)), rare].mean() > 0.86) == covered


@pytest.mark.parametrize(
    ("code", "chapter"),
    [
        ("B99", "infect"),
        ("D49.9", "neopl"),
        ("D50", "blood"),
        ("H59", "eye"),
        ("H60", "ear"),
        ("T88.7XXA", "injury"),
        ("Y99", "external"),
        ("O9A", "pregn"),
        ("A419 Sepsis", "infect"),
    ],
)
def test_icd10_chapters(code, chapter):
    assert icd10(code)[-1].startswith(chapter)


def test_top_k_takes_classes_until_their_mass_is_reached():
    sets = calibrate(OUTPUTS, LABELS, calibrator="top_k").predict([[0.9, 0.06, 0.04], [0.04, 0.11, 0.85]])
    assert list(sets) == [["0"], ["1", "2"]]


def test_a_fitted_temperature_undoes_overconfidence_despite_an_impossible_label():
    outputs, labels = simulate(5_000, sharpness=3)
    outputs[:50], labels[:50] = np.eye(6)[0], 1
    for settings in ({"temperature": "fit"}, {"calibrator": "calibrated_top_k"}):
        assert calibrate(outputs, labels, **settings).score.temperature == pytest.approx(3, rel=0.08)
    with pytest.raises(CoverwatchError, match="makes none"):
        calibrate(outputs, outputs.argmax(axis=1), temperature="fit")


def test_the_example_in_the_docs_prints_a_set(capsys):
    page = (Path(__file__).parents[2] / "docs/sets.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert "] group False" in capsys.readouterr().out


def test_tuning_spends_whole_stays():
    stays = np.arange(600) // 6
    examples, pooling = Examples("probabilities", OUTPUTS, LABELS, stays, None), Pooling("abc", "class", 0.1)
    _, left = tuned(Score(), examples, pooling, np.random.default_rng(0), True, None)
    assert (len(set(stays[left])), len(set(stays[~left]))) == (70, 30)


def test_each_criterion_wins_on_its_own_measure(data_dir):
    logits, labels = (np.load(data_dir / f"scores/cifar100_resnet-20/{n}.npy") for n in ("scores", "targets"))
    sizes, violations = {}, {}
    for tune in ("size", "adaptive"):
        settings = {"kind": "logits", "calibrator": "marginal", "temperature": "fit", "tune": tune}
        metrics = (
            calibrate(logits[:5_000], labels[:5_000], **settings)
            .predict(logits[5_000:])
            .measure(labels[5_000:])
        )
        sizes[tune] = metrics.mean_set_size
        violations[tune] = max(abs(each.coverage - 0.9) for each in metrics.set_sizes.values())
    assert sizes["size"] < sizes["adaptive"]
    assert violations["adaptive"] < violations["size"]
