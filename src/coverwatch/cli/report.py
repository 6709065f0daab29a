"""``coverwatch report``"""

from __future__ import annotations

from datetime import datetime
from pathlib import Path
from typing import Any

import click

from coverwatch.cli.operating import attached, chosen_sites, operator_options, say
from coverwatch.errors import CoverwatchError

_DAY = click.DateTime(["%Y-%m-%d"])


@click.command()
@click.option("--from", "first", type=_DAY, help="The first day, in UTC.  [default: 30 days up to --to]")
@click.option(
    "--to", "last", type=_DAY, help="The last day.  [default: today, or the last day of replayed stays]"
)
@click.option("--site", "sites", multiple=True, help="Only this site. May be repeated.")
@click.option(
    "--out", type=click.Path(path_type=Path, dir_okay=False), default="report.html", show_default=True
)
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
@operator_options
def report(
    first: datetime | None,
    last: datetime | None,
    sites: tuple[str, ...],
    out: Path,
    overwrite: bool,
    **options: Any,
) -> None:
    """Write one offline page about a period of the running service. It holds no patient data."""
    if out.exists() and not overwrite:
        raise CoverwatchError(f"{out} exists; give another --out, or --overwrite")
    from coverwatch.web.live_report import live_report
    from coverwatch.web.report import render_report

    with attached(options) as live:
        if not (names := chosen_sites(live, sites)):
            raise CoverwatchError("no site has sent data yet")
        made = live_report(live, names, first and first.date(), last and last.date())
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(render_report(made), "utf-8")
    say(f"Wrote {out}: {made.title}. {made.findings[0]}")
