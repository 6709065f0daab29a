"""What model folders of every kind share: a JSON manifest, and the safetensors files that it vouches for."""

from __future__ import annotations

import hashlib
import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, ValidationError
from safetensors import SafetensorError

from coverwatch.errors import CoverwatchError, explain
from coverwatch.schema.arrays import Floats, Ints
from coverwatch.schema.tasks import Task

FORMAT = 1
MANIFEST = "model.json"
STORED = Path("stored model")
"""Stands for the folder in errors about a model that came as bytes."""


class Calibration(NamedTuple):
    """The judged hours of stays that the model was not trained on, grouped by stay in random order."""

    distances: Floats
    classes: Ints
    stays: Ints


class Manifest(BaseModel):
    """Each kind of model adds its own fields."""

    model_config = ConfigDict(extra="forbid")

    format: int
    task: Task
    synthetic: bool
    sha256: dict[str, str]

    def to_file(self) -> dict[str, bytes]:
        return {MANIFEST: f"{self.model_dump_json(indent=2)}\n".encode()}

    def verify(self, path: Path, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            if digest(content) != self.sha256.get(name):
                raise CoverwatchError(f"{path / name} is damaged: its checksum is not that in {MANIFEST}")


def write_folder(path: Path, files: Mapping[str, bytes]) -> None:
    """An earlier model there is replaced only once the new files are whole."""
    check_destination(path)
    try:
        path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path, prefix=".") as staging:
            for name, content in files.items():
                Path(staging, name).write_bytes(content)
            for name in files:
                Path(staging, name).replace(path / name)
    except OSError as error:
        raise CoverwatchError(f"{path}: cannot write the model: {error.strerror}") from error


def check_destination(path: Path) -> None:
    """Refuse a place that cannot be written, or that holds something other than a model."""
    try:
        nearest = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
        if not nearest.is_dir():
            raise CoverwatchError(f"{nearest} is a file; a model needs a folder")
        if nearest == path and any(path.iterdir()) and not _holds_model(path):
            raise CoverwatchError(f"{path} is not empty and holds no model; choose another folder")
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise CoverwatchError(f"{path}: cannot write the model: {error.strerror}") from error


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading this folder into one line."""
    try:
        yield
    except OSError as error:
        raise CoverwatchError(f"{error.filename}: cannot read the model: {error.strerror}") from error
    except ValidationError as error:
        raise CoverwatchError(f"{path / MANIFEST} is damaged: {explain(error)}") from error
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise CoverwatchError(f"{path}: the model is damaged: {cause}") from error


def read_fields(path: Path, content: bytes | None = None) -> dict[str, Any]:
    """The folder's manifest, or this content of one, checked for its format alone."""
    if content is None and not (path / MANIFEST).is_file():
        cause = f"not a model folder: it has no {MANIFEST}" if path.exists() else "no such folder"
        raise CoverwatchError(f"{path}: {cause}")
    fields = json.loads((path / MANIFEST).read_bytes() if content is None else content)
    if not isinstance(fields, dict):
        raise ValueError(f"{MANIFEST} is not a JSON object")
    if (layout := fields.get("format", FORMAT)) != FORMAT:
        raise CoverwatchError(f"{path}: the model has format {layout!r}, not {FORMAT}: upgrade Coverwatch")
    return fields


def pack(arrays: Mapping[str, np.ndarray]) -> bytes:
    return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def bundle(files: Mapping[str, bytes]) -> bytes:
    """A folder's files as one value, for a store."""
    return pack({name: np.frombuffer(content, np.uint8) for name, content in files.items()})


def unbundle(content: bytes) -> dict[str, bytes]:
    return {name: array.tobytes() for name, array in safetensors.numpy.load(content).items()}


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _holds_model(path: Path) -> bool:
    try:
        Manifest.model_validate(read_fields(path), extra="ignore")
    except (CoverwatchError, ValueError):
        return False
    return True
