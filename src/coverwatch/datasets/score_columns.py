"""The columns of a SCORES table that hold a model's outputs, and the classes that they name."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from coverwatch.conformal.columns import task_of
from coverwatch.conformal.scores import OutputKind
from coverwatch.datasets.cells import Table, as_flags
from coverwatch.errors import CoverwatchError
from coverwatch.model.external import PREFIXES
from coverwatch.schema.arrays import Floats, Ints
from coverwatch.schema.catalogue import fold
from coverwatch.schema.tasks import MORTALITY, SEPSIS, UNJUDGED, Task

UNKNOWN_CLASS = -2


class OutputColumns(NamedTuple):
    kind: OutputKind
    titles: dict[str, str]
    """By the class that each names."""

    @classmethod
    def of(cls, titles: list[str] | tuple[str, ...]) -> OutputColumns | None:
        """Of several kinds, that with the most columns counts, and then probabilities before logits."""
        found = []
        for kind, prefix in PREFIXES.items():
            matches = (re.fullmatch(rf"{prefix[:-1]}[_ ]\s*(.+)", title, re.IGNORECASE) for title in titles)
            found.append(cls(kind, {match[1]: match[0] for match in matches if match}))
        most = max(found, key=lambda columns: len(columns.titles))
        return most if most.titles else None

    def implied_task(self, table: Table, labels: pl.Series) -> Task:
        """A lone column of probabilities leaves the other class to the labels."""
        if len(self.titles) > 1:
            return _as_built_in(task_of(self.titles, len(self.titles)))
        ((name, title),) = self.titles.items()
        given = labels.drop_nulls().unique().sort()
        others = given.filter(given.str.to_lowercase() != name.lower())
        if as_flags(pl.Series([name]))[0] is None and as_flags(given).is_not_null().all():
            others = pl.Series([f"no_{name}"])
        if self.kind != "probabilities" or others.str.to_lowercase().n_unique() != 1:
            raise CoverwatchError(f"{table.name}: {title} is the only output; give a column for each class")
        return _as_built_in(task_of((others[0], name), 2).model_copy(update={"negative": others[0]}))

    def read(self, table: Table, task: Task) -> Floats:
        """As float32, in the task's order. Probabilities may leave out one class, which gets the rest."""
        try:
            titles = {_position(task, name): title for name, title in self.titles.items()}
        except CoverwatchError as error:
            raise CoverwatchError(f"{table.name}: a column is for an {error}") from None
        if len(titles) < len(self.titles):
            raise CoverwatchError(f"{table.name}: two columns name the same class")
        absent = [k for k in range(len(task.classes)) if k not in titles]
        if len(absent) > (self.kind == "probabilities"):
            missing = PREFIXES[self.kind] + task.classes[absent[0]]
            raise CoverwatchError(f"{table.name}: no column is called {missing}")
        outputs = np.zeros((len(table.frame), len(task.classes)), order="F")
        for k, title in titles.items():
            outputs[:, k] = _numbers(table, title).to_numpy()
        with np.errstate(over="ignore", invalid="ignore"):  # Such rows are rejected as infinite.
            if absent:
                outputs[:, absent[0]] = np.maximum(1 - outputs.sum(axis=1), 0)
            return outputs.astype(np.float32, order="C")


def _as_built_in(task: Task) -> Task:
    """With the usual spelling of its classes, and the negative one, if a built-in task has the same."""
    for usual in SEPSIS, MORTALITY:
        spelling = {fold(name): name for name in usual.classes}
        if sorted(map(fold, task.classes)) == sorted(spelling):
            classes = tuple(spelling[fold(name)] for name in task.classes)
            return Task(name=task.name, classes=classes, negative=usual.negative)
    return task


def _numbers(table: Table, title: str) -> pl.Series:
    """A spreadsheet saves a cell as it shows it, which may be as a percentage."""
    cells = table.frame[title]
    if cells.dtype != pl.String or not (percent := cells.str.ends_with("%")).any():
        return table.numbers(title, strict=False)
    bare = replace(table, frame=cells.str.strip_suffix("%").str.strip_chars().to_frame())
    return bare.numbers(title, strict=False) / (1 + 99 * percent.cast(pl.Int8))


def read_classes(table: Table, title: str, task: Task) -> tuple[Ints, str | None]:
    """Each row's class, ``UNJUDGED`` or ``UNKNOWN_CLASS``, and the complaint about one that is unknown.

    Where a task has a negative class and one other, 0 and 1, or no and yes, stand for them.
    """
    labels = table.text(title)
    words = set(table.words(title).unique())
    distinct = labels.drop_nulls().unique().sort()
    codes, complaint = {}, None
    for label, flag in zip(distinct, as_flags(distinct), strict=True):
        try:
            codes[label] = _position(task, label[:128])
        except CoverwatchError as error:
            if label not in words:
                codes[label] = UNJUDGED
            elif flag is not None and task.negative and len(task.classes) == 2:
                codes[label] = task.index(task.negative) ^ flag
            else:
                codes[label], complaint = UNKNOWN_CLASS, complaint or str(error)
    return labels.replace_strict(codes, default=UNJUDGED, return_dtype=pl.Int64).to_numpy(), complaint


def _position(task: Task, name: str) -> int:
    """People write ``No Sepsis`` for ``no_sepsis``, in a title or in a cell."""
    for spelling in (name, name.replace(" ", "_"), name.replace("_", " ")):
        with suppress(CoverwatchError):
            return task.index(spelling)
    return task.index(name)
