import json

import numpy as np
import pytest

from coverwatch.errors import CoverwatchError
from coverwatch.model.folder import SHIPPED, Model
from coverwatch.model.memory import Memory
from tests.model.toy import encode_whole, make_stays, toy_model


@pytest.fixture
def folder(tmp_path):
    toy_model().save(tmp_path / "model")
    return tmp_path / "model"


def test_a_saved_model_is_the_same_model(folder):
    model, copy, (stay,) = toy_model(), Model.load(folder), make_stays(1)
    assert (copy.version, copy.task, copy.variables) == (model.version, model.task, model.variables)
    assert copy.synthetic
    np.testing.assert_array_equal(encode_whole(copy, stay), encode_whole(model, stay))
    np.testing.assert_equal(copy.calibration, model.calibration)


def test_a_model_survives_bytes_and_damage_to_them_is_an_error():
    content = toy_model().to_bytes()
    assert Model.from_bytes(content).to_bytes() == content
    middle = len(content) // 2
    for damaged in (content[:-1], content[:middle] + bytes(64) + content[middle + 64 :], b""):
        with pytest.raises(CoverwatchError, match="damaged"):
            Model.from_bytes(damaged)


def test_saving_replaces_a_model_but_nothing_else(folder):
    (folder / "notes.txt").write_text("mine")
    toy_model("stay").save(folder)
    assert Model.load(folder).version == toy_model("stay").version
    assert (folder / "notes.txt").read_text() == "mine"
    (folder / "model.json").write_text('{"from": "another tool"}')
    with pytest.raises(CoverwatchError, match="holds no model"):
        toy_model().save(folder)


@pytest.mark.parametrize("name", ["model.json", "encoder.safetensors", "memory.safetensors"])
@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_bytes(b"{")])
def test_a_damaged_folder_is_an_error(folder, name, damage):
    damage(folder / name)
    with pytest.raises(CoverwatchError, match=r"damaged|cannot read|not a model folder"):
        Model.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2, "novelty": 1}, "format 2, not 1: upgrade"),
        ({"variables": ["heart_rate"]}, "do not fit"),
        ({"variables": ["mood"]}, "not in the catalogue"),
        ({"architecture": {"width": 64}}, "damaged"),
    ],
)
def test_a_manifest_that_does_not_fit_is_an_error(folder, change, message):
    manifest = folder / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(CoverwatchError, match=message):
        Model.load(folder)


def test_damaged_memory_bytes_are_an_error():
    with pytest.raises(CoverwatchError, match="damaged"):
        Memory.from_bytes(toy_model().memory.to_bytes()[:-1])


def test_the_shipped_model_is_small_and_its_card_describes_it():
    model = Model.load()
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) < 5_000_000
    assert len(np.unique(model.calibration.stays[model.calibration.classes == 1])) >= 300
    assert not model.synthetic
    assert model.version in (SHIPPED / "README.md").read_text()
