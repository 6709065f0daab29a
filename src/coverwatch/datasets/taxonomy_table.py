"""A taxonomy as a table: a column of classes, and a column for each level of groups."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import polars as pl

from coverwatch.conformal.taxonomy import groups_of, is_icd10
from coverwatch.datasets.table import read_table
from coverwatch.errors import CoverwatchError

_Groups = dict[str, tuple[str, ...]]


def read_taxonomy(source: Path | str, classes: Sequence[str]) -> _Groups:
    """The groups of each class, narrowest first, from a file or from ``icd10``.

    The class column is ``class``, or else that which names the most classes. Groups may run either way.
    """
    if is_icd10(str(source)):
        return groups_of(classes, "icd10")
    table = read_table(Path(source), expect=("class",))
    columns = {title: table.text(title) for title in table.frame.columns}
    wanted = {name.lower() for name in classes}
    key = table.find("class") or max(columns, key=lambda t: len(wanted & set(columns[t].str.to_lowercase())))
    if key.lower() in wanted and key.lower() not in columns[key].str.to_lowercase():
        raise CoverwatchError(f"{table.name}: the first row must name the columns, as in class,group")
    table.refuse(columns[key].is_null(), "the class is blank")
    names = columns.pop(key).str.to_lowercase()
    if not columns:
        raise CoverwatchError(f"{table.name}: a taxonomy needs a column of groups beside that of classes")
    rows = [(name, tuple(filter(None, cells))) for name, *cells in zip(names, *columns.values(), strict=True)]
    paths = dict(reversed(rows))
    table.refuse(
        pl.Series([paths[name] != path for name, path in rows]), "this class already has other groups"
    )
    backwards = {name: path[::-1] for name, path in paths.items()}
    return groups_of(classes, backwards if _forks(backwards) < _forks(paths) else paths)


def _forks(paths: _Groups) -> int:
    """How many parents the groups have beyond one each. Read from the narrow end, a tree has none."""
    links = {pair for path in paths.values() for pair in pairwise(path)}
    return len(links) - len({child for child, _ in links})
