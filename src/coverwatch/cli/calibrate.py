"""``coverwatch calibrate``: someone else's model, from its outputs to a model folder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from coverwatch.conformal.scores import Score
    from coverwatch.datasets.scores import Scores
    from coverwatch.schema.tasks import Task

TABLE = click.Path(path_type=Path, exists=True, dir_okay=False)


def _temperature(text: str) -> float | str:
    try:
        return "fit" if text.strip().casefold() == "fit" else float(text)
    except ValueError:
        raise click.BadParameter("give a number, or 'fit'") from None


_OPTIONS = (
    click.option("--task", help="A task's name or TOML file.  [default: inferred from the table]"),
    click.option(
        "--score",
        type=click.Choice(["distance", "lac", "aps", "raps"], case_sensitive=False),
        help="[default: distance; raps with --tune]",
    ),
    click.option("--temperature", type=_temperature, metavar="T|fit", help="Divides the logits."),
    click.option(
        "--tune",
        type=click.Choice(["size", "adaptive"], case_sensitive=False),
        help="Tune RAPS for small sets, or for even coverage across set sizes.",
    ),
    click.option("--taxonomy", metavar="TABLE|icd10", help="The groups that rare classes are calibrated in."),
    click.option(
        "--alpha",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        default=0.1,
        show_default=True,
        help="Share that may be missed. A model folder uses it for tuning alone.",
    ),
    click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="For splits of stays."),
)


def method_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@click.command()
@click.argument("scores", type=TABLE)
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The model folder to write.")
@method_options
def calibrate(scores: Path, out: Path, task: str | None, taxonomy: str | None, **method: Any) -> None:
    """Calibrate a model of your own from its outputs on stays that it was not trained on.

    SCORES is a Parquet or CSV table with stay_id, hour, label, and for each class a column p_CLASS,
    logit_CLASS or distance_CLASS. '--temperature fit' and --tune spend 30% of the stays.
    """
    from coverwatch.conformal.pools import Pooling
    from coverwatch.datasets.calibrating import calibrate_on
    from coverwatch.model.storage import check_destination
    from coverwatch.schema.tasks import find_task

    check_destination(out)
    table = load_scores(scores, find_task(task) if task else None)
    table = replace(table, task=with_taxonomy(table.task, taxonomy))
    model = calibrate_on(table, **method)
    model.save(out)

    (_, classes, stays), found = model.calibration, model.task
    click.echo(f"Wrote model {model.version} to {out}, calibrated on {stays[-1] + 1:,} stays")
    click.echo(f"Score: {describe_score(model.score)}")
    if not task and found.onset_window:
        click.echo(f"A label other than {found.negative} needs an onset: the first hour that has that label")
    pooling = Pooling(found.classes, "dgcp" if found.taxonomy else "class", method["alpha"], found.taxonomy)
    click.echo(describe_guarantees(pooling.thresholds(classes * 0.0, classes, stays)[1]))


def load_scores(path: Path, task: Task | str | None) -> Scores:
    """Read the table, and say on standard error what was read and what was left out."""
    from coverwatch.datasets.scores import read_scores

    table = read_scores(path, task)
    click.echo(f"Read {table.stays[-1] + 1:,} stays, {len(table.stays):,} rows of {table.kind}", err=True)
    if unlabelled := (table.classes < 0).sum():
        click.echo(f"Rows without a label: {unlabelled:,}", err=True)
    if table.unknown:
        click.echo(f"Unknown columns, not used: {', '.join(table.unknown[:40])}", err=True)
    for note in table.notes:
        click.echo(note, err=True)
    return table


def with_taxonomy(task: Task, taxonomy: str | None) -> Task:
    from coverwatch.datasets.taxonomy_table import read_taxonomy

    if not taxonomy:
        return task
    groups = read_taxonomy(taxonomy, task.classes)
    if alone := [name for name in task.classes if name not in groups]:
        click.echo(f"Classes in no group: {len(alone):,}, such as {alone[0]}", err=True)
    return task.model_copy(update={"taxonomy": groups})


def describe_score(score: Score) -> str:
    penalty = f", penalty {score.penalty:g} past rank {score.free_ranks}" if score.name == "raps" else ""
    return f"{score.name}{penalty}, temperature {score.temperature:.3g}"


def describe_guarantees(guarantees: Sequence[str]) -> str:
    words = {
        "class": "their own",
        "group": "their group's",
        "marginal": "everyone's",
        "too_few_labels": "none, as there are too few labels (always in the set)",
        "none": "one that carries no guarantee",
    }
    counts = (f"{count:,} {text}" for level, text in words.items() if (count := guarantees.count(level)))
    return f"Classes by the threshold that they use: {'; '.join(counts)}"
