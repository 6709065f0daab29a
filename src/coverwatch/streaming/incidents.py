"""Incidents: a finding opens one, and only the matching finding of recovery closes it."""

from __future__ import annotations

from coverwatch.alerts.findings import Finding
from coverwatch.schema.messages import Alert
from coverwatch.schema.times import DAY, to_datetime
from coverwatch.state.contract import Listing, Store
from coverwatch.state.packed import Packed
from coverwatch.streaming.site import Site

KEEP_HISTORY = 2 * 366 * DAY
"""How long resolved incidents and daily figures are kept. Neither holds anything about a patient."""


class Incident(Packed):
    site: str
    time: int
    firing: str
    resolved: str | None = None
    """Both are alerts, as JSON."""
    acknowledged_by: str | None = None
    acknowledged_at: int | None = None
    due: int | None = None

    @property
    def listing(self) -> Listing:
        return f"{'resolved' if self.resolved else 'open'}:{self.site}", self.time


class Incidents:
    def __init__(self, store: Store) -> None:
        self.table = store.table("incident", Incident.load)

    def record(self, site: Site, finding: Finding, time: int, now: int) -> Alert:
        totals, about = site.totals, f"{finding.kind}|{finding.class_name}|{finding.subgroup}"
        if finding.firing:
            totals.incidents += 1
            id_ = totals.open_incidents[about] = f"{site.name}/{finding.kind}/{totals.incidents}"
        else:
            id_ = totals.open_incidents.pop(about)
        alert = Alert(
            id=f"{id_}/{'firing' if finding.firing else 'resolved'}",
            incident=id_,
            kind=finding.kind,
            status="firing" if finding.firing else "resolved",
            site=site.name,
            class_name=finding.class_name,
            subgroup=finding.subgroup,
            time=to_datetime(time),
            message=f"At {site.name}, {finding.clause}.",
            since=to_datetime(finding.since),
            stays=finding.stays,
            **finding.evidence,
        )
        incident = self.table.get([id_]).get(id_) or Incident(site.name, time, alert.model_dump_json())
        if not finding.firing:
            incident.resolved, incident.due = alert.model_dump_json(), now + KEEP_HISTORY
        self.table.put({id_: incident})
        return alert
