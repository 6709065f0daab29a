"""``coverwatch fetch``: open data sets from PhysioNet."""

from __future__ import annotations

from pathlib import Path

import click

from coverwatch.cli.data import progress_bar
from coverwatch.datasets.open_sets import OPEN_SETS, PHYSIONET


@click.command()
@click.argument("names", nargs=-1, required=True, type=click.Choice(list(OPEN_SETS), case_sensitive=False))
@click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    default="data",
    show_default=True,
    help="Each data set gets a folder in this one.",
)
@click.option("--server", metavar="URL", default=PHYSIONET, show_default=True, help="Or a mirror of it.")
def fetch(names: tuple[str, ...], out: Path, server: str) -> None:
    """Download open data sets from PhysioNet. A download that was cut off goes on where it stopped."""
    from coverwatch.datasets.download import download

    for name in names:
        data_set, folder = OPEN_SETS[name], out / name
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            click.echo(f"{folder} is already there, and is left as it is")
            continue
        with progress_bar() as progress:
            files, checked = download(data_set, server, folder, progress)
        click.echo(f"Wrote {files:,} files to {folder}; {checked:,} had a published checksum, and match it")
        click.echo(f"By {data_set.credit}. Its licence, and how to cite it: {data_set.page}")
