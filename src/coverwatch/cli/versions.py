"""``coverwatch versions``, ``rollback`` and ``approve``"""

from __future__ import annotations

import json
from typing import Any

import click

from coverwatch.cli.operating import (
    attached,
    json_option,
    one_site,
    operator_options,
    say,
    site_option,
    tabulate,
)


@click.command()
@site_option
@json_option
@operator_options
def versions(site: str | None, as_json: bool, **options: Any) -> None:
    """List the versions of a site's model and memory that can be rolled back to."""
    with attached(options) as live:
        site = one_site(live, site)
        kept, candidate = live.views.versions(site), live.views.candidate(site)
    if as_json:
        listed = [each.model_dump(mode="json") for each in kept]
        waiting = candidate and candidate.model_dump(mode="json")
        click.echo(json.dumps({"site": site, "versions": listed, "candidate": waiting}, indent=2))
        return
    rows = [
        [
            f"{each.number}{' (in use)' * each.current}",
            f"{each.time:%Y-%m-%d %H:%M}",
            f"{each.cause} {each.detail}".strip(),
            str(each.model),
            f"{each.memory_drift:.3f}",
        ]
        for each in kept
    ]
    rows.append([f"0{' (in use)' * (not kept)}", "", "the model as it was given", "0", "0.000"])
    header = ["Version", "Made (UTC)", "By", "Encoder of version", "Memory drift"]
    tabulate(f"Versions at {site}", header, rows, 3, len(rows))
    if candidate and candidate.stage == "awaiting_approval":
        say(f"A refreshed model awaits coverwatch approve: {candidate.detail}", "bold")


@click.command()
@click.argument("version", type=click.IntRange(0))
@site_option
@operator_options
def rollback(version: int, site: str | None, **options: Any) -> None:
    """Put a site back on an earlier version. Workers switch without a restart.

    Version 0 is the model as it was given. A rollback is itself a new version, so it can be undone.
    Going back to another encoder discards a refreshed model that awaits approval.
    """
    with attached(options) as live:
        site = one_site(live, site)
        number = live.actions.rollback(site, version, live.now)
    say(f"{site} is back on the model and memory of version {version}, now as version {number}.")


@click.command()
@site_option
@click.option("--reject", is_flag=True, help="Discard it instead.")
@operator_options
def approve(site: str | None, reject: bool, **options: Any) -> None:
    """Promote the refreshed model that awaits approval at a site.

    coverwatch versions shows how it did on stays that it was not trained on.
    """
    with attached(options) as live:
        site = one_site(live, site)
        if reject:
            live.actions.reject(site)
        else:
            live.actions.approve(site, live.now)
    say(f"Rejected. {site} keeps its model." if reject else f"Approved. A worker will promote it at {site}.")
