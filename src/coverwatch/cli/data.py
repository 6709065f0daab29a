"""The options that say how DATA is read, for every command that reads it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coverwatch.schema.phrases import count

if TYPE_CHECKING:
    from coverwatch.datasets.cohort import Cohort
    from coverwatch.datasets.source import Progress
    from coverwatch.schema.tasks import Task


@dataclass(frozen=True)
class DataOptions:
    mapping: Path | None = None
    labels: Path | None = None
    eicu: Path | None = None
    hospitals: tuple[str, ...] = ()
    regions: tuple[str, ...] = ()
    site_by: str | None = None


def _listed(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(part.strip() for value in values for part in value.split(","))


_FILE = click.Path(path_type=Path, exists=True, dir_okay=False)
_SEVERAL: dict[str, Any] = {"multiple": True, "callback": _listed}
_OPTIONS = (
    click.option("--mapping", type=_FILE, help="A TOML file that names the columns and units of your table."),
    click.option("--labels", type=_FILE, help="A table of stay_id and label, in place of DATA's own labels."),
    click.option(
        "--eicu",
        type=click.Path(path_type=Path, exists=True),
        help="Raw eICU tables, to give a YAIB cohort its hospitals, regions, deaths and diagnoses.",
    ),
    click.option("--hospital", "hospitals", metavar="ID,...", help="Only these hospitals.", **_SEVERAL),
    click.option("--region", "regions", metavar="NAME,...", help="Only these regions.", **_SEVERAL),
    click.option(
        "--site-by",
        type=click.Choice(["hospital", "region", "unit"], case_sensitive=False),
        help="Monitor each of these as a site of its own.  [default: one site]",
    ),
)

task_option = click.option(
    "--task",
    metavar="NAME|FILE",
    help="sepsis, mortality, mortality_30d, icu_mortality, coded_sepsis, diagnosis, or a TOML file."
    "  [default: DATA's own]",
)


def data_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options. The command gets them as one argument, ``reading: DataOptions``."""

    @wraps(command)
    def gathered(**arguments: Any) -> Any:
        reading = DataOptions(**{field.name: arguments.pop(field.name) for field in fields(DataOptions)})
        return command(reading=reading, **arguments)

    decorated: Callable[..., Any] = gathered
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def load_cohort(
    data: Path,
    reading: DataOptions,
    task: Task | str | None,
    quiet: bool = False,
    task_of_measurements: Task | None = None,
) -> Cohort:
    """Read DATA with progress, and say on standard error what was read and what was left out."""
    from coverwatch.datasets.read import read_cohort

    with progress_bar() as progress:
        cohort = read_cohort(
            data, task, **asdict(reading), task_of_measurements=task_of_measurements, progress=progress
        )
    if not quiet:
        click.echo(f"Read {count(len(cohort), 'stay')}, {count(len(cohort.hours), 'hour')}", err=True)
        for line in remarks(cohort):
            click.echo(printable(line), err=True)
    return cohort


def printable(text: str) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def remarks(cohort: Cohort) -> Iterator[str]:
    if unlabelled := cohort.stays["label"].null_count():
        yield f"Stays without a label: {unlabelled:,}"
    if cohort.unknown:
        more = f" and {len(cohort.unknown) - 40:,} more" if len(cohort.unknown) > 40 else ""
        yield f"Unknown columns, not used: {', '.join(cohort.unknown[:40])}{more}"
    for title, counts in ("Converted", cohort.converted), ("Impossible values dropped", cohort.dropped):
        if counts:
            yield f"{title}: " + ", ".join(f"{name} {number:,}" for name, number in counts.most_common())
    yield from cohort.notes


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal; elsewhere a line for each tenth of a step that has several."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    tenths: dict[str, int] = {}
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        bar = bars.add_task("Starting", total=None)

        def advance(step: str, share: float) -> None:
            bars.update(bar, description=step, completed=share, total=1)
            if not console.is_terminal and tenths.get(step, 0) < int(10 * share) < 10:
                tenths[step] = int(10 * share)
                click.echo(f"{step}: {share:.0%}", err=True)

        yield advance
