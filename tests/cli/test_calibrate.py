"""Someone else's model, from its outputs to sets."""

import json
import sys

import numpy as np
import polars as pl
import pytest

from coverwatch import CoverwatchError, Monitor
from coverwatch.cli.main import main
from coverwatch.model.folder import SHIPPED
from coverwatch.model.outputs import OutputsModel, load_model, model_from_bytes
from tests.conformal.classifier import simulate
from tests.model.toy import toy_model

CLASSES = ["I21", "I50", "J18", "J44", "A41", "I46"]


@pytest.fixture
def coverwatch(monkeypatch, capsys, tmp_path):
    """Runs in a folder with two synthetic tables, of stays with three hours each."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("known", "new")):
        outputs, labels = simulate(200, seed=seed, tail=0.4)
        table = pl.DataFrame(outputs, [f"p_{name}" for name in CLASSES]).with_columns(
            stay_id=pl.format(f"={name}{{}}", pl.int_range(200)),
            label=pl.Series(CLASSES).gather(labels),
            sex=pl.Series(["F", "M"] * 100),
        )
        table.join(pl.DataFrame({"hour": range(3)}), how="cross").write_csv(f"{name}.csv")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["coverwatch", *line.split()])
        with pytest.raises(SystemExit) as exit_:
            main()
        return exit_.value.code or 0, *capsys.readouterr()

    return run


@pytest.mark.parametrize("options", ["", "--taxonomy icd10 --tune adaptive --temperature fit"])
def test_evaluate_gives_the_sets_of_a_frozen_replay(coverwatch, options):
    assert coverwatch(f"calibrate known.csv --out model {options}")[0] == 0
    assert coverwatch("replay new.csv --model model --frozen --out run")[0] == 0
    code, printed, _ = coverwatch("evaluate new.csv --model model --out sets.parquet --json")
    columns = ["stay_id", "hour", "prediction_set", "poor_fit", "guarantee", "label", "covered"]
    batch, replayed = (
        pl.read_parquet(file, columns=columns).sort("stay_id", "hour")
        for file in ("sets.parquet", "run/predictions.parquet")
    )
    assert (code, batch.rows()) == (0, replayed.rows())
    assert json.loads(printed)["overall"]["coverage"] == pytest.approx(batch["covered"].mean())
    assert set(batch["guarantee"]) == {"marginal" if options else "too_few_labels"}


def test_a_folder_keeps_the_model_and_notices_damage(coverwatch, tmp_path):
    coverwatch("calibrate known.csv --out model --score aps --temperature 2 --taxonomy ICD10")
    model = load_model("model")
    assert (model.score.name, model.score.temperature) == ("aps", 2)
    assert model.task.taxonomy["J18"] == ("respiratory system",)
    assert Monitor("model").observe("s", outputs={"I21": 1}).prediction_set == ["I21"]
    for each in (model, OutputsModel.uncalibrated(model.task, "logits")):
        copy = model_from_bytes(each.to_bytes())
        assert copy.version == each.version
        np.testing.assert_equal(copy.calibration, each.calibration)
    (tmp_path / "model/calibration.safetensors").write_bytes(b"{")
    with pytest.raises(CoverwatchError, match="damaged"):
        load_model("model")


@pytest.mark.parametrize(
    "options",
    [
        f"--calibrator {name}"
        for name in ("marginal", "class", "dgcp", "clustered", "top_k", "calibrated_top_k")
    ]
    + ["--calibrate-by sex", "--tune size"],
)
def test_every_method_works_from_files(coverwatch, options):
    code, printed, _ = coverwatch(f"evaluate new.csv --calibration known.csv --out sets.csv {options}")
    sets = pl.read_csv("sets.csv")
    assert (code, len(sets), sets["stay_id"][0]) == (0, 600, "'=new0")
    assert f"{sets['covered'].mean():.1%}" in printed
    assert sets["covered"].mean() > 0.85
    assert "Worst subgroup" in printed
    assert ("no guarantee" in printed) == ("top_k" in options)


def test_a_trained_model_is_not_overwritten(coverwatch):
    toy_model().save("trained")
    assert "would be lost" in coverwatch("calibrate known.csv --out trained")[2]
    assert load_model("trained").version == toy_model().version


def test_a_replay_without_a_model_starts_with_every_class(coverwatch):
    assert coverwatch("replay new.csv --out run")[0] == 0
    first = pl.read_parquet("run/predictions.parquet").row(0, named=True)
    assert (first["prediction_set"], first["guarantee"]) == (CLASSES, "too_few_labels")


def test_calibrating_on_the_test_stays_is_pointed_out(coverwatch):
    assert "in both tables: 200" in coverwatch("evaluate new.csv --calibration new.csv")[2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("calibrate known.csv --out .", "not empty"),
        ("calibrate known.csv --out m --temperature warm", "a number, or 'fit'"),
        ("calibrate known.csv --out m --temperature nan", "temperature"),
        ("calibrate known.csv --out m --score lac --tune size", "only the score raps"),
        ("calibrate known.csv --out m --taxonomy absent.csv", "absent.csv"),
        ("calibrate known.csv --out m --task sepsis", "the classes are no_sepsis, sepsis"),
        ("evaluate new.csv", "either --model or --calibration"),
        (f"evaluate new.csv --model {SHIPPED}", "holds a trained model"),
        ("evaluate new.csv --calibration known.csv --out known.csv --overwrite", "is an input"),
        ("evaluate new.csv --calibration new.csv --out known.csv", "already there"),
        ("evaluate new.csv --calibration known.csv --calibrate-by unit", "no column gives the unit"),
    ],
)
def test_mistakes_get_one_line_and_change_nothing(coverwatch, tmp_path, line, message):
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    code, _, errors = coverwatch(line)
    assert code
    assert message in errors.splitlines()[-1]
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
