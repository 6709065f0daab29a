"""``coverwatch status``"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from coverwatch.cli.connection import load_settings
from coverwatch.cli.operating import chosen_sites, json_option, operator_options, say, tabulate

if TYPE_CHECKING:
    from coverwatch.web.service_status import ServiceStatus
    from coverwatch.web.trust import SiteBrief

SITES_IN_FULL = 5
CLASSES_SHOWN = 10


@click.command()
@click.option("--site", "sites", multiple=True, help="Only this site, with all its classes. May be repeated.")
@json_option
@operator_options
def status(sites: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Show the service's lag, and each site's coverage and open incidents."""
    from coverwatch.consumers.attachment import Attachment
    from coverwatch.web.service_status import service_status

    source = Attachment(load_settings(**options))
    with source.open() as live:
        names = chosen_sites(live, sites)
    found = service_status(source, names)
    if as_json:
        click.echo(found.model_dump_json(indent=2, ensure_ascii=True))
        return
    _show_service(found)
    if sites or len(found.sites) <= SITES_IN_FULL:
        for each in found.sites:
            _show_site(each, len(each.classes) if sites else CLASSES_SHOWN)
    else:
        rows = [[each.status.site, each.verdict.answer, *_backlog(each)] for each in found.sites]
        header = ["Site", "Trust the sets?", "Open stays", "Awaiting labels", "Incidents"]
        tabulate("Sites (--site shows one's classes)", header, rows, 2, len(rows))
    _show_incidents(found)


def _show_service(found: ServiceStatus) -> None:
    assert found.health is not None
    say(f"{found.name}: model {found.model_version}, target {1 - found.policy.alpha:.1%} for each class")
    if found.synthetic:
        say("SYNTHETIC DATA: the model or a site is synthetic.", "bold")
    progress = found.health.progress
    lag = ", ".join(f"{topic} {records:,}" for topic, records in progress.lag.items())
    say(f"Lag in records: {lag if lag and not progress.unattended else 'not known'}")
    say(f"Dead letters so far: {found.health.dead_letters:,}")
    for fault in found.faults:
        say(f"WARNING: {fault}", "bold red")
    if not found.sites:
        say("No site has sent data yet.")


def _backlog(brief: SiteBrief) -> list[str]:
    site = brief.status
    return [f"{count:,}" for count in (site.open_stays, site.awaiting_labels, len(site.open_incidents))]


def _show_site(brief: SiteBrief, classes: int) -> None:
    from coverwatch.web.tables import FIGURES, figure_cells

    site, recent = brief.status, brief.recent
    click.echo()
    say(f"{site.site}: trust the sets? {brief.verdict.answer}. {brief.verdict.reason}", "bold")
    say(
        f"Open stays: {site.open_stays:,}. Awaiting labels: {site.awaiting_labels:,}. "
        f"Version: {site.memory_version}. Memory drift: {site.memory_drift:.3f}."
    )
    if brief.awaits_approval:
        say("A refreshed model awaits approval: see coverwatch versions.")
    if recent and recent.classes:
        rows = [
            [each.name, each.verdict.answer, *figure_cells(each.recent, site.target)[:-1]]
            for each in brief.classes
        ]
        title = f"Labelled stays that ended from {recent.first_day} to {recent.last_day}"
        tabulate(title, ["Class", "", *FIGURES[:-1]], rows, 2, classes)


def _show_incidents(found: ServiceStatus) -> None:
    incidents = [each for brief in found.sites for each in brief.status.open_incidents]
    click.echo()
    say(f"Open incidents: {len(incidents) or 'none'}", "bold")
    for each in incidents:
        seen = f" Acknowledged by {each.acknowledged_by}." if each.acknowledged_at else ""
        say(f"{each.firing.time:%Y-%m-%d %H:%M} {each.firing.kind}: {each.firing.message}{seen}")
