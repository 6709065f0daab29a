"""What a reader is given: the files, and what the user asked of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from coverwatch.datasets.files import Member, list_members
from coverwatch.errors import CoverwatchError
from coverwatch.schema.tasks import Task

Progress = Callable[[str, float], None]
"""Is told the step that is under way, and the share of it that is done."""


@dataclass(frozen=True)
class Source:
    path: Path
    task: Task | str | None = None
    """The task whose labels are wanted, or its name. ``None`` asks for the source's own."""
    mapping: Path | None = None
    progress: Progress = lambda _step, _share: None

    @property
    def name(self) -> str:
        return self.path.resolve().name.partition(".")[0]

    @property
    def task_name(self) -> str | None:
        return self.task.name if isinstance(self.task, Task) else self.task

    @cached_property
    def members(self) -> list[Member]:
        return list_members(self.path)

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
