"""The paper's tables, with each class's coverage beside the overall figure."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.model_data import print_table
from coverwatch.conformal.split import conformal_quantile


class Scored(NamedTuple):
    """A nonconformity score for each hour and class, and the true classes."""

    scores: np.ndarray
    classes: np.ndarray

    def ranking(self, measure=roc_auc_score) -> float:
        return measure(self.classes, self.scores[:, 0] - self.scores[:, 1])


class Method(NamedTuple):
    calibration: Scored
    test: Scored
    shifted: Scored
    by_class: bool = False

    def sets(self, part: Scored, alpha: float) -> tuple[float, float, float, float, float]:
        """Percent covered overall and in each class, the mean size, and the percent of empty sets."""
        scores, classes = self.calibration
        own = scores[np.arange(len(classes)), classes]
        thresholds = [conformal_quantile(own[classes == k] if self.by_class else own, alpha) for k in (0, 1)]
        sets = part.scores <= np.array(thresholds)
        hits, sizes = 100.0 * sets[np.arange(len(sets)), part.classes], sets.sum(axis=1)
        by_class = (hits[part.classes == k].mean() for k in (0, 1))
        return hits.mean(), *by_class, sizes.mean(), 100 * (sizes == 0).mean()

    def cell(self, part: Scored, alpha: float) -> str:
        return "{:.1f} ({:.1f}, {:.1f}) / {:.2f}".format(*self.sets(part, alpha))

    def gap(self) -> str:
        return f"{abs(self.sets(self.shifted, 0.1)[0] - 90):.1f}"


def print_tables(methods: dict[str, Method], ablations: dict[str, Method]) -> None:
    print("Cells read: coverage overall (no_sepsis, sepsis) / mean set size.")
    rows = (
        [name, *(m.cell(m.test, alpha) for alpha in (0.05, 0.1, 0.15)), f"{m.sets(m.test, 0.1)[4]:.1f}%"]
        for name, m in methods.items()
    )
    print_table(
        "Table 1. Hospital A", ["Method", "alpha 0.05", "alpha 0.10", "alpha 0.15", "Empty at 0.10"], rows
    )
    rows = (
        [
            name,
            m.gap(),
            m.cell(m.shifted, 0.1),
            f"{m.shifted.ranking():.3f}",
            f"{1 - m.shifted.ranking() / m.test.ranking():.1%}",
        ]
        for name, m in methods.items()
    )
    print_table("Table 2. From A to B, alpha 0.10", ["Method", "Gap", "On B", "AUROC", "Degradation"], rows)
    rows = (
        [name, f"{m.test.ranking():.3f}", f"{m.test.ranking(average_precision_score):.3f}"]
        for name, m in methods.items()
    )
    print_table("Table 3. Point predictions on A", ["Method", "AUROC", "AUPRC"], rows)
    rows = (
        [name, *(m.cell(m.test, alpha) for alpha in (0.05, 0.1, 0.15)), m.cell(m.shifted, 0.1), m.gap()]
        for name, m in ablations.items()
    )
    header = ["Variant", "alpha 0.05", "alpha 0.10", "alpha 0.15", "On B at 0.10", "Gap"]
    print_table("Table 4. Ablations", header, rows)
