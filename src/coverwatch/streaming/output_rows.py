"""One hour's outputs of someone else's model, checked and laid out by class."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from coverwatch.conformal.outputs import faults
from coverwatch.conformal.scores import OutputKind
from coverwatch.errors import CoverwatchError
from coverwatch.schema.tasks import Task


def pack_outputs(outputs: Mapping[str, float], task: Task, kind: OutputKind) -> bytes:
    """Probabilities may leave out one class, which gets the rest, or any that are zero."""
    row = np.full(len(task.classes), np.nan)
    row[[task.index(name) for name in outputs]] = list(outputs.values())
    missing = np.isnan(row)
    if len(outputs) + missing.sum() > len(row):
        raise CoverwatchError("the outputs name a class twice")
    if kind == "probabilities":
        row[missing] = max(1 - np.nansum(row), 0) if missing.sum() == 1 else 0
    elif missing.any():
        raise CoverwatchError(f"the {kind} lack the class {task.classes[missing.argmax()]!r}")
    for reason in faults(row[None], kind):
        raise CoverwatchError(reason)
    return row.astype(np.float32).tobytes()
