"""A batch of predictions in columns, and its other forms."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress, repeat
from typing import Any

import msgspec
import numpy as np

from coverwatch.model.memory import Recall
from coverwatch.schema.arrays import Bools, Floats
from coverwatch.schema.messages import Prediction, id_suffix
from coverwatch.schema.times import to_datetime
from coverwatch.streaming.snapshots import Thresholds
from coverwatch.streaming.stay_record import Issue


@dataclass(frozen=True)
class Block:
    """Predictions for one site, all made with the same model, memory and thresholds."""

    site: str
    model_version: str
    memory_version: int
    thresholds: Thresholds
    stay_ids: list[str]
    issues: list[Issue]
    sets: Bools
    poor_fit: Bools
    probabilities: Floats
    recall: Recall | None
    """``None`` for a model that has no prototypes."""


@dataclass(frozen=True)
class Predictions:
    classes: tuple[str, ...]
    blocks: list[Block] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(not issue.history for block in self.blocks for issue in block.issues)

    def __iter__(self) -> Iterator[Prediction]:
        return map(Prediction.model_validate, self._records())

    def messages(self, generation: int = 0) -> list[tuple[str, bytes]]:
        """The key and JSON of each ``Prediction``, made without building the models."""
        encode = msgspec.json.Encoder().encode
        return [(record["stay_id"], encode(record)) for record in self._records(generation)]

    def _records(self, generation: int = 0) -> Iterator[dict[str, Any]]:
        classes, suffix = self.classes, id_suffix(generation)
        for block in self.blocks:
            thresholds, recall = block.thresholds, block.recall
            guarantees = list(zip(classes, thresholds.guarantees, strict=True))
            mixed, shared = len(set(thresholds.guarantees)) > 1, any(thresholds.shared)
            columns = zip(
                block.stay_ids,
                block.issues,
                block.sets.tolist(),
                block.poor_fit.tolist(),
                block.probabilities.astype(np.float64).round(7).tolist(),
                recall.prototypes.tolist() if recall else repeat(()),
                recall.attention.astype(np.float64).round(4).tolist() if recall else repeat(()),
                strict=False,
            )
            for stay_id, issue, members, poor_fit, probabilities, prototypes, attention in columns:
                if issue.history:
                    continue
                nearest = compress(zip(classes, prototypes, attention, strict=False), members)
                yield {
                    "v": 1,
                    "id": f"{stay_id}/{issue.hour}/{issue.revision}{suffix}",
                    "generation": generation,
                    "stay_id": stay_id,
                    "site": block.site,
                    "hour": issue.hour,
                    "revision": issue.revision,
                    "time": to_datetime(issue.time),
                    "prediction_set": list(compress(classes, members)),
                    "probabilities": dict(zip(classes, probabilities, strict=True)),
                    "poor_fit": poor_fit,
                    "guarantee": thresholds.guarantee,
                    "guarantees": dict(compress(guarantees, members)) if mixed else {},
                    "shared_calibration": shared,
                    "prototypes": {name: {"index": i, "attention": weight} for name, i, weight in nearest},
                    "model_version": block.model_version,
                    "memory_version": block.memory_version,
                    "thresholds_version": thresholds.version,
                    "dropped": issue.dropped or {},
                }
