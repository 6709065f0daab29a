"""Hourly labels as one label a stay, with an onset, which is how the engine is told."""

from __future__ import annotations

import numpy as np
import polars as pl

from coverwatch.errors import CoverwatchError
from coverwatch.schema.arrays import Ints
from coverwatch.schema.tasks import UNJUDGED, Task
from coverwatch.schema.times import MAX_HOUR


def infer_task(task: Task, classes: Ints, stays: Ints) -> Task:
    """If labels change within stays, the task has an onset: the first hour that is not negative."""
    before, after = classes[:-1], classes[1:]
    changes = (stays[:-1] == stays[1:]) & (before != after) & (before != UNJUDGED) & (after != UNJUDGED)
    if not changes.any():
        return task
    negative = task.classes[np.bincount(before[changes]).argmax()]
    return task.model_copy(update={"negative": negative, "onset_window": (0, MAX_HOUR)})


def stay_labels(task: Task, classes: Ints, hours: Ints, offsets: Ints, lines: pl.Series) -> pl.DataFrame:
    """Each stay's ``label`` and ``onset_hour``, from which the task gives back exactly these classes."""
    starts = offsets[:-1]
    last = classes[offsets[1:] - 1].copy()
    varies = np.minimum.reduceat(classes, starts) != np.maximum.reduceat(classes, starts)
    with_onset = [k for k, name in enumerate(task.classes) if task.needs_onset(name)]
    onsets: list[int | None] = [None] * len(starts)
    for stay in np.flatnonzero(varies | np.isin(last, with_onset)).tolist():
        rows = slice(offsets[stay], offsets[stay + 1])
        own = classes[rows]
        last[stay] = own[own != UNJUDGED][-1]
        label = task.classes[last[stay]]
        if task.needs_onset(label):
            onsets[stay] = _onset(task, own, hours[rows], last[stay])
        if (wrong := task.hourly_classes(hours[rows], label, onsets[stay]) != own).any():
            row = int(wrong.argmax())
            raise CoverwatchError(f"line {lines[int(offsets[stay]) + row]}: {_cause(task, own)}")
    labels = pl.Series([*task.classes, None]).gather(last)
    return pl.DataFrame({"label": labels, "onset_hour": pl.Series(onsets, dtype=pl.Int64)})


def _onset(task: Task, classes: Ints, hours: Ints, positive: int) -> int:
    """The window opens at the first positive hour, unless it has to close before a blank one."""
    assert task.onset_window is not None
    opens, closes = task.onset_window
    first = hours[classes == positive][0]
    blank = hours[(classes == UNJUDGED) & (hours > first)]
    earliest = hours[classes == positive][-1] - closes
    return int(min(first - opens, max(blank[0] - 1 - closes, earliest)) if len(blank) else first - opens)


def _cause(task: Task, classes: Ints) -> str:
    if (classes == UNJUDGED).any():
        return "a stay has a label in only some of its hours; label all of them, or none"
    if task.onset_window is None:
        return f"the label changes within a stay, and the task {task.name!r} has one class for each stay"
    first, last = task.onset_window
    changes = np.flatnonzero(np.diff(classes))
    if not len(changes) or (len(changes) == 1 and task.classes[classes[0]] == task.negative):
        return f"a stay is positive for more than the {last - first + 1} hours that {task.name!r} allows"
    return f"a label may change only once within a stay, from {task.negative!r} to another class"
