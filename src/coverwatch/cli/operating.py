"""What the operator's commands share. They need only Redis, where the service keeps its model and policy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coverwatch.cli.connection import load_settings, redis_options
from coverwatch.cli.logs import printable
from coverwatch.cli.options import together
from coverwatch.errors import CoverwatchError

if TYPE_CHECKING:
    from coverwatch.consumers.attachment import Live

operator_options = together(
    redis_options,
    click.option("--namespace", help="The service's.  [default: coverwatch]"),
    click.option(
        "--config", type=click.Path(path_type=Path, dir_okay=False), help="A TOML file of settings."
    ),
)

site_option = click.option("--site", help="It may be left out if there is only one.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@contextmanager
def attached(options: dict[str, Any]) -> Iterator[Live]:
    from coverwatch.consumers.attachment import Attachment

    with Attachment(load_settings(**options)).open() as live:
        yield live


def chosen_sites(live: Live, asked: Sequence[str]) -> list[str]:
    """Those that are asked for, or else all."""
    from coverwatch.web.trust import some

    known = live.views.sites()
    if strangers := [site for site in asked if site not in known]:
        others = f"the sites are {printable(some(known, 10))}" if known else "no site has sent data yet"
        raise CoverwatchError(f"there is no site {strangers[0]!r}; {others}")
    return list(dict.fromkeys(asked)) or known


def one_site(live: Live, asked: str | None) -> str:
    sites = chosen_sites(live, [] if asked is None else [asked])
    if not sites:
        raise CoverwatchError("no site has sent data yet")
    if len(sites) > 1:
        raise CoverwatchError(f"there are {len(sites):,} sites; name one with --site")
    return sites[0]


def say(text: str, style: str | None = None) -> None:
    from coverwatch.cli.terminal import console

    console.print(printable(text), style=style)


def tabulate(title: str, header: Sequence[str], rows: Sequence[Sequence[str]], text: int, shown: int) -> None:
    from coverwatch.cli.terminal import show_table
    from coverwatch.web.tables import Table

    safe = [[printable(cell) for cell in row] for row in rows]
    show_table(Table(printable(title), header, safe, text_columns=text, shown=shown))
