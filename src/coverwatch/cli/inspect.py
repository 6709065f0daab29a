"""``coverwatch inspect``: what a data set becomes when it is read."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from coverwatch.cli.data import DataOptions, data_options, load_cohort, printable, remarks, task_option
from coverwatch.schema.phrases import count

_SHOWN = 6
"""Of the values of a label or a trait."""


@click.command()
@click.argument("data", type=click.Path(path_type=Path))
@task_option
@click.option(
    "--model", type=click.Path(path_type=Path), help="The model to compare with.  [default: shipped sepsis]"
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@data_options
def inspect(data: Path, task: str | None, model: Path | None, as_json: bool, reading: DataOptions) -> None:
    """Show what is read from DATA, what is converted and dropped, and what a model would miss."""
    from coverwatch.datasets.profile import groups, measured
    from coverwatch.model.outputs import load_model

    loaded = load_model(model)
    cohort = load_cohort(data, reading, task or (loaded.task if model else None), quiet=True)
    variables = measured(cohort)
    found = {
        "kind": cohort.kind,
        "stays": len(cohort),
        "patients": cohort.stays["patient_id"].n_unique(),
        "hours": len(cohort.hours),
        "task": cohort.task and cohort.task.name,
        "groups": groups(cohort),
        "variables": {name: figures._asdict() for name, figures in variables.items()},
        "converted": dict(sorted(cohort.converted.items())),
        "dropped": dict(sorted(cohort.dropped.items())),
        "unknown": cohort.unknown,
        "notes": cohort.notes,
        "model": {
            "task": loaded.task.name,
            "missing": [name for name in loaded.variables if name not in variables],
            "unused": [name for name in variables if name not in loaded.variables],
        },
    }
    if as_json:
        click.echo(json.dumps(found, indent=2))
        return
    for line in (*_stays(found), "", *_variables(found), "", *remarks(cohort), *_model(**found["model"])):  # type: ignore[arg-type]
        click.echo(printable(line))


def _stays(found: dict[str, Any]) -> Iterator[str]:
    stays, patients, hours = (count(found[f"{noun}s"], noun) for noun in ("stay", "patient", "hour"))
    yield f"Read as {found['kind']}: {stays} of {patients}, {hours}"
    yield f"{'task':<10}{found['task'] or 'none'}"
    for name, counts in found["groups"].items():
        shown = "; ".join(f"{value} {number:,}" for value, number in list(counts.items())[:_SHOWN])
        yield f"{name:<10}{shown}" + (f"; and {len(counts) - _SHOWN:,} more" if len(counts) > _SHOWN else "")


def _variables(found: dict[str, Any]) -> Iterator[str]:
    row = "{:<22}{:<9}{:>11}{:>7}{:>10}{:>10}{:>10}"
    yield row.format("variable", "unit", "values", "stays", "1%", "median", "99%")
    for name, figures in found["variables"].items():
        spread = (f"{figures[part]:.4g}" for part in ("p1", "median", "p99"))
        share = figures["stays"] / found["stays"]
        yield row.format(
            name,
            figures["unit"],
            f"{figures['values']:,}",
            f"{share:.0%}" if share >= 0.01 else "<1%",
            *spread,
        )


def _model(task: str, missing: list[str], unused: list[str]) -> Iterator[str]:
    if missing:
        yield f"The {task} model expects, but will not get: {', '.join(missing)}"
    else:
        yield f"The {task} model gets every variable that it expects"
    if unused:
        yield f"It does not use: {', '.join(unused)}"
