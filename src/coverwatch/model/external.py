"""Someone else's classifier, known by its outputs alone."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy

from coverwatch.conformal.examples import Examples
from coverwatch.conformal.scores import OutputKind, Score
from coverwatch.errors import CoverwatchError
from coverwatch.model.storage import (
    FORMAT,
    MANIFEST,
    STORED,
    Calibration,
    Manifest,
    blaming,
    bundle,
    check_destination,
    digest,
    pack,
    read_fields,
    unbundle,
    write_folder,
)
from coverwatch.schema.tasks import Task

PREFIXES: dict[OutputKind, str] = {"probabilities": "p_", "logits": "logit_", "distances": "distance_"}

_CALIBRATION = "calibration.safetensors"


class _Manifest(Manifest):
    outputs: OutputKind
    score: Score


@dataclass(frozen=True, eq=False)
class OutputsModel:
    """A reading for it has a value for each class, where one for CMA has a value for each vital sign."""

    task: Task
    kind: OutputKind
    calibration: Calibration
    """It may have no rows: every class is then included until the site's own labels suffice."""
    score: Score = field(default_factory=Score)
    synthetic: bool = False

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(PREFIXES[self.kind] + name for name in self.task.classes)

    @cached_property
    def version(self) -> str:
        """A hash of all that decides a set, given the outputs."""
        about = f"{self.task.model_dump_json()}{self.score.model_dump_json()}{self.kind}"
        return digest(about.encode() + pack(self.calibration._asdict()))[:12]

    @classmethod
    def calibrated(cls, task: Task, examples: Examples, score: Score, rng: np.random.Generator) -> Self:
        # A site's window starts with the last of these stays, which must not be all of one site or class.
        found, stay = np.unique(examples.stays, return_inverse=True)
        shuffled = rng.permutation(len(found))[stay]
        kept = examples._replace(stays=shuffled).take(np.argsort(shuffled, kind="stable"))
        calibration = Calibration(
            kept.distances(), kept.classes.astype(np.int16), kept.stays.astype(np.int32)
        )
        return cls(task, examples.kind, calibration, score)

    @classmethod
    def uncalibrated(cls, task: Task, kind: OutputKind) -> Self:
        nothing = np.empty(0, np.int32)
        return cls(task, kind, Calibration(np.empty((0, len(task.classes)), np.float32), nothing, nothing))

    def save(self, path: Path | str) -> None:
        path = Path(path)
        check_destination(path)
        if (path / MANIFEST).exists() and "outputs" not in read_fields(path):
            raise CoverwatchError(f"{path} holds a trained model, which would be lost; choose another folder")
        write_folder(path, self._files())

    @classmethod
    def load(cls, path: Path | str) -> Self:
        path = Path(path)
        with blaming(path):
            return cls._assemble(path, read_fields(path), (path / _CALIBRATION).read_bytes())

    def to_bytes(self) -> bytes:
        return bundle(self._files())

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with blaming(STORED):
            files = unbundle(content)
            return cls._assemble(STORED, read_fields(STORED, files[MANIFEST]), files[_CALIBRATION])

    @classmethod
    def _assemble(cls, path: Path, fields: dict[str, Any], content: bytes) -> Self:
        if "architecture" in fields:
            raise CoverwatchError(f"{path} holds a trained model; give a folder from coverwatch calibrate")
        manifest = _Manifest.model_validate(fields)
        manifest.verify(path, {_CALIBRATION: content})
        calibration = Calibration(**safetensors.numpy.load(content))
        if calibration.distances.shape != (len(calibration.classes), len(manifest.task.classes)):
            raise ValueError("its classes do not fit its calibration data")
        return cls(manifest.task, manifest.outputs, calibration, manifest.score, manifest.synthetic)

    def _files(self) -> dict[str, bytes]:
        content = pack(self.calibration._asdict())
        manifest = _Manifest(
            format=FORMAT,
            task=self.task,
            synthetic=self.synthetic,
            sha256={_CALIBRATION: digest(content)},
            outputs=self.kind,
            score=self.score,
        )
        return {_CALIBRATION: content} | manifest.to_file()
