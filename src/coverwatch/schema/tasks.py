"""Tasks: what is predicted, and how one label for a stay becomes a class for each of its hours."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from coverwatch.errors import CoverwatchError
from coverwatch.schema.arrays import Ints
from coverwatch.schema.documents import read_toml

UNJUDGED = -1
"""The class of an hour that no label speaks for."""


class Task(BaseModel):
    """A prediction problem.

    Without an ``onset_window`` every hour of a stay has the stay's class. With one, hours before the
    window are ``negative``, hours inside it have the label's class, and later hours go unjudged.

    >>> SEPSIS.hourly_classes(np.array([3, 4, 13, 14]), "sepsis", onset_hour=10).tolist()
    [0, 1, 1, -1]
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    classes: tuple[str, ...] = Field(min_length=2, max_length=10_000)
    negative: str | None = None
    """The class of a stay in which nothing happened, where the task has one."""
    onset_window: tuple[int, int] | None = None
    """The first and last positive hour, relative to the onset."""
    negative_after_hours: float | None = Field(default=None, ge=0)
    """A stay still unlabelled this long after discharge counts as negative. ``None``: it never does."""
    taxonomy: dict[str, tuple[str, ...]] | None = None
    """The groups of each class, narrowest first. A rare class is calibrated through them."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len({name.casefold() for name in self.classes}) < len(self.classes):
            raise ValueError("class names must differ by more than letter case")
        if self.negative is not None and self.negative not in self.classes:
            raise ValueError(f"the negative class {self.negative!r} is not one of the classes")
        if self.negative is None and (self.onset_window or self.negative_after_hours is not None):
            raise ValueError("onset_window and negative_after_hours need a negative class")
        if self.onset_window and self.onset_window[0] > self.onset_window[1]:
            raise ValueError("onset_window must give its first hour before its last")
        if any(not name or name != name.strip() for name in self.classes):
            raise ValueError("a class name must not be blank, nor begin or end with a space")
        if strangers := (self.taxonomy or {}).keys() - set(self.classes):
            raise ValueError(f"the taxonomy names {min(strangers)!r}, which is not one of the classes")
        return self

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name.casefold(): k for k, name in enumerate(self.classes)}

    def index(self, name: str) -> int:
        """The position of a class, whatever the letter case of its name."""
        k = self._positions.get(name.strip().casefold())
        if k is None:
            more = f" and {len(self.classes) - 20:,} more" if len(self.classes) > 20 else ""
            known = ", ".join(self.classes[:20])
            raise CoverwatchError(f"unknown class {name!r}; the classes are {known}{more}")
        return k

    def find_class(self, name: str) -> str:
        """The task's own spelling of a class name."""
        return self.classes[self.index(name)]

    def needs_onset(self, label: str) -> bool:
        return self.onset_window is not None and label != self.negative

    def hourly_classes(self, hours: Ints, label: str, onset_hour: int | None = None) -> Ints:
        """The class index of each hour of a stay with this label, or ``UNJUDGED``."""
        classes = np.full(len(hours), self.index(label), np.int16)
        if self.needs_onset(label):
            if onset_hour is None:
                raise CoverwatchError(f"a {label!r} label needs an onset")
            assert self.onset_window is not None
            assert self.negative is not None
            first, last = self.onset_window
            classes[hours < onset_hour + first] = self.index(self.negative)
            classes[hours > onset_hour + last] = UNJUDGED
        return classes


SEPSIS = Task(name="sepsis", classes=("no_sepsis", "sepsis"), negative="no_sepsis", onset_window=(-6, 3))
"""Sepsis as the PhysioNet 2019 challenge labels it: positive from six hours before the onset."""

MORTALITY = Task(name="mortality", classes=("survived", "died"), negative="survived")
"""Death before discharge from the hospital."""

MORTALITY_30D = Task(name="mortality_30d", classes=("survived", "died"), negative="survived")
"""Death within 30 days of admission to the unit."""

ICU_MORTALITY = Task(name="icu_mortality", classes=("survived", "died"), negative="survived")
"""Death before discharge from the unit."""

CODED_SEPSIS = Task(name="coded_sepsis", classes=("no_sepsis", "sepsis"), negative="no_sepsis")
"""A diagnosis code for sepsis at any time. Codes give no onset, so every hour has the stay's class."""

TASKS = {task.name: task for task in (SEPSIS, MORTALITY, MORTALITY_30D, ICU_MORTALITY, CODED_SEPSIS)}

DIAGNOSIS = "diagnosis"
"""The name of the admission diagnosis task, whose classes and taxonomy come from the data."""


def find_task(text: str) -> Task | str:
    """The task with this name, or in this TOML file. For ``diagnosis``, the name: a reader completes it."""
    name = text.strip().casefold().replace("-", "_")
    if name in (*TASKS, DIAGNOSIS):
        return TASKS.get(name, name)
    if name.endswith(".toml") or Path(text).is_file():
        return read_toml(Path(text), Task)
    known = ", ".join((*TASKS, DIAGNOSIS))
    raise CoverwatchError(f"unknown task {text!r}; the tasks are {known}, or your own in a TOML file")
