"""Predictions as one table, with the truth beside them."""

from __future__ import annotations

from operator import attrgetter

import numpy as np
import polars as pl

from coverwatch.datasets.cohort import Cohort
from coverwatch.evaluation.batch import named_sets
from coverwatch.schema.arrays import Bools
from coverwatch.schema.tasks import UNJUDGED, Task
from coverwatch.streaming.predictions import Block

_BLOCKS_PER_FRAME = 256
_PROTOTYPE_CLASSES = 20
"""With more classes, two further columns for each would take most of a replay's memory."""


class PredictionTable:
    """Collects blocks of predictions, keeping the last revision of each stay-hour."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._blocks: list[Block] = []
        self._frames: list[pl.DataFrame] = []
        self._sets: list[Bools] = []

    def add(self, blocks: list[Block]) -> None:
        self._blocks += blocks
        if len(self._blocks) >= _BLOCKS_PER_FRAME:
            self._flush()

    def finish(self, cohort: Cohort) -> tuple[pl.DataFrame, Bools]:
        """The table, and its sets as a matrix with a column for each class."""
        self._flush()
        key, every = ["stay_id", "hour"], pl.concat(self._frames)
        # The table may have thousands of columns, so its rows are chosen on a few and gathered once.
        kept = (
            every.select(*key, "time")
            .with_row_index("row")
            .unique(key, keep="last")
            .join(_truth(cohort, self._task), key, how="left")
            .sort("time", "stay_id")
        )
        rows, truth = kept["row"].to_numpy(), kept["class"].fill_null(UNJUDGED).to_numpy()
        sets = np.concatenate(self._sets)[rows]
        label = pl.Series([*self._task.classes, None]).gather(truth)
        covered = pl.when(label.is_not_null()).then(pl.Series(sets[np.arange(len(rows)), truth]))
        return every[rows].with_columns(label=label, covered=covered), sets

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
        with_prototypes = blocks[0].recall and len(classes) <= _PROTOTYPE_CLASSES
        frame = {
            "stay_id": [id_ for block in blocks for id_ in block.stay_ids],
            "site": spread("site"),
            "hour": [issue.hour for issue in issues],
            "time": (seconds * 1_000_000).cast(pl.Datetime("us", "UTC")),
            "prediction_set": named_sets(sets, classes),
            **by_class("p", "probabilities"),
            "set_size": sets.sum(axis=1),
            "poor_fit": np.concatenate([block.poor_fit for block in blocks]),
            "guarantee": spread("thresholds.guarantee"),
            "shared_calibration": pl.Series([any(b.thresholds.shared) for b in blocks]).gather(block_of_row),
            **(by_class("prototype", "recall.prototypes") if with_prototypes else {}),
            **(by_class("attention", "recall.attention") if with_prototypes else {}),
            "model_version": spread("model_version"),
            "memory_version": spread("memory_version"),
            "thresholds_version": spread("thresholds.version"),
        }
        self._sets.append(sets)
        self._frames.append(pl.DataFrame(frame))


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
            "class": classes,
        }
    )
