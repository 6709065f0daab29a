"""Models of either kind: CMA, or someone else's classifier that is known by its outputs."""

from __future__ import annotations

from pathlib import Path

from coverwatch.model.external import PREFIXES, OutputsModel
from coverwatch.model.folder import Model
from coverwatch.model.storage import MANIFEST, STORED, blaming, read_fields, unbundle

__all__ = ["PREFIXES", "AnyModel", "OutputsModel", "load_model", "model_from_bytes"]

AnyModel = Model | OutputsModel


def load_model(path: Path | str | None = None) -> AnyModel:
    """Read a model folder of either kind, or without one the shipped sepsis model."""
    if path is None:
        return Model.load()
    with blaming(Path(path)):
        fields = read_fields(Path(path))
    return OutputsModel.load(path) if "outputs" in fields else Model.load(path)


def model_from_bytes(content: bytes) -> AnyModel:
    with blaming(STORED):
        fields = read_fields(STORED, unbundle(content)[MANIFEST])
    return OutputsModel.from_bytes(content) if "outputs" in fields else Model.from_bytes(content)
