"""Reads the engine's state, for ``Monitor``, the dashboard and the terminal. It changes nothing."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from itertools import chain
from operator import itemgetter

from coverwatch.model.outputs import AnyModel
from coverwatch.schema.messages import Alert
from coverwatch.schema.times import to_datetime
from coverwatch.state.contract import Store
from coverwatch.streaming.candidates import Candidate
from coverwatch.streaming.history import History
from coverwatch.streaming.incidents import Incidents
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.site import ALL_SITES, Site, Tally, cell
from coverwatch.streaming.status import (
    CandidateView,
    ClassStatus,
    Figures,
    IncidentStatus,
    NotFoundError,
    SiteStatus,
    VersionView,
    maybe_time,
)
from coverwatch.streaming.stay_views import StayViews

__all__ = ["NotFoundError", "Views"]


class Views(StayViews):
    def __init__(self, model: AnyModel, policy: Policy, store: Store) -> None:
        super().__init__(model, policy, store)
        self._sites = store.table("site", Site.load)
        self._candidates = store.table("candidate", Candidate.load)
        self._history = History(self._classes, store)
        self.history, self.recent, self.span = self._history.periods, self._history.recent, self._history.span
        self._incidents = Incidents(store).table

    def sites(self) -> list[str]:
        return sorted(name for name, _ in self._sites.listed(ALL_SITES))

    def status(self, name: str) -> SiteStatus:
        site = self._sites.peek([name]).get(name)
        version = self._snapshots.current.peek([name]).get(name)
        published = self._snapshots.thresholds.peek([name]).get(name)
        thresholds = published or self._editions.of(version).baseline.thresholds
        tallies, subgroups = (site.all(Tally), sorted(site.totals.subgroups)) if site else ({}, [])
        tallies = {key: tally for key, tally in tallies.items() if tally.coverage.stays}  # Not if taken back.
        classes = {
            class_name: ClassStatus.of(
                tallies.get(cell(k), Tally()),
                guarantee=thresholds.guarantees[k],
                shared_calibration=thresholds.shared[k],
                subgroups={g: Figures.of(tallies[cell(k, g)]) for g in subgroups if cell(k, g) in tallies},
            )
            for k, class_name in enumerate(self._classes)
        }
        return SiteStatus(
            site=name,
            target=1 - self.policy.alpha,
            open_stays=self._stays.count_listed(f"open:{name}"),
            awaiting_labels=self._stays.count_listed(f"waiting:{name}"),
            labelled_stays=site.totals.labelled_stays if site else 0,
            unlabelled_stays=site.totals.unlabelled_stays if site else 0,
            last_reading=maybe_time(site.totals.feed.heard if site else None),
            model_version=version.about.model_version if version else self.model.version,
            memory_version=version.about.number if version else 0,
            memory_drift=version.about.drift if version else 0,
            classes=classes,
            open_incidents=self.incidents(name),
        )

    def incidents(self, site: str, resolved: bool = False, count: int | None = None) -> list[IncidentStatus]:
        """The open ones or the resolved ones, newest first."""
        listed = self._incidents.listed(f"{'resolved' if resolved else 'open'}:{site}", 0, count)
        return self._read_incidents([id_ for id_, _ in listed])

    def latest_resolved(self, count: int) -> list[IncidentStatus]:
        """Of all sites, by when they fired."""
        lists = (self._incidents.listed(f"resolved:{site}", 0, count) for site in self.sites())
        return self._read_incidents([id_ for id_, _ in heapq.nlargest(count, chain(*lists), itemgetter(1))])

    def incident(self, id_: str) -> IncidentStatus:
        for incident in self._read_incidents([id_]):
            return incident
        raise NotFoundError(f"there is no incident {id_!r}")

    def _read_incidents(self, ids: Sequence[str]) -> list[IncidentStatus]:
        found = self._incidents.peek(ids)
        return [
            IncidentStatus(
                firing=Alert.model_validate_json(each.firing),
                resolved=Alert.model_validate_json(each.resolved) if each.resolved else None,
                acknowledged_by=each.acknowledged_by,
                acknowledged_at=maybe_time(each.acknowledged_at),
            )
            for each in (found[id_] for id_ in ids if id_ in found)
        ]

    def versions(self, site: str) -> list[VersionView]:
        """Those that are kept, newest first. Version 0, the model as it was given, is always there too."""
        ids = [id_ for id_, _ in self._snapshots.versions.listed(site)]
        found = self._snapshots.versions.peek(ids)
        return [
            VersionView(
                number=about.number,
                model=about.model,
                time=to_datetime(about.time),
                cause=about.cause,
                memory_drift=about.drift,
                detail=about.detail,
                current=position == 0,
            )
            for position, about in enumerate(found[id_].about for id_ in ids if id_ in found)
        ]

    def candidate(self, site: str) -> CandidateView | None:
        """The site's next encoder, if one is on its way."""
        found = self._candidates.peek([site]).get(site)
        if found is None:
            return None
        return CandidateView(stage=found.stage, time=to_datetime(found.time), detail=found.detail)
