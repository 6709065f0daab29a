"""Makes the predictions that stays are owed, all in one pass through the model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from coverwatch.conformal.scores import normalised_distance
from coverwatch.model.folder import Model
from coverwatch.model.memory import Memory
from coverwatch.schema.arrays import Floats
from coverwatch.schema.events import pack_rows, unpack_rows
from coverwatch.schema.messages import DEFAULT_SITE
from coverwatch.streaming.baseline import Baseline
from coverwatch.streaming.predictions import Block
from coverwatch.streaming.snapshots import Snapshots, Thresholds
from coverwatch.streaming.stay import Stay

ROWS_PER_PASS = 4_096
"""Keeps the activations of a backfill, or of a worker that rebuilds its cache, in a few megabytes."""


def issued_layout(classes: int) -> np.dtype[Any]:
    """What is kept of a prediction until its hour is judged."""
    return np.dtype([("thresholds_version", "<i8"), ("scores", "<f4", classes), ("set", "?", classes)])


class Issuer:
    def __init__(self, model: Model, baseline: Baseline, snapshots: Snapshots, blank: bytes) -> None:
        self._model = model
        self._baseline = baseline
        self._snapshots = snapshots
        self._blank = blank
        self._stream = model.stream()
        self._layout = issued_layout(len(model.task.classes))

    def issue(self, stays: Sequence[Stay]) -> list[Block]:
        by_site: defaultdict[str, list[Stay]] = defaultdict(list)
        for stay in stays:
            by_site[stay.head.site or DEFAULT_SITE].append(stay)
        embeddings = self._embed([stay for group in by_site.values() for stay in group])
        thresholds = self._snapshots.thresholds.peek(by_site)
        memories = self._snapshots.memories.peek(by_site)
        blocks = []
        for site, group in by_site.items():
            memory = memories[site].memory if site in memories else self._model.memory
            blocks.append(self._predict(site, group, embeddings, memory, thresholds.get(site)))
            embeddings = embeddings[len(blocks[-1].issues) :]
        return blocks

    def _embed(self, stays: list[Stay]) -> Floats:
        """The embedding of each hour that is owed. Each stay is encoded from where its carry left off."""
        parts = []
        runs: list[tuple[int, int, int, int]] = []
        rows: list[bytes] = []
        wanted: list[int] = []
        for stay in stays:
            head = stay.head
            if stay.carry is None:
                stay.carry, stay.encoded_to = self._stream.open(), head.first_hour - 1
            first, last = min(stay.encoded_to + 1, stay.owed[0].hour), head.last_hour
            runs.append(
                (stay.carry.slot, first - head.first_hour, last - first + 1, first + head.earlier_hours)
            )
            for issue in stay.owed:
                wanted.append(len(rows) + issue.hour - first)
            rows += stay.inputs(first, last, self._blank)
            stay.encoded_to = last
            if len(rows) >= ROWS_PER_PASS or stay is stays[-1]:
                slots, starts, lengths, first_hours = np.array(runs).T
                hours = np.arange(len(rows)) + np.repeat(
                    first_hours - (np.cumsum(lengths) - lengths), lengths
                )
                parts.append(self._stream.encode(slots, starts, lengths, unpack_rows(rows), hours)[wanted])
                runs, rows, wanted = [], [], []
        return np.concatenate(parts)

    def _predict(
        self, site: str, stays: list[Stay], embeddings: Floats, memory: Memory, thresholds: Thresholds | None
    ) -> Block:
        thresholds = thresholds or self._baseline.thresholds
        owners = [stay for stay in stays for _ in stay.owed]
        issues = [issue for stay in stays for issue in stay.owed]
        recall = memory.read(embeddings[: len(issues)])
        scores = self._baseline.scores(recall.distances)
        sets, poor_fit = self._baseline.sets(scores, thresholds)

        issued = np.empty(len(issues), self._layout)
        issued["thresholds_version"], issued["scores"], issued["set"] = thresholds.version, scores, sets
        for stay, issue, packed in zip(owners, issues, pack_rows(issued), strict=True):
            stay.hours[issue.hour].issued = packed
            stay.owed.clear()

        guarantees = thresholds.guarantees
        return Block(
            site=site,
            memory_version=memory.version,
            thresholds_version=thresholds.version,
            guarantee="too_few_labels" if "too_few_labels" in guarantees else guarantees[0],
            stay_ids=[stay.id for stay in owners],
            issues=issues,
            sets=sets,
            poor_fit=poor_fit,
            probabilities=np.exp(-normalised_distance(recall.distances)),
            prototypes=recall.prototypes,
            attention=recall.attention,
        )
