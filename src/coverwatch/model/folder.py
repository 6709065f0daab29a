"""A trained model, and the folder of safetensors and JSON that holds it."""

from __future__ import annotations

import hashlib
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy
import torch
from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError
from safetensors import SafetensorError

from coverwatch.errors import CoverwatchError, explain
from coverwatch.model.encoder import Architecture, Encoder
from coverwatch.model.features import Features
from coverwatch.model.memory import Memory
from coverwatch.model.portraits import Portraits
from coverwatch.model.stream import Stream
from coverwatch.schema.arrays import Floats, Ints
from coverwatch.schema.catalogue import CATALOGUE
from coverwatch.schema.tasks import Task

FORMAT = 1
SHIPPED = Path(__file__).parent / "shipped" / "sepsis"

_MANIFEST = "model.json"
_STORED = Path("stored model")
"""Stands for the folder in errors about a model that came as bytes."""
_TENSORS = ("encoder.safetensors", "memory.safetensors", "calibration.safetensors", "portraits.safetensors")


class Calibration(NamedTuple):
    """The judged hours of stays that the network was not trained on, grouped by stay in random order."""

    distances: Floats
    classes: Ints
    stays: Ints


class _Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: int
    task: Task
    variables: tuple[str, ...]
    synthetic: bool
    architecture: Architecture
    provenance: dict[str, JsonValue]
    sha256: dict[str, str]


@dataclass(frozen=True, eq=False)
class Model:
    task: Task
    variables: tuple[str, ...]
    """The columns of every matrix of values, by their names in the catalogue."""
    features: Features
    encoder: Encoder
    memory: Memory
    offsets: Floats
    """From each prototype to the mean of the training hours that attended to it."""
    portraits: Portraits
    calibration: Calibration
    synthetic: bool
    provenance: dict[str, JsonValue]
    """What it was trained on, and how."""

    @cached_property
    def version(self) -> str:
        """A hash of all that decides a prediction."""
        about = (self.task.model_dump(), self.variables, self.encoder.architecture.model_dump())
        return _digest(json.dumps(about).encode() + b"".join(self._tensor_files().values()))[:12]

    def stream(self) -> Stream:
        return Stream(self.features, self.encoder)

    def save(self, path: Path | str) -> None:
        """Write the folder. An earlier model there is replaced only once the new files are whole."""
        path = Path(path)
        check_destination(path)
        files = self._files()
        try:
            path.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path, prefix=".") as staging:
                for name, content in files.items():
                    Path(staging, name).write_bytes(content)
                for name in files:
                    Path(staging, name).replace(path / name)
        except OSError as error:
            raise CoverwatchError(f"{path}: cannot write the model: {error.strerror}") from error

    @classmethod
    def load(cls, path: Path | str | None = None) -> Self:
        """Read a model folder, or without one the shipped sepsis model."""
        path = SHIPPED if path is None else Path(path)
        with _blaming(path):
            manifest = _read_manifest(path)
            return cls._assemble(path, manifest, {name: (path / name).read_bytes() for name in _TENSORS})

    def to_bytes(self) -> bytes:
        """The folder's files as one value, for a store."""
        return _pack({name: np.frombuffer(content, np.uint8) for name, content in self._files().items()})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with _blaming(_STORED):
            files = {name: array.tobytes() for name, array in safetensors.numpy.load(content).items()}
            manifest = _parse_manifest(_STORED, files[_MANIFEST])
            return cls._assemble(_STORED, manifest, {name: files[name] for name in _TENSORS})

    @classmethod
    def _assemble(cls, path: Path, manifest: _Manifest, files: dict[str, bytes]) -> Self:
        for name, content in files.items():
            if _digest(content) != manifest.sha256.get(name):
                raise CoverwatchError(f"{path / name} is damaged: its checksum is not that in {_MANIFEST}")
        weights, memory_bytes, calibration, portraits = files.values()
        arrays, memory = safetensors.numpy.load(weights), Memory.from_bytes(memory_bytes)
        features, offsets = Features(arrays.pop("knots")), arrays.pop("offsets")
        if (len(manifest.variables), len(manifest.task.classes)) != (len(features.knots), len(memory.counts)):
            raise ValueError(f"the variables or classes in {_MANIFEST} do not fit the weights")
        encoder = Encoder(features.width, manifest.architecture).eval()
        encoder.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
        return cls(
            manifest.task,
            manifest.variables,
            features,
            encoder.requires_grad_(False),
            memory,
            offsets,
            Portraits(**safetensors.numpy.load(portraits)),
            Calibration(**safetensors.numpy.load(calibration)),
            manifest.synthetic,
            manifest.provenance,
        )

    def _files(self) -> dict[str, bytes]:
        files = self._tensor_files()
        manifest = _Manifest(
            format=FORMAT,
            task=self.task,
            variables=self.variables,
            synthetic=self.synthetic,
            architecture=self.encoder.architecture,
            provenance=self.provenance,
            sha256={name: _digest(content) for name, content in files.items()},
        )
        return files | {_MANIFEST: f"{manifest.model_dump_json(indent=2)}\n".encode()}

    def _tensor_files(self) -> dict[str, bytes]:
        weights = {name: tensor.numpy() for name, tensor in self.encoder.state_dict().items()}
        weights |= {"knots": self.features.knots, "offsets": self.offsets}
        tables = (_pack(table._asdict()) for table in (self.calibration, self.portraits))
        contents = _pack(weights), self.memory.to_bytes(), *tables
        return dict(zip(_TENSORS, contents, strict=True))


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
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CoverwatchError(f"{error.filename}: cannot read the model: {error.strerror}") from error
    except ValidationError as error:
        raise CoverwatchError(f"{path / _MANIFEST} is damaged: {explain(error)}") from error
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise CoverwatchError(f"{path}: the model is damaged: {cause}") from error


def _holds_model(path: Path) -> bool:
    try:
        _read_manifest(path)
    except (CoverwatchError, ValueError):
        return False
    return True


def _read_manifest(path: Path) -> _Manifest:
    if not (path / _MANIFEST).is_file():
        cause = f"not a model folder: it has no {_MANIFEST}" if path.exists() else "no such folder"
        raise CoverwatchError(f"{path}: {cause}")
    return _parse_manifest(path, (path / _MANIFEST).read_bytes())


def _parse_manifest(path: Path, content: bytes) -> _Manifest:
    fields = json.loads(content)
    if isinstance(fields, dict) and (layout := fields.get("format", FORMAT)) != FORMAT:
        raise CoverwatchError(f"{path}: the model has format {layout!r}, not {FORMAT}: upgrade Coverwatch")
    manifest = _Manifest.model_validate(fields)
    if strangers := [name for name in manifest.variables if name not in CATALOGUE]:
        raise CoverwatchError(f"{path}: the model reads {strangers[0]!r}, which is not in the catalogue")
    return manifest


def _pack(arrays: dict[str, np.ndarray]) -> bytes:
    return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
