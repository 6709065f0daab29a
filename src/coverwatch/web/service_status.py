"""All that is known of a service at one moment. The terminal and ``/api/status`` show it."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import BaseModel

from coverwatch.consumers.attachment import Health, Source
from coverwatch.streaming.policy import Policy
from coverwatch.web.live_report import is_synthetic
from coverwatch.web.trust import LEVELS, SiteBrief, brief, faults


class ServiceStatus(BaseModel):
    name: str
    model_version: str
    policy: Policy
    synthetic: bool
    health: Health | None
    faults: list[str]
    counters: dict[str, int]
    sites: list[SiteBrief]
    """The most worrying first."""


def service_status(source: Source, sites: Sequence[str] | None = None) -> ServiceStatus:
    health = source.health()
    with source.open() as live:
        names = live.views.sites() if sites is None else sites
        counters = live.store.counters()
    briefs = []
    for name in names:
        with source.open() as each:  # One at a time, so that a page need not wait for them all.
            briefs.append(brief(each, name))
    return ServiceStatus(
        name=source.name,
        model_version=live.views.model.version,
        policy=live.views.policy,
        synthetic=is_synthetic(live.views, names),
        health=health,
        faults=faults(health, live.now),
        counters=counters,
        sites=sorted(briefs, key=lambda each: LEVELS.index(each.verdict.level)),
    )
