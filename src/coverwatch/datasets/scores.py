"""A SCORES table: what someone else's model gave for each class, a row an example or a stay-hour."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from coverwatch.conformal.outputs import faults
from coverwatch.conformal.scores import OutputKind
from coverwatch.datasets.cells import LINE, Table
from coverwatch.datasets.cohort import Cohort
from coverwatch.datasets.mapping import USUAL_TITLES
from coverwatch.datasets.score_columns import UNKNOWN_CLASS, OutputColumns, read_classes
from coverwatch.datasets.score_labels import infer_task, stay_labels
from coverwatch.datasets.source import Source
from coverwatch.datasets.stays import MAX_NAME, STAY_TITLES, TITLES, public, traits
from coverwatch.datasets.table import read_table
from coverwatch.errors import CoverwatchError
from coverwatch.model.external import PREFIXES
from coverwatch.schema.arrays import Floats, Ints
from coverwatch.schema.catalogue import CATALOGUE, fold
from coverwatch.schema.tasks import UNJUDGED, Task
from coverwatch.schema.times import MAX_HOUR

DESCRIPTION = "a model's outputs: a table with p_<class>, logit_<class> or distance_<class> columns"

_HOUR = (*USUAL_TITLES["hour"], "ICULOS")
_KEYS = STAY_TITLES, USUAL_TITLES["patient_id"], USUAL_TITLES["site"], _HOUR
_KNOWN = {fold(name) for names in (*_KEYS, ("label",), *TITLES.values()) for name in names}


@dataclass(frozen=True, eq=False)
class Scores:
    """The usable rows, grouped by stay in the file's order, with each stay's hours rising."""

    name: str
    task: Task
    kind: OutputKind
    rows: pl.DataFrame
    """``stay_id``, ``patient_id``, ``site``, ``hour``, the line in the file, and any traits."""
    outputs: Floats
    classes: Ints
    timed: bool
    """The file gave the hours."""
    notes: tuple[str, ...]
    unknown: tuple[str, ...]

    @cached_property
    def stays(self) -> Ints:
        return self.rows["stay_id"].rle_id().to_numpy().astype(np.int64)

    @cached_property
    def labels(self) -> pl.Series:
        return pl.Series([*self.task.classes, None]).gather(self.classes)

    @property
    def traits(self) -> dict[str, pl.Series]:
        """Each row's value of every trait that the file has."""
        named = {name: self.rows[name] for name in ("site", "unit", "sex", "age") if name in self.rows}
        found = {name: values for name, values in named.items() if values.is_not_null().any()}
        return found | ({"hours": self.rows["hour"]} if self.timed else {})

    def cohort(self, name: str = "") -> Cohort:
        """Labels that one label a stay cannot express are an error."""
        offsets = np.concatenate([[0], np.bincount(self.stays).cumsum()])
        hours = self.rows["hour"].to_numpy()
        try:
            labels = stay_labels(self.task, self.classes, hours, offsets, self.rows[LINE])
        except CoverwatchError as error:
            raise CoverwatchError(f"{self.name}, {error}") from None
        first = pl.exclude("hour", LINE).drop_nulls().first()
        stays = self.rows.group_by("stay_id", maintain_order=True).agg(first).hstack(labels)
        variables = tuple(PREFIXES[self.kind] + name for name in self.task.classes)
        cohort = Cohort(name, public(stays, site=name), variables, offsets, hours, self.outputs)
        return replace(cohort, task=self.task, notes=self.notes, unknown=self.unknown)


def kind_of(variables: Sequence[str]) -> OutputKind | None:
    """What a cohort's variables are, if they are a model's outputs."""
    columns = OutputColumns.of(tuple(variables))
    return columns.kind if columns and len(columns.titles) == len(variables) else None


def recognises(source: Source) -> bool:
    """A table of vitals may have a ``p_f_ratio``, so a lone output counts only among known columns."""
    table = None if source.mapping else source.table
    if table is None or (columns := OutputColumns.of(table.frame.columns)) is None:
        return False
    if len(columns.titles) > 1 or not _unknown(table, columns):
        return True
    (name,), label = columns.titles, table.find("label")
    return label is not None and name.lower() in table.text(label).str.to_lowercase()


def read(source: Source) -> Cohort:
    assert source.table is not None
    return _parse(source.table, source.task).cohort(source.name)


def read_scores(path: Path | str, task: Task | str | None = None) -> Scores:
    """Without a task, or with only a name for one, it is inferred from the columns and the labels."""
    return _parse(read_table(Path(path), expect=(*STAY_TITLES, "label")), task)


def _parse(table: Table, given: Task | str | None) -> Scores:
    if (columns := OutputColumns.of(table.frame.columns)) is None:
        raise CoverwatchError(
            f"{table.name}: no column is named p_<class>, logit_<class> or distance_<class>"
        )
    label = table.find("label")
    labels = table.words(label) if label else pl.Series(dtype=pl.String)
    task = given if isinstance(given, Task) else columns.implied_task(table, labels)
    outputs = columns.read(table, task)
    classes, complaint = (
        read_classes(table, label, task) if label else (np.full(len(outputs), UNJUDGED), None)
    )

    reasons = faults(outputs, columns.kind) | ({complaint: classes == UNKNOWN_CLASS} if complaint else {})
    rows, usable, notes = _rows(table), np.ones(len(outputs), bool), []
    for reason, rejected in reasons.items():
        if len(lines := rows[LINE].filter(rejected & usable)):
            notes.append(f"Rows rejected: {len(lines):,}, first on line {lines[0]}: {reason}")
        usable &= ~rejected
    if not usable.any():
        raise CoverwatchError(f"{table.name}: no row can be used: {'; '.join(reasons)}")

    rows = rows.with_row_index("row").filter(usable).sort(pl.col("row").min().over("stay_id"), "hour")
    order, timed = rows["row"].to_numpy(), table.find(*_HOUR) is not None
    scores = Scores(
        table.name,
        task,
        columns.kind,
        rows.drop("row"),
        outputs[order],
        classes[order],
        timed,
        tuple(notes),
        _unknown(table, columns),
    )
    if isinstance(given, Task):
        return scores
    named = task.model_copy(update={"name": given or "inferred"})
    return replace(scores, task=infer_task(named, scores.classes, scores.stays))


def _rows(table: Table) -> pl.DataFrame:
    """Without ids each row is a stay, and without hours a stay's rows are its hours."""
    assert table.lines is not None
    stay, patient, site, hour = (table.find(*titles) for titles in _KEYS)
    if hour and not stay:  # Each hour would count as a stay, and every interval would be far too narrow.
        raise CoverwatchError(f"{table.name}: has the column {hour}, but none that is called stay_id")
    ids = table.ids(stay) if stay else "line-" + table.lines.cast(pl.String)
    table.refuse(ids.str.len_chars() > MAX_NAME, f"stay_id is longer than {MAX_NAME} characters")
    rows = pl.DataFrame({"stay_id": ids, LINE: table.lines}).with_columns(
        patient_id=table.ids(patient) if patient else "stay_id",
        site=table.text(site) if site else pl.lit(None, pl.String),
        hour=table.numbers(hour) if hour else pl.int_range(pl.len()).over("stay_id"),
    )
    hours = rows["hour"]
    whole = (hours.is_between(0, MAX_HOUR) & (hours % 1 == 0)).fill_null(False)
    table.refuse(~whole, f"hour must be a whole number from 0 to {MAX_HOUR:,}")
    own_site = pl.col("site").drop_nulls().first().over("stay_id")
    table.refuse(rows.select(pl.col("site") != own_site).to_series(), "one stay_id is at two sites")
    rows = rows.with_columns(pl.col("hour").cast(pl.Int64), site=own_site)
    repeated = ~rows.select(pl.struct("stay_id", "hour").is_first_distinct()).to_series()
    table.refuse(repeated, "this stay and hour have a row already")
    found = traits(table)
    if "age" in found:
        age = CATALOGUE["age"]
        found = found.with_columns(pl.when(pl.col("age").is_between(age.low, age.high)).then("age"))
    # A trait may be written in a stay's first row alone.
    spread = (pl.col(name).drop_nulls().first().over("stay_id") for name in found.columns)
    return rows.hstack(found.get_columns()).with_columns(spread)


def _unknown(table: Table, columns: OutputColumns) -> tuple[str, ...]:
    used = set(columns.titles.values())
    return tuple(title for title in table.frame.columns if title not in used and fold(title) not in _KNOWN)
