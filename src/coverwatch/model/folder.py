"""A trained model, and the folder of safetensors and JSON that holds it."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import safetensors.numpy
import torch
from pydantic import JsonValue

from coverwatch.errors import CoverwatchError
from coverwatch.model.encoder import Architecture, Encoder
from coverwatch.model.features import Features
from coverwatch.model.memory import Memory
from coverwatch.model.portraits import Portraits
from coverwatch.model.storage import (
    FORMAT,
    MANIFEST,
    STORED,
    Manifest,
    blaming,
    bundle,
    digest,
    pack,
    read_fields,
    unbundle,
    write_folder,
)
from coverwatch.model.storage import Calibration as Calibration
from coverwatch.model.stream import Stream
from coverwatch.schema.arrays import Floats
from coverwatch.schema.catalogue import CATALOGUE
from coverwatch.schema.tasks import Task

SHIPPED = Path(__file__).parent / "shipped" / "sepsis"

_TENSORS = ("encoder.safetensors", "memory.safetensors", "calibration.safetensors", "portraits.safetensors")


class _Manifest(Manifest):
    variables: tuple[str, ...]
    architecture: Architecture
    provenance: dict[str, JsonValue]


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
    moments: Floats
    """The second moments of the training hours' features, which anchor a refresh."""
    portraits: Portraits
    calibration: Calibration
    synthetic: bool
    provenance: dict[str, JsonValue]
    """What it was trained on, and how."""

    @cached_property
    def version(self) -> str:
        """A hash of all that decides a prediction."""
        about = (self.task.model_dump(), self.variables, self.encoder.architecture.model_dump())
        return digest(json.dumps(about).encode() + b"".join(self._tensor_files().values()))[:12]

    def stream(self) -> Stream:
        return Stream(self.features, self.encoder)

    def save(self, path: Path | str) -> None:
        """Write the folder. An earlier model there is replaced only once the new files are whole."""
        write_folder(Path(path), self._files())

    @classmethod
    def load(cls, path: Path | str | None = None) -> Self:
        """Read a model folder, or without one the shipped sepsis model."""
        path = SHIPPED if path is None else Path(path)
        with blaming(path):
            manifest = _read_manifest(path)
            return cls._assemble(path, manifest, {name: (path / name).read_bytes() for name in _TENSORS})

    def to_bytes(self) -> bytes:
        return bundle(self._files())

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with blaming(STORED):
            files = unbundle(content)
            manifest = _read_manifest(STORED, files[MANIFEST])
            return cls._assemble(STORED, manifest, {name: files[name] for name in _TENSORS})

    @classmethod
    def _assemble(cls, path: Path, manifest: _Manifest, files: dict[str, bytes]) -> Self:
        manifest.verify(path, files)
        weights, memory_bytes, calibration, portraits = files.values()
        arrays, memory = safetensors.numpy.load(weights), Memory.from_bytes(memory_bytes)
        features = Features(arrays.pop("knots"))
        offsets, moments = arrays.pop("offsets"), arrays.pop("moments")
        if (len(manifest.variables), len(manifest.task.classes)) != (len(features.knots), len(memory.counts)):
            raise ValueError(f"the variables or classes in {MANIFEST} do not fit the weights")
        encoder = Encoder(features.width, manifest.architecture)
        encoder.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
        return cls(
            manifest.task,
            manifest.variables,
            features,
            encoder.requires_grad_(False),
            memory,
            offsets,
            moments,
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
            sha256={name: digest(content) for name, content in files.items()},
        )
        return files | manifest.to_file()

    def _tensor_files(self) -> dict[str, bytes]:
        weights = {name: tensor.numpy() for name, tensor in self.encoder.state_dict().items()}
        weights |= {"knots": self.features.knots, "offsets": self.offsets, "moments": self.moments}
        tables = (pack(table._asdict()) for table in (self.calibration, self.portraits))
        contents = pack(weights), self.memory.to_bytes(), *tables
        return dict(zip(_TENSORS, contents, strict=True))


def _read_manifest(path: Path, content: bytes | None = None) -> _Manifest:
    fields = read_fields(path, content)
    if "outputs" in fields:
        raise CoverwatchError(f"{path} holds the calibration of a model of your own, not a trained model")
    manifest = _Manifest.model_validate(fields)
    if strangers := [name for name in manifest.variables if name not in CATALOGUE]:
        raise CoverwatchError(f"{path}: the model reads {strangers[0]!r}, which is not in the catalogue")
    return manifest
