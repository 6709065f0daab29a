"""Someone else's classifier, known by its outputs alone."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from coverwatch.conformal.scores import OutputKind, Score
from coverwatch.model.folder import Model
from coverwatch.model.storage import (
    FORMAT,
    Calibration,
    Manifest,
    blaming,
    digest,
    pack,
    read_fields,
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
    def uncalibrated(cls, task: Task, kind: OutputKind) -> Self:
        nothing = np.empty(0, np.int32)
        return cls(task, kind, Calibration(np.empty((0, len(task.classes)), np.float32), nothing, nothing))

    def save(self, path: Path | str) -> None:
        content = pack(self.calibration._asdict())
        manifest = _Manifest(
            format=FORMAT,
            task=self.task,
            synthetic=self.synthetic,
            sha256={_CALIBRATION: digest(content)},
            outputs=self.kind,
            score=self.score,
        )
        write_folder(Path(path), {_CALIBRATION: content} | manifest.to_file())

    @classmethod
    def load(cls, path: Path | str) -> Self:
        path = Path(path)
        with blaming(path):
            manifest = _Manifest.model_validate(read_fields(path))
            content = (path / _CALIBRATION).read_bytes()
            manifest.verify(path, {_CALIBRATION: content})
            calibration = Calibration(**safetensors.numpy.load(content))
            if calibration.distances.shape != (len(calibration.classes), len(manifest.task.classes)):
                raise ValueError("its classes do not fit its calibration data")
        return cls(manifest.task, manifest.outputs, calibration, manifest.score, manifest.synthetic)


AnyModel = Model | OutputsModel


def load_model(path: Path | str | None = None) -> AnyModel:
    """Read a model folder of either kind, or without one the shipped sepsis model."""
    if path is None:
        return Model.load()
    with blaming(Path(path)):
        external = "outputs" in read_fields(Path(path))
    return OutputsModel.load(path) if external else Model.load(path)
