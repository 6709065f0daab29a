"""What every calibrator must do, under every score."""

import numpy as np
import pytest

from coverwatch import CoverwatchError, calibrate
from tests.conformal.classifier import simulate

CALIBRATORS = {
    "marginal": {"calibrator": "marginal"},
    "class": {},
    "dgcp": {"taxonomy": lambda name: int(name) // 2},
    "clustered": {"calibrator": "clustered"},
}
CONFORMAL = {
    f"{name}-{score}": {**settings, "score": score}
    for name, settings in CALIBRATORS.items()
    for score in ("distance", "lac", "aps", "raps")
} | {"size": {"tune": "size"}, "adaptive": {"tune": "adaptive", "temperature": "fit"}}
EVERY = CONFORMAL | {name: {"calibrator": name} for name in ("top_k", "calibrated_top_k")}
KNOWN, (NEW, TRUTH) = simulate(3_000), simulate(3_000, seed=1)

every = pytest.mark.parametrize("settings", EVERY.values(), ids=EVERY)
conformal = pytest.mark.parametrize("settings", CONFORMAL.values(), ids=CONFORMAL)


@every
def test_sets_cover_and_are_informative(settings):
    sets = calibrate(*KNOWN, **settings).predict(NEW)
    assert sets.measure(TRUTH).overall.coverage > 0.88
    assert sets.sizes.min() == 1
    assert sets.sizes.mean() < 3.5
    assert (set(sets.guarantee) == {"none"}) == ("top_k" in settings.get("calibrator", ""))


@every
def test_a_set_depends_on_neither_the_run_nor_the_batch(settings):
    whole, predictor = calibrate(*KNOWN, **settings).predict(NEW[:40]), calibrate(*KNOWN, **settings)
    assert [predictor.predict(row[None])[0] for row in NEW[:40]] == list(whole)
    assert list(predictor.predict(NEW[:0])) == []


@every
def test_the_callers_arrays_are_left_alone(settings):
    outputs = np.log(KNOWN[0])
    outputs.flags.writeable = False
    assert len(calibrate(outputs, KNOWN[1], kind="logits", **settings).predict(outputs)) == len(outputs)


@every
def test_the_three_kinds_of_output_give_the_same_sets(settings):
    def sets(kind, convert):
        predictor = calibrate(convert(KNOWN[0]), KNOWN[1], kind=kind, draws=draws, **settings)
        return predictor.predict(convert(NEW), draws=draws).members

    draws = np.random.default_rng(0).random(len(NEW))
    expected = sets("probabilities", np.asarray)
    np.testing.assert_array_equal(sets("logits", lambda p: np.log(p) + 3), expected)
    np.testing.assert_array_equal(sets("distances", lambda p: 7 - np.log(p)), expected)


@pytest.mark.parametrize("name", [name for name in EVERY if name not in ("size", "adaptive")])
def test_a_lower_alpha_only_adds_classes(name):
    loose, strict = (calibrate(*KNOWN, alpha=a, **EVERY[name]).predict(NEW, fill=False) for a in (0.2, 0.05))
    assert (strict.members >= loose.members).all()
    assert strict.sizes.sum() > loose.sizes.sum()


@every
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_nan_or_infinite_output_is_refused_with_its_row(settings, bad):
    outputs = KNOWN[0].copy()
    outputs[7, 2] = bad
    with pytest.raises(CoverwatchError, match=r"row 7: .*NaN or infinite \(1 of"):
        calibrate(outputs, KNOWN[1], **settings)
    with pytest.raises(CoverwatchError, match="row 7"):
        calibrate(*KNOWN, **settings).predict(outputs)


@every
def test_rows_without_a_label_change_nothing(settings):
    outputs, labels = np.vstack([KNOWN[0], NEW]), [*KNOWN[1], *[None] * len(NEW)]
    expected = calibrate(*KNOWN, **settings).thresholds.values
    np.testing.assert_array_equal(calibrate(outputs, labels, **settings).thresholds.values, expected)


@conformal
def test_a_class_absent_from_calibration_is_never_dropped(settings):
    seen = KNOWN[1] != 5
    sets = calibrate(KNOWN[0][seen], KNOWN[1][seen], **settings).predict(NEW, fill=False)
    assert sets.members.shape == NEW.shape
    assert sets.measure(TRUTH).classes["5"].coverage > 0.6
