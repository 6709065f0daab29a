"""What a model's own calibration data says under a policy. Every site starts from here."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from coverwatch.alerts.set_size import vagueness
from coverwatch.conformal.draws import draws_for_calibration, draws_for_hours
from coverwatch.conformal.pools import Pool, Pooling
from coverwatch.conformal.split import prediction_sets, split_by_stay
from coverwatch.errors import CoverwatchError
from coverwatch.model.outputs import AnyModel
from coverwatch.schema.arrays import Bools, Floats, Ints
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.snapshots import Thresholds

FIRST_HOURS = 12
"""The tests that need no label look at this much of each stay, so that long stays weigh no more."""

_USUAL_STAY_HOURS = 48
"""Stands in for the longest stay of a class that has too few to tell."""


class Baseline:
    def __init__(self, model: AnyModel, policy: Policy, number: int = 0) -> None:
        task, (distances, classes, stays) = model.task, model.calibration
        if not len(classes) and not policy.recalibrates:
            raise CoverwatchError("fixed thresholds need calibration data; run coverwatch calibrate first")
        self._as_paper = policy.as_paper
        self.score = policy.score_for(model)
        self.pooling = Pooling(
            task.classes, policy.method_for(task), policy.alpha, task.taxonomy, policy.min_class_stays
        )
        every = self._scores(distances, draws_for_calibration(len(classes)))
        scores = every[np.arange(len(classes)), classes]
        # Equation 5 takes every example as independent.
        units = np.arange(len(stays)) if policy.as_paper else stays
        values, guarantees = self.pooling.thresholds(scores, classes, units)
        shared = [number == 0 and len(classes) > 0] * len(values)
        self.thresholds = Thresholds(0, number, {"": values.tolist()}, guarantees, shared)

        self.windows: dict[Pool, list[bytes]] = {
            pool: [
                each.tobytes() for each in split_by_stay(scores[rows], stays[rows])[-policy.window_stays :]
            ]
            for pool, rows in self.pooling.rows(classes).items()
        }
        """The scores that each pool's window starts with, by stay."""

        pairs, hours = np.unique(stays.astype(np.int64) * len(values) + classes, return_counts=True)
        longest = np.zeros(len(task.classes), np.int64)
        np.maximum.at(longest, pairs % len(values), hours)
        stays_by_class = np.bincount(pairs % len(values), minlength=len(longest))
        longest[stays_by_class < 10] = hours.max(initial=0) or _USUAL_STAY_HOURS
        self.longest: list[int] = longest.tolist()
        """For each class, the most hours that a stay had of it."""
        self.rarest = max(int(stays_by_class.min()), 1) / max(len(np.unique(stays)), 1)
        """The share of stays that have the rarest class."""

        early = np.ones(len(stays), bool)
        early[FIRST_HOURS:] = stays[FIRST_HOURS:] != stays[:-FIRST_HOURS]
        self.vagueness = vagueness(self.sets(every[early], values)[0]) if len(stays) else 1.0

        missed, lengths = scores > values[classes], np.bincount(stays)[stays]
        self._short_stays = {
            k: _miss_rate_by_length(missed[classes == k], lengths[classes == k]) / policy.alpha
            for k, name in enumerate(task.classes)
            if task.needs_onset(name) and stays_by_class[k] >= 10
        }

    def allowance(self, k: int, site_hours: int) -> float:
        """A young site has labelled only its short stays. By what factor do those miss an onset more?"""
        factors = self._short_stays.get(k)
        return (
            max(float(factors[site_hours]), 1.0) if factors is not None and site_hours < len(factors) else 1.0
        )

    def scores(self, distances: Floats, stay_ids: Sequence[str], hours: Sequence[int]) -> Floats:
        return self._scores(distances, draws_for_hours(stay_ids, hours) if self.score.needs_draws else None)

    def _scores(self, distances: Floats, draws: Floats | None) -> Floats:
        return (distances if self._as_paper else self.score(distances, draws)).astype(np.float32)

    def sets(self, scores: Floats, thresholds: Floats) -> tuple[Bools, Bools]:
        return prediction_sets(scores, thresholds, fill=not self._as_paper)


def _miss_rate_by_length(missed: Bools, lengths: Ints) -> Floats:
    """At position ``n``: over the hours of the stays that lasted at most ``n`` hours."""
    rates: Floats = np.bincount(lengths, missed).cumsum() / np.maximum(np.bincount(lengths).cumsum(), 1)
    return rates
