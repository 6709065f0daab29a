"""``coverwatch backfill``"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from coverwatch.cli.connection import kafka_options, load_settings
from coverwatch.cli.data import DataOptions, data_options, load_cohort, progress_bar
from coverwatch.cli.logs import log_option
from coverwatch.errors import CoverwatchError


@click.command()
@click.argument("data", type=click.Path(path_type=Path, exists=True))
@click.option("--site", required=True, help="The site that these stays are from, as its live feed names it.")
@click.option(
    "--model",
    type=click.Path(path_type=Path),
    help="The service's model, whose task says which labels to read.  [default: the shipped sepsis model]",
)
@data_options
@kafka_options
@log_option
def backfill(data: Path, site: str, reading: DataOptions, **options: Any) -> None:
    """Warm a site's calibration with its own labelled past stays.

    They give no predictions, coverage counts or alerts, and sending one twice counts it once. Each class's
    window keeps the stays that come last in DATA.
    """
    from coverwatch.model.outputs import load_model
    from coverwatch.producers import backfill as sender

    site = site.strip()
    if not 0 < len(site) <= 128:
        raise CoverwatchError("a site's name has 1 to 128 characters")
    settings = load_settings(**options)
    cohort = load_cohort(data, reading, load_model(settings.model).task)
    if (sites := cohort.stays["site"].n_unique()) > 1:
        raise CoverwatchError(f"{data} holds the stays of {sites} sites; give the history of {site} alone")
    with progress_bar() as progress:
        sent = sender.backfill(cohort, site, settings, progress)
    counts = cohort.stays["label"].drop_nulls().value_counts(sort=True).rows()[:10]
    click.echo(f"Sent {sent:,} past stays of {site}: {', '.join(f'{n:,} {label}' for label, n in counts)}.")
