"""A model's hourly AUROC, AUPRC and calibration on PhysioNet 2019, frozen and while consolidating.

python benchmarks/model_quality.py $COVERWATCH_DATA/physionet2019 [MODEL]
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import softmax
from sklearn.metrics import average_precision_score, roc_auc_score

from coverwatch.datasets.read import read_cohort
from coverwatch.datasets.training import labelled_stays
from coverwatch.model.consolidation import consolidate
from coverwatch.model.folder import Model
from coverwatch.model.stays import LabelledStay, embed

STAYS_PER_UPDATE, STAYS_PER_CLASS = 32, 4


def risks(model: Model, stays: Sequence[LabelledStay]) -> tuple[np.ndarray, np.ndarray]:
    """The risk in each hour: frozen, and with a memory consolidated on earlier stays only."""
    memory, frozen, learning = model.memory, [], []
    for start in range(0, len(stays), STAYS_PER_UPDATE):
        group = stays[start : start + STAYS_PER_UPDATE]
        embeddings = embed(model.features, model.encoder, group)
        frozen.append(model.memory.read(embeddings).distances)
        learning.append(memory.read(embeddings).distances)
        lessons = [stay for k in (0, 1) for stay in [s for s in group if s.outcome == k][:STAYS_PER_CLASS]]
        memory = consolidate(model, memory, lessons, "safe")
    return softmax(-np.concatenate(frozen), axis=1)[:, 1], softmax(-np.concatenate(learning), axis=1)[:, 1]


def report(name: str, model: Model, stays: Sequence[LabelledStay]) -> None:
    classes = np.concatenate([stay.classes for stay in stays])
    judged = classes >= 0
    truth = classes[judged]
    for memory, risk in zip(("frozen", "consolidating"), risks(model, stays), strict=True):
        print(
            f"{name}, {len(stays):,} stays, {memory}: AUROC {roc_auc_score(truth, risk[judged]):.4f},"
            f" AUPRC {average_precision_score(truth, risk[judged]):.4f},"
            f" mean risk {risk[judged].mean():.2%}, sepsis hours {truth.mean():.2%}",
            flush=True,
        )


if __name__ == "__main__":
    folder, model = Path(sys.argv[1]), Model.load(*sys.argv[2:])
    print(f"Model {model.version}")
    a = read_cohort(folder / "training_setA.tar.xz")
    a = a.take(np.flatnonzero(a.stays["stay_id"].str.ends_with("9")))
    report("A, ending in 9", model, labelled_stays(a, model.task, model.variables))
    b = read_cohort(folder / "training_setB.tar.xz")
    report("B", model, labelled_stays(b, model.task, model.variables))
