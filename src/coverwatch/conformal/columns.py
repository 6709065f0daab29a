"""The columns that callers hand over beside their outputs (labels, stays and traits), as integer codes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from coverwatch.errors import CoverwatchError, explain
from coverwatch.schema.arrays import Ints
from coverwatch.schema.subgroups import AGE, HOURS, UNKNOWN
from coverwatch.schema.tasks import UNJUDGED, Task

Traits = Mapping[str, ArrayLike]
"""A value for each row, by trait. ``age`` and ``hours`` are numbers, and are put into bands."""

_BANDS = {"age": AGE, "hours": HOURS}


def factorise(values: ArrayLike, rows: int, what: str) -> tuple[list[Any], Ints]:
    """The distinct values, with ``None`` for any that is missing, and each row's position among them."""
    # A list goes in as objects, or numpy would spell a NaN among names as "nan".
    array = np.array(values, object) if isinstance(values, list | tuple) else np.asarray(values)
    if array.shape != (rows,):
        raise CoverwatchError(f"{what} must have one value for each of the {rows:,} rows, not {array.shape}")
    if array.dtype.kind == "i" and 0 <= array.min(initial=0) <= array.max(initial=0) < rows:
        present = np.bincount(array) > 0  # Quicker than a sort.
        return np.flatnonzero(present).tolist(), (present.cumsum() - 1)[array]
    if array.dtype.kind in "biuf":
        numbers, codes = np.unique(array, return_inverse=True)
        distinct = numbers.tolist()
    else:
        cells = array.tolist()
        distinct = list(dict.fromkeys(cells))
        positions = {value: position for position, value in enumerate(distinct)}
        codes = np.fromiter(map(positions.__getitem__, cells), np.int64, rows)
    return [_plain(value) for value in distinct], codes


def _plain(value: Any) -> Any:
    value = value.item() if hasattr(value, "item") else value
    if value is None or str(value).strip() in ("", "<NA>") or value != value:
        return None
    return int(value) if isinstance(value, float) and value.is_integer() else value


def task_of(classes: Iterable[Any] | None, count: int) -> Task:
    """A task that only names the columns. Left out, the names are 0, 1, 2 and so on."""
    names = tuple(map(str, range(count) if classes is None else map(_plain, classes)))
    if len(names) != count:
        raise CoverwatchError(f"there are {len(names):,} class names for {count:,} columns")
    try:
        return Task(name="classes", classes=names)
    except ValidationError as error:
        raise CoverwatchError(explain(error)) from None


def class_codes(labels: ArrayLike, rows: int, task: Task) -> Ints:
    """Each label's column, or ``UNJUDGED`` where there is none.

    A label is a class's name. A whole number is a column's position, unless the names are numbers too.

    >>> class_codes(["B", None, 0], 3, task_of("ab", 2)).tolist()
    [1, -1, 0]
    """
    distinct, codes = factorise(labels, rows, "labels")
    numbered = any(name.lstrip("-").isdigit() for name in task.classes)

    def column(label: Any) -> int:
        if isinstance(label, bool) and str(label) not in task.classes:
            label = int(label)
        if label is None or (label == UNJUDGED and str(label) not in task.classes):
            return UNJUDGED
        if type(label) is int and not numbered and 0 <= label < len(task.classes):
            return label
        return task.index(str(label))

    return np.array([column(label) for label in distinct], np.int64)[codes]


def stay_codes(stays: ArrayLike | None, rows: int) -> Ints:
    """Without ``stays``, each row is a stay of its own."""
    if stays is None:
        return np.arange(rows)
    distinct, codes = factorise(stays, rows, "stays")
    if None in distinct:
        raise CoverwatchError("some rows name no stay")
    return codes


def subgroup_codes(trait: str, values: ArrayLike, rows: int) -> tuple[list[str], Ints]:
    """The subgroups of a trait that occur, in order, and each row's position among them.

    >>> subgroup_codes("age", [81, None, 30], 3)
    (['age=0-44', 'age=80+', 'age=unknown'], array([1, 2, 0]))
    """
    distinct, codes = factorise(values, rows, trait)
    known = [value for value in distinct if value is not None]
    if (bands := _BANDS.get(trait)) and not any(isinstance(value, str) for value in known):
        names = dict(zip(known, np.take(bands.names, bands.find(known)).tolist(), strict=True))
    else:
        names = {value: str(value).strip() for value in known}
    spelt = np.array([f"{trait}={names.get(value, UNKNOWN)}" for value in distinct], str)
    subgroups, merged = np.unique(spelt, return_inverse=True)
    return subgroups.tolist(), merged[codes]


def crossed_subgroups(traits: Traits, rows: int) -> tuple[list[str], Ints]:
    """The same for several traits at once, with names like ``age=80+, sex=male``."""
    (names, codes), *others = (subgroup_codes(trait, traits[trait], rows) for trait in sorted(traits))
    for more, more_codes in others:
        pairs, codes = np.unique(codes * len(more) + more_codes, return_inverse=True)
        names = [f"{names[pair // len(more)]}, {more[pair % len(more)]}" for pair in pairs]
    return names, codes
