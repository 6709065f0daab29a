"""Makes the predictions that stays are owed, all in one pass through the model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from coverwatch.conformal.scores import as_distances
from coverwatch.model.folder import Model
from coverwatch.model.memory import Recall
from coverwatch.model.outputs import AnyModel, OutputsModel
from coverwatch.model.stream import Stream
from coverwatch.schema.arrays import Floats
from coverwatch.schema.events import pack_rows, unpack_rows
from coverwatch.streaming.editions import Edition, Editions
from coverwatch.streaming.embedding import embed_owed
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.predictions import Block
from coverwatch.streaming.snapshots import Thresholds
from coverwatch.streaming.stay import Stay
from coverwatch.streaming.stay_record import Issue


def issued_layout(classes: int) -> np.dtype[Any]:
    """What is kept of a prediction. ``frozen_set`` is what the model's own thresholds would have given."""
    return np.dtype(
        [
            ("thresholds_version", "<i8"),
            ("memory_version", "<i4"),
            ("model", "<i4"),
            ("probabilities", "<f4", (classes,)),
            ("scores", "<f4", (classes,)),
            ("set", "?", (classes,)),
            ("frozen_set", "?", (classes,)),
        ]
    )


class Issuer:
    def __init__(self, editions: Editions, policy: Policy, blank: bytes) -> None:
        task = editions.original.model.task
        self._thresholds = editions.snapshots.thresholds
        self._calibrate_by = policy.calibrate_by
        self._blank = blank
        self._streams: WeakKeyDictionary[Model, Stream] = WeakKeyDictionary()
        self._layout = issued_layout(len(task.classes))
        self._negative = None if task.negative is None else task.index(task.negative)

    def issue(self, stays: Sequence[Stay], editions: Mapping[str, Edition]) -> list[Block]:
        by_site: defaultdict[str, list[Stay]] = defaultdict(list)
        for stay in stays:
            by_site[stay.site].append(stay)
        published = self._thresholds.peek(by_site)
        blocks = []
        for site, read in self._read(by_site, editions):
            edition, thresholds = editions[site], published.get(site)
            if thresholds is None or thresholds.model != edition.number:  # Read between two commits.
                thresholds = edition.baseline.thresholds
            blocks.append(self._predict(site, by_site[site], read, edition, thresholds))
        return blocks

    def _read(
        self, by_site: Mapping[str, list[Stay]], editions: Mapping[str, Edition]
    ) -> Iterator[tuple[str, Recall | Floats]]:
        """For each site, what its model says of each hour that is owed."""
        by_model: defaultdict[AnyModel, list[str]] = defaultdict(list)
        for site in by_site:
            by_model[editions[site].model].append(site)
        for model, sites in by_model.items():
            if isinstance(model, OutputsModel):
                for site in sites:
                    rows = [stay.hours[issue.hour].values for stay in by_site[site] for issue in stay.owed]
                    yield site, as_distances(unpack_rows(rows), model.kind)
                continue
            if model not in self._streams:
                self._streams[model] = model.stream()
            stays = [stay for site in sites for stay in by_site[site]]
            embeddings = embed_owed(self._streams[model], stays, self._blank)
            for site in sites:
                count = len(embeddings) if site is sites[-1] else sum(len(s.owed) for s in by_site[site])
                yield site, (editions[site].memory or model.memory).read(embeddings[:count])
                embeddings = embeddings[count:]

    def _predict(
        self, site: str, stays: list[Stay], read: Recall | Floats, edition: Edition, thresholds: Thresholds
    ) -> Block:
        baseline = edition.baseline
        recall, distances = (read, read.distances) if isinstance(read, Recall) else (None, read)
        owners = [stay for stay in stays for _ in stay.owed]
        issues = [issue for stay in stays for issue in stay.owed]
        stay_ids = [stay.id for stay in owners]
        scores = baseline.scores(distances, stay_ids, [issue.hour for issue in issues])
        sets, poor_fit = baseline.sets(scores, self._limits(owners, issues, thresholds))
        probabilities = baseline.score.probabilities(distances).astype(np.float32)
        memory_version = 0 if edition.memory is None else edition.memory.version

        issued = np.empty(len(issues), self._layout)
        issued["thresholds_version"], issued["memory_version"] = thresholds.version, memory_version
        issued["model"], issued["probabilities"], issued["scores"] = edition.number, probabilities, scores
        issued["set"], issued["frozen_set"] = sets, baseline.sets(scores, baseline.thresholds.arrays[""])[0]
        calm = probabilities.max(axis=1) if self._negative is None else probabilities[:, self._negative]
        concerns = np.rint(1_000 * (1 - calm)).astype(int).tolist()
        for stay, issue, packed, concern in zip(owners, issues, pack_rows(issued), concerns, strict=True):
            stay.hours[issue.hour].issued = packed
            stay.owed.clear()
            if issue.hour == stay.head.last_hour:
                stay.head.concern = concern

        return Block(
            site=site,
            model_version=edition.model.version,
            memory_version=memory_version,
            thresholds=thresholds,
            stay_ids=stay_ids,
            issues=issues,
            sets=sets,
            poor_fit=poor_fit,
            probabilities=probabilities,
            recall=recall,
        )

    def _limits(self, owners: list[Stay], issues: list[Issue], thresholds: Thresholds) -> Floats:
        """The thresholds, or with subgroups that are calibrated apart, a row of them for each issue."""
        arrays, trait = thresholds.arrays, self._calibrate_by
        if trait is None:
            return arrays[""]
        subgroups = (stay.subgroup(trait, issue.hour) for stay, issue in zip(owners, issues, strict=True))
        return np.array([arrays.get(subgroup, arrays[""]) for subgroup in subgroups])
