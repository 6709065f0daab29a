"""A batch of predictions in columns, and its other forms."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from coverwatch.model.folder import Model
from coverwatch.schema.arrays import Bools, Floats, Ints
from coverwatch.schema.messages import Guarantee, Prediction
from coverwatch.schema.times import to_datetime
from coverwatch.streaming.stay import Issue


@dataclass(frozen=True)
class Block:
    """Predictions for one site, all made with the same memory and thresholds."""

    site: str
    memory_version: int
    thresholds_version: int
    guarantee: Guarantee
    stay_ids: list[str]
    issues: list[Issue]
    sets: Bools
    poor_fit: Bools
    probabilities: Floats
    prototypes: Ints
    attention: Floats


@dataclass(frozen=True)
class Predictions:
    model: Model
    blocks: list[Block] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(len(block.issues) for block in self.blocks)

    def __iter__(self) -> Iterator[Prediction]:
        return map(Prediction.model_validate, self._records())

    def messages(self) -> list[tuple[str, bytes]]:
        """The key and JSON of each ``Prediction``, made without building the models."""
        encode = msgspec.json.Encoder().encode
        return [(record["stay_id"], encode(record)) for record in self._records()]

    def _records(self) -> Iterator[dict[str, Any]]:
        classes, model_version = self.model.task.classes, self.model.version
        for block in self.blocks:
            columns = zip(
                block.stay_ids,
                block.issues,
                block.sets.tolist(),
                block.poor_fit.tolist(),
                block.probabilities.astype(np.float64).round(7).tolist(),
                block.prototypes.tolist(),
                block.attention.astype(np.float64).round(4).tolist(),
                strict=True,
            )
            for stay_id, issue, members, poor_fit, probabilities, prototypes, attention in columns:
                in_set = compress(zip(classes, prototypes, attention, strict=True), members)
                nearest = {name: {"index": index, "attention": weight} for name, index, weight in in_set}
                yield {
                    "v": 1,
                    "id": f"{stay_id}/{issue.hour}/{issue.revision}",
                    "stay_id": stay_id,
                    "site": block.site,
                    "hour": issue.hour,
                    "revision": issue.revision,
                    "time": to_datetime(issue.time),
                    "prediction_set": list(nearest),
                    "probabilities": dict(zip(classes, probabilities, strict=True)),
                    "poor_fit": poor_fit,
                    "guarantee": block.guarantee,
                    "prototypes": nearest,
                    "model_version": model_version,
                    "memory_version": block.memory_version,
                    "thresholds_version": block.thresholds_version,
                    "dropped": issue.dropped or {},
                }
