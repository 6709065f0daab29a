"""Someone else's classifier, known by its outputs alone."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from coverwatch.conformal.scores import OutputKind, Score
from coverwatch.model.folder import Calibration, Model
from coverwatch.schema.tasks import Task

PREFIXES: dict[OutputKind, str] = {"probabilities": "p_", "logits": "logit_", "distances": "distance_"}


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
        digest = hashlib.sha256(f"{self.task.model_dump_json()}{self.score.model_dump_json()}".encode())
        for part in (self.kind.encode(), *(array.tobytes() for array in self.calibration)):
            digest.update(part)
        return digest.hexdigest()[:12]


AnyModel = Model | OutputsModel


def load_model(path: Path | str | None = None) -> AnyModel:
    """Read a model folder of either kind, or without one the shipped sepsis model."""
    return Model.load(path)
