"""Labels: the source's own for a task, or those of a user's table."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from coverwatch.datasets.cells import Table, as_flags
from coverwatch.datasets.clock import read_times, seconds_between
from coverwatch.datasets.cohort import Cohort
from coverwatch.datasets.mapping import TableMapping
from coverwatch.datasets.source import Source
from coverwatch.datasets.stays import MAX_NAME, STAY_TITLES
from coverwatch.datasets.table import read_table
from coverwatch.errors import CoverwatchError
from coverwatch.schema.tasks import DIAGNOSIS, MORTALITY, SEPSIS, Task
from coverwatch.schema.times import HOUR, MAX_HOUR


class Labels(NamedTuple):
    task: Task
    stays: pl.DataFrame
    """``stay_id``, ``label`` and, where the task has onsets, ``onset_hour``."""
    notes: tuple[str, ...] = ()


Offers = Mapping[str, Callable[[], Labels]]
"""The tasks that a source has labels for, by name. The first is its own."""


def binary(task: Task, ids: pl.Series, happened: pl.Series, *notes: str) -> Labels:
    names = dict(zip((False, True), task.classes, strict=True))
    labels = happened.replace_strict(names, default=None, return_dtype=pl.String)
    return Labels(task, pl.DataFrame({"stay_id": ids, "label": labels}), notes)


def check_offered(source: Source, offers: Mapping[str, object], hint: str = "") -> None:
    if source.task_name is not None and source.task_name not in offers and source.labels is None:
        has = f"it has {', '.join(offers)}" if offers else "nor any others"
        raise CoverwatchError(
            f"{source.path} has no labels for {source.task_name} ({has}); {hint}give your own with --labels"
        )


def labelled(cohort: Cohort, source: Source, offers: Offers, hint: str = "") -> Cohort:
    """With the source's labels for the task that was asked for. A user's table replaces them later."""
    check_offered(source, offers, hint)
    if source.labels is not None or not offers:
        return cohort
    labels = offers[source.task_name or next(iter(offers))]()
    if isinstance(source.task, Task) and source.task != labels.task:
        labels = _for_task(labels, source.task)
    return attach(cohort, labels)


def _for_task(labels: Labels, task: Task) -> Labels:
    """The labels for a task of the same name, such as that of a model trained elsewhere."""
    spelling = {name.casefold(): name for name in task.classes}
    classes = {name: spelling.get(name.casefold()) for name in labels.task.classes}
    if not all(classes.values()) and (labels.task.name != DIAGNOSIS or not any(classes.values())):
        raise CoverwatchError(f"the task {task.name} must have the classes {', '.join(list(classes)[:20])}")
    if task.onset_window and not labels.task.onset_window:
        raise CoverwatchError(f"the task {task.name} has an onset_window, but these labels have no onsets")
    stays = labels.stays.with_columns(pl.col("label").replace_strict(classes, return_dtype=pl.String))
    lost = stays["label"].null_count() - labels.stays["label"].null_count()
    notes = (f"Stays whose class the task lacks, left unlabelled: {lost:,}",) if lost else ()
    return Labels(task, stays, labels.notes + notes)


def attach(cohort: Cohort, labels: Labels) -> Cohort:
    has_onset = labels.task.onset_window is not None
    onset = pl.when(pl.col("label") != labels.task.negative).then("onset_hour") if has_onset else pl.lit(None)
    given = labels.stays.select("stay_id", "label", onset_hour=onset.cast(pl.Int64))
    stays = cohort.stays.drop("label", "onset_hour").join(given, "stay_id", "left", maintain_order="left")
    return replace(cohort, stays=stays.select(cohort.stays.columns), task=labels.task).noting(*labels.notes)


def with_label_table(cohort: Cohort, path: Path, task: Task | str | None, mapping: TableMapping) -> Cohort:
    """With the labels of a table that has ``stay_id``, ``label`` and maybe ``onset_hour`` or ``onset``."""
    table = read_table(path, STAY_TITLES)
    ids = table.ids(table.need(*STAY_TITLES))
    strangers = ids.filter(~ids.is_in(cohort.stays["stay_id"].implode())).n_unique()
    if strangers == ids.n_unique():
        raise CoverwatchError(f"{path}: none of its stay ids is in {cohort.name}; were leading zeros lost?")
    onsets = None
    if title := table.find("onset_hour"):
        onsets = table.numbers(title)
    elif title := table.find("onset", "onset_time"):
        if "admitted" not in cohort.stays.columns:
            raise CoverwatchError(f"{path}: {cohort.name} has no dates; give onset_hour in place of {title}")
        admitted = ids.replace_strict(cohort.stays["stay_id"], cohort.stays["admitted"], default=None)
        onsets = (
            seconds_between(table, admitted, read_times(table, title, mapping.time_format, mapping.time_zone))
            / HOUR
        )
        onsets = onsets.set(admitted.is_null(), 0)
    labels = read_labels(
        table, table.need("label", "class", "outcome"), ids, onsets, task, renamed=mapping.labels
    )
    cohort = attach(cohort, labels)
    return cohort.noting(f"Labels for stays that are not in the data: {strangers:,}") if strangers else cohort


def read_labels(
    table: Table,
    title: str,
    ids: pl.Series,
    onsets: pl.Series | None,
    task: Task | str | None,
    hours: pl.Series | None = None,
    renamed: Mapping[str, str] | None = None,
) -> Labels:
    """One label for each stay, from a column that gives it once, on every row, or hour by hour."""
    cells = table.text(title).replace(renamed or {})
    guessed = not isinstance(task, Task)
    task = task if isinstance(task, Task) else _task_of(table, title, task, table.words(title), cells)
    spelling = {name.casefold(): name for name in task.classes}
    names = cells.drop_nulls().unique().to_list()
    labels = cells.replace_strict({n: spelling.get(n.casefold()) for n in names}, default=None).cast(
        pl.String
    )
    if len(task.classes) == 2 and task.negative is not None:
        meanings = {False: task.negative, True: task.classes[1 - task.index(task.negative)]}
        labels = labels.fill_null(as_flags(cells).replace_strict(meanings, return_dtype=pl.String))
    known = ", ".join(task.classes[:20]) + (", ..." if len(task.classes) > 20 else "")
    strange = labels.is_null() & table.words(title).is_not_null()
    table.refuse(strange, f"{title} is not a class of the task {task.name}; the classes are {known}")

    rows = pl.DataFrame({"stay_id": ids, "label": labels})
    varies = rows.select(pl.col("label").drop_nulls().n_unique().over("stay_id") > 1).to_series()
    if guessed and task.negative is None and (varies.any() or (onsets is not None and onsets.count())):
        raise CoverwatchError(f"{table.name}: labels that begin during a stay need a --task, such as sepsis")
    if task.onset_window is not None and hours is not None and varies.any():
        labels, found = _from_hourly(table, rows.with_columns(hour=hours), task, task.onset_window[0])
        rows, onsets = rows.with_columns(label=labels), found if onsets is None else onsets
    if task.onset_window is None or onsets is None:
        onsets = pl.repeat(None, len(rows), dtype=pl.Float64, eager=True)
    table.refuse(onsets.abs() > MAX_HOUR, f"the onset is more than {MAX_HOUR:,} hours from admission")
    rows = spread(table, rows.with_columns(onset_hour=onsets.floor()))
    if task.onset_window is not None:
        lacks = (rows["label"] != task.negative) & rows["onset_hour"].is_null()
        table.refuse(lacks, f"this label needs an onset for the task {task.name}; add a column onset_hour")
    return Labels(task, rows.unique("stay_id", maintain_order=True))


def spread(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """Each stay's one value of each column, on all its rows. A second value is refused."""
    whole = rows.with_columns(pl.exclude("stay_id").drop_nulls().first().over("stay_id"))
    for name in rows.columns:
        table.refuse(rows[name] != whole[name], f"the stay has another {name} on an earlier line")
    return whole


def _from_hourly(table: Table, rows: pl.DataFrame, task: Task, lead: int) -> tuple[pl.Series, pl.Series]:
    """Each row's class for the whole stay, and the onset that the first positive hour implies."""
    positive = pl.col("label") != task.negative
    rows = rows.with_columns(turns=pl.col("hour").floor().filter(positive).min().over("stay_id"))
    back = (rows["label"] == task.negative) & (rows["hour"].floor() > rows["turns"])
    table.refuse(back, f"the label goes back to {task.negative} within a stay")
    labels = rows.select(pl.when(positive | pl.col("turns").is_null()).then("label")).to_series()
    return labels, rows["turns"] - lead


def _task_of(table: Table, title: str, name: str | None, words: pl.Series, cells: pl.Series) -> Task:
    """With no task given: the built-in one that has these classes, or one made of them."""
    present = cells.filter(words.is_not_null()).unique(maintain_order=True)
    classes = {text.casefold(): text for text in reversed(present.to_list())}
    for task in (SEPSIS, MORTALITY) if name is None else ():
        if classes.keys() <= set(task.classes):
            return task
    if not 2 <= len(classes) <= 10_000 or max(map(len, classes)) > MAX_NAME:
        raise CoverwatchError(
            f"{table.name}: {title} does not show what the classes are; name the task with --task"
        )
    return Task(name=name or "label", classes=tuple(sorted(classes.values())))
