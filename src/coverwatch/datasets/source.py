"""What a reader is given: the files, and what the user asked of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from coverwatch.datasets.cells import Table
from coverwatch.datasets.files import Member, list_members
from coverwatch.datasets.stays import STAY_TITLES
from coverwatch.datasets.table import read_table
from coverwatch.errors import CoverwatchError
from coverwatch.schema.tasks import Task

Progress = Callable[[str, float], None]
"""Is told the step that is under way, and the share of it that is done."""


_TABLES = (".csv", ".tsv", ".parquet", ".xlsx", ".xls")


def no_progress(_step: str, _share: float) -> None:
    pass


@dataclass
class Source:
    path: Path
    task: Task | str | None = None
    """The task whose labels are wanted, or its name. ``None`` asks for the source's own."""
    mapping: Path | None = None
    labels: Path | None = None
    eicu: Path | None = None
    progress: Progress = no_progress

    @property
    def name(self) -> str:
        return self.path.resolve().name.partition(".")[0]

    @property
    def task_name(self) -> str | None:
        return self.task.name if isinstance(self.task, Task) else self.task

    @cached_property
    def members(self) -> list[Member]:
        return list_members(self.path)

    @cached_property
    def tables(self) -> list[Member]:
        """The files that could be a user's table: the one that was named, or those with a table's suffix."""
        if len(self.members) == 1:
            return self.members
        labels = self.labels and self.labels.name
        names = [(file, file.name.name) for file in self.members if file.name.name != labels]
        return [file for file, name in names if name.casefold().removesuffix(".gz").endswith(_TABLES)]

    @cached_property
    def table(self) -> Table | None:
        """The table that the source is, if it is one."""
        return read_table(self.tables[0], STAY_TITLES) if len(self.tables) == 1 else None

    def find(self, *names: str) -> list[Member]:
        """The files with one of these names, in any letter case, gzipped or not."""
        wanted = {name.casefold() for name in names}
        return [file for file in self.members if file.name.name.casefold().removesuffix(".gz") in wanted]

    def one(self, *names: str) -> Member | None:
        """The file with one of these names. Beside its own ``.gz``, the unpacked file counts."""
        found = self.find(*names)
        if others := [file for file in found if file.name.parent != found[0].name.parent]:
            raise CoverwatchError(
                f"{self.path} holds several data sets, with {found[0].name} and {others[0].name}; name one"
            )
        return min(found, key=lambda file: len(file.name.name), default=None)
