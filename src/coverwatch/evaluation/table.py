"""Predictions as one table, with the truth beside them."""

from __future__ import annotations

from operator import attrgetter

import numpy as np
import polars as pl

from coverwatch.datasets.cohort import Cohort
from coverwatch.schema.arrays import Bools
from coverwatch.schema.tasks import UNJUDGED, Task
from coverwatch.streaming.predictions import Block

_BLOCKS_PER_FRAME = 256


class PredictionTable:
    """Collects blocks of predictions, keeping the last revision of each stay-hour."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._blocks: list[Block] = []
        self._frames: list[pl.DataFrame] = []

    def add(self, blocks: list[Block]) -> None:
        self._blocks += blocks
        if len(self._blocks) >= _BLOCKS_PER_FRAME:
            self._flush()

    def finish(self, cohort: Cohort) -> pl.DataFrame:
        self._flush()
        key = ["stay_id", "hour"]
        return (
            pl.concat(self._frames)
            .unique(key, keep="last")
            .join(_truth(cohort, self._task), key, how="left")
            .with_columns(covered=pl.col("prediction_set").list.contains(pl.col("label")))
            .with_columns(covered=pl.when(pl.col("label").is_not_null()).then("covered"))
            .sort("time", "stay_id")
        )

    def _flush(self) -> None:
        blocks, self._blocks = self._blocks, []
        if not blocks:
            return
        classes = self._task.classes
        block_of_row = np.repeat(np.arange(len(blocks)), [len(block.issues) for block in blocks])

        def spread(field: str) -> pl.Series:
            return pl.Series(list(map(attrgetter(field), blocks))).gather(block_of_row)

        def by_class(prefix: str, field: str) -> dict[str, np.ndarray]:
            matrix = np.concatenate(list(map(attrgetter(field), blocks)))
            return {f"{prefix}_{name}": matrix[:, k] for k, name in enumerate(classes)}

        issues = [issue for block in blocks for issue in block.issues]
        sets = np.concatenate([block.sets for block in blocks])
        seconds = pl.Series([issue.time for issue in issues], dtype=pl.Int64)
        frame = {
            "stay_id": [id_ for block in blocks for id_ in block.stay_ids],
            "site": spread("site"),
            "hour": [issue.hour for issue in issues],
            "time": (seconds * 1_000_000).cast(pl.Datetime("us", "UTC")),
            "prediction_set": _named_sets(sets, classes),
            **by_class("p", "probabilities"),
            "set_size": sets.sum(axis=1),
            "poor_fit": np.concatenate([block.poor_fit for block in blocks]),
            "guarantee": spread("thresholds.guarantee"),
            "shared_calibration": pl.Series([any(b.thresholds.shared) for b in blocks]).gather(block_of_row),
            **(by_class("prototype", "recall.prototypes") if blocks[0].recall else {}),
            **(by_class("attention", "recall.attention") if blocks[0].recall else {}),
            "model_version": spread("model_version"),
            "memory_version": spread("memory_version"),
            "thresholds_version": spread("thresholds.version"),
        }
        self._frames.append(pl.DataFrame(frame))


def _named_sets(sets: Bools, classes: tuple[str, ...]) -> pl.Series:
    """Few sets are distinct, so each is spelt out once."""
    packed = np.packbits(sets, axis=1)
    _, first, which = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
    names = [[classes[k] for k in np.flatnonzero(members)] for members in sets[first]]
    return pl.Series(names, dtype=pl.List(pl.String)).gather(which)


def _truth(cohort: Cohort, task: Task) -> pl.DataFrame:
    classes = np.full(len(cohort.hours), UNJUDGED)
    spans = zip(cohort.offsets[:-1].tolist(), cohort.offsets[1:].tolist(), strict=True)
    for (start, end), (label, onset) in zip(
        spans, cohort.stays.select("label", "onset_hour").rows(), strict=True
    ):
        if label is not None:
            classes[start:end] = task.hourly_classes(cohort.hours[start:end], label, onset)
    return pl.DataFrame(
        {
            "stay_id": cohort.stays["stay_id"].gather(np.repeat(np.arange(len(cohort)), cohort.lengths)),
            "hour": cohort.hours.astype(np.int64),
            "label": pl.Series([*task.classes, None]).gather(classes),
        }
    )
