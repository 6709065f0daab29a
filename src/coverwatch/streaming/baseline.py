"""What a model's own calibration data says under a policy. Every site starts from here."""

from __future__ import annotations

import numpy as np

from coverwatch.conformal.scores import normalised_distance
from coverwatch.conformal.split import conformal_quantile, enough_stays, prediction_sets, split_by_stay
from coverwatch.model.folder import Model
from coverwatch.schema.arrays import Bools, Floats
from coverwatch.schema.messages import Guarantee
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.snapshots import Thresholds


class Baseline:
    def __init__(self, model: Model, policy: Policy) -> None:
        self._policy = policy
        calibration = model.calibration
        rows = np.arange(len(calibration.classes))
        scores = self.scores(calibration.distances)[rows, calibration.classes]
        of_class = [calibration.classes == k for k in range(len(model.task.classes))]
        self.stays = [split_by_stay(scores[chosen], calibration.stays[chosen]) for chosen in of_class]
        """For each class, the calibration scores of each stay that has it."""
        if policy.as_paper:  # eq. 5: one quantile over all examples
            values = [conformal_quantile(scores, policy.alpha)] * len(of_class)
            self.thresholds = Thresholds(0, values, ["marginal"] * len(values))
        else:
            counts = [len(stays) for stays in self.stays]
            self.thresholds = Thresholds(
                0,
                [
                    conformal_quantile(scores[c], policy.alpha, n)
                    for c, n in zip(of_class, counts, strict=True)
                ],
                [self.guarantee(count) for count in counts],
            )

    def guarantee(self, stays: int) -> Guarantee:
        return "class" if enough_stays(stays, self._policy.alpha) else "too_few_labels"

    def scores(self, distances: Floats) -> Floats:
        return distances if self._policy.as_paper else normalised_distance(distances)

    def sets(self, scores: Floats, thresholds: Thresholds) -> tuple[Bools, Bools]:
        return prediction_sets(
            scores, np.array(thresholds.values, np.float32), fill=not self._policy.as_paper
        )
