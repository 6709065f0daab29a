"""``coverwatch train``: a data set to a model folder."""

from __future__ import annotations

from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coverwatch.cli.data import DataOptions, data_options, load_cohort, progress_bar, task_option
from coverwatch.errors import CoverwatchError

if TYPE_CHECKING:
    from coverwatch.datasets.cohort import Cohort
    from coverwatch.model.folder import Model


@click.command()
@click.argument("data", type=click.Path(path_type=Path))
@task_option
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The model folder to write.")
@click.option(
    "--exclude",
    metavar="PATTERN",
    multiple=True,
    help="Hold out the patients with a stay whose id matches, such as '*9'. May be repeated.",
)
@click.option("--epochs", type=click.IntRange(1, 10_000), help="Passes over the stays of the rarer classes.")
@click.option(
    "--pooling",
    type=click.Choice(["none", "stay"]),
    default="none",
    show_default=True,
    help="'stay' averages the hidden states over the stay so far, as the CMA paper does.",
)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
@data_options
def train(
    data: Path,
    task: str | None,
    out: Path,
    exclude: tuple[str, ...],
    epochs: int | None,
    pooling: str,
    seed: int,
    reading: DataOptions,
) -> None:
    """Train and calibrate a model on DATA: a folder, archive or file."""
    from coverwatch.datasets.training import train_on
    from coverwatch.model.encoder import Architecture
    from coverwatch.model.storage import check_destination
    from coverwatch.schema.catalogue import CATALOGUE

    check_destination(out)
    cohort = load_cohort(data, reading, task)
    if not CATALOGUE.keys() >= set(cohort.variables):
        raise CoverwatchError(f"{data} holds a model's outputs, not measurements; use coverwatch calibrate")
    if (predicted := cohort.task) is None or not cohort.stays["label"].count():
        raise CoverwatchError(f"{data} has no labels to train on; give them with --labels")
    cohort = _without(cohort, exclude)

    with progress_bar() as progress:
        model = train_on(
            cohort,
            predicted,
            epochs=epochs,
            seed=seed,
            architecture=Architecture.model_validate({"pooling": pooling}),
            progress=lambda done, total, _loss: progress("Training", done / total),
        )
    model.save(out)
    if unused := [name for name in cohort.variables if name not in model.variables]:
        click.echo(f"Never measured, so not used: {', '.join(unused)}", err=True)
    stays = model.calibration.stays[-1] + 1
    click.echo(f"Wrote {predicted.name} model {model.version} to {out}, calibrated on {stays:,} stays")
    _judge(model)


def _judge(model: Model) -> None:
    import numpy as np

    from coverwatch.conformal.split import fewest_stays
    from coverwatch.model.ranking import auroc
    from coverwatch.schema.phrases import listed

    distances, classes, stays = model.calibration
    if len(np.unique(classes)) > 1:
        (area,) = auroc(distances, classes, stays, np.ones((1, stays[-1] + 1)))
        click.echo(f"Hourly AUROC on those stays: {area:.3f}")
    fewest = fewest_stays(0.1)
    names = enumerate(model.task.classes)
    if rare := [name for k, name in names if len(np.unique(stays[classes == k])) < fewest]:
        click.echo(f"Under {fewest} calibration stays, too few for a 90% threshold: {listed(rare)}", err=True)


def _without(cohort: Cohort, patterns: tuple[str, ...]) -> Cohort:
    """A pattern that matches nothing is refused: the stays meant to be held out would be trained on."""
    if not patterns:
        return cohort
    owners = cohort.stays.select("stay_id", "patient_id").rows()
    held: set[str] = set()
    for pattern in patterns:
        if not (matches := {patient for stay, patient in owners if fnmatchcase(stay, pattern)}):
            raise CoverwatchError(f"--exclude {pattern!r} matches no stay id")
        held |= matches
    kept = (~cohort.stays["patient_id"].is_in(held)).arg_true().to_numpy().astype(int)
    if not len(kept):
        raise CoverwatchError("--exclude leaves no stay to train on")
    click.echo(f"Held out {len(cohort) - len(kept):,} stays", err=True)
    return cohort.take(kept)
