"""A cohort to a trained model."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from coverwatch.datasets.cohort import Cohort
from coverwatch.model.encoder import Architecture
from coverwatch.model.fitting import Progress
from coverwatch.model.folder import Model
from coverwatch.model.stays import LabelledStay
from coverwatch.model.training import train
from coverwatch.schema.tasks import UNJUDGED, Task


def train_on(
    cohort: Cohort,
    task: Task,
    *,
    epochs: int | None = None,
    seed: int = 0,
    architecture: Architecture | None = None,
    progress: Progress | None = None,
) -> Model:
    """Train and calibrate a model on the cohort's labelled stays."""
    return train(
        labelled_stays(cohort, task, cohort.variables),
        cohort.stays["patient_id"].to_list(),
        task,
        cohort.variables,
        seed=seed,
        epochs=epochs,
        architecture=architecture,
        synthetic=cohort.synthetic,
        source=cohort.name,
        progress=progress,
    )


def labelled_stays(cohort: Cohort, task: Task, variables: Sequence[str]) -> list[LabelledStay]:
    """Every stay as consecutive hours. Skipped hours, and stays without a label, are unjudged."""
    columns = cohort.columns(variables)
    stays = []
    labels = cohort.stays.select("label", "onset_hour").iter_rows()
    for start, end, (label, onset) in zip(cohort.offsets[:-1], cohort.offsets[1:], labels, strict=True):
        hours = cohort.hours[start:end]
        steps = hours - hours[0]
        values = np.full((steps[-1] + 1, len(variables)), np.nan, np.float32)
        values[steps] = columns[start:end]
        classes = np.full(len(values), UNJUDGED, np.int16)
        if label is not None:
            classes[steps] = task.hourly_classes(hours, task.find_class(label), onset)
        stays.append(LabelledStay(values, int(hours[0]), classes))
    return stays
