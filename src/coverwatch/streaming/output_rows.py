"""One hour's outputs of someone else's model, checked and laid out by class."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from coverwatch.conformal.scores import OutputKind
from coverwatch.errors import CoverwatchError
from coverwatch.schema.tasks import Task

SUM_TOLERANCE = 0.02
"""How far from 1 probabilities may add up, which allows for rounding to two digits."""

_LARGEST = 1e30


def pack_outputs(outputs: Mapping[str, float], task: Task, kind: OutputKind) -> bytes:
    """Probabilities may leave out one class, which gets the rest, or any that are zero."""
    row = np.full(len(task.classes), np.nan)
    row[[task.index(name) for name in outputs]] = list(outputs.values())
    missing = np.isnan(row)
    if len(outputs) + missing.sum() > len(row):
        raise CoverwatchError("the outputs name a class twice")
    if kind == "probabilities":
        if ((row < 0) | (row > 1)).any():
            raise CoverwatchError("a probability must be between 0 and 1")
        row[missing] = max(1 - np.nansum(row), 0) if missing.sum() == 1 else 0
        if abs(row.sum() - 1) > SUM_TOLERANCE:
            raise CoverwatchError(f"the probabilities add up to {row.sum():.3g}, not 1")
    elif missing.any():
        raise CoverwatchError(f"the {kind} lack the class {task.classes[missing.argmax()]!r}")
    elif np.abs(row).max() > _LARGEST:
        raise CoverwatchError(f"{kind} must be within ±{_LARGEST:g}")
    return row.astype(np.float32).tobytes()
