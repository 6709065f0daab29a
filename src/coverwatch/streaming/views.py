"""Reads the engine's state, for ``Monitor``, the dashboard and the terminal. It changes nothing."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from datetime import datetime
from itertools import chain, compress
from operator import itemgetter

import numpy as np

from coverwatch.errors import CoverwatchError
from coverwatch.model.explain import Explanation, explain
from coverwatch.model.folder import Model
from coverwatch.model.outputs import AnyModel
from coverwatch.schema.events import named, unpack_rows
from coverwatch.schema.messages import Alert, as_id
from coverwatch.schema.tasks import UNJUDGED
from coverwatch.schema.times import HOUR, to_datetime
from coverwatch.state.contract import Store
from coverwatch.streaming.candidates import Candidate
from coverwatch.streaming.editions import Editions
from coverwatch.streaming.history import History
from coverwatch.streaming.incidents import Incidents
from coverwatch.streaming.issuer import issued_layout
from coverwatch.streaming.merging import Merger
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.site import ALL_SITES, Site, Tally, cell
from coverwatch.streaming.status import (
    CandidateView,
    ClassStatus,
    Figures,
    HourView,
    IncidentStatus,
    SiteStatus,
    StayView,
    VersionView,
)
from coverwatch.streaming.stay import Stay


class NotFoundError(CoverwatchError):
    """There is no such stay, hour, incident or version."""


def _maybe_time(seconds: int | None) -> datetime | None:
    return to_datetime(seconds) if seconds else None


class Views:
    def __init__(self, model: AnyModel, policy: Policy, store: Store) -> None:
        self.model, self.policy = model, policy
        self._classes = model.task.classes
        self._editions = Editions(model, policy, store)
        self._snapshots = self._editions.snapshots
        self._sites = store.table("site", Site.load)
        self._stays = store.table("stay", Stay.load)
        self._candidates = store.table("candidate", Candidate.load)
        self._history = History(self._classes, store)
        self.history, self.recent, self.span = self._history.periods, self._history.recent, self._history.span
        self._incidents = Incidents(store).table
        self._layout = issued_layout(len(self._classes))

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
            last_reading=_maybe_time(site.totals.feed.heard if site else None),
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
                acknowledged_at=_maybe_time(each.acknowledged_at),
            )
            for each in (found[id_] for id_ in ids if id_ in found)
        ]

    def ward(self, site: str, start: int = 0, count: int = 50, hours: int = 12) -> list[StayView]:
        """Open stays with their last hours: the least likely to be negative first, or else the least sure."""
        ids = [id_ for id_, _ in self._stays.listed(f"open:{site}", start, count)]
        found = self._stays.peek(ids)
        return [self._view(found[id_], hours) for id_ in ids if id_ in found]

    def stay(self, stay_id: str | int, hours: int | None = None, until: int | None = None) -> StayView:
        """A stay with all its hours, or so many up to the hour ``until``, which is by default its latest."""
        return self._view(self._find(stay_id), hours, until)

    def _find(self, stay_id: str | int) -> Stay:
        stay = self._stays.peek([id_ := as_id(stay_id)]).get(id_)
        if stay is None or not stay.hours:
            raise NotFoundError("no readings are held for this stay")
        return stay

    def _view(self, stay: Stay, last_hours: int | None, until: int | None = None) -> StayView:
        head, classes = stay.head, self._classes
        assert head.origin is not None
        last = head.last_hour if until is None else min(until, head.last_hour)
        first = max(head.first_hour, last - last_hours + 1) if last_hours else head.first_hour
        hours, packed = stay.issued(first, last)
        truth = [UNJUDGED] * len(hours)
        if head.label is not None:
            truth = self.model.task.hourly_classes(np.array(hours), head.label, stay.onset_hour).tolist()
        views = [
            HourView(
                hour=hour,
                time=to_datetime(head.origin + hour * HOUR),
                values={
                    k: float(f"{v:.7g}") for k, v in named(stay.hours[hour].values, self.model.variables)
                },
                prediction_set=list(compress(classes, issued["set"])),
                probabilities=dict(zip(classes, issued["probabilities"].tolist(), strict=True)),
                label=None if k == UNJUDGED else classes[k],
                memory_version=issued["memory_version"].item(),
                thresholds_version=issued["thresholds_version"].item(),
            )
            for hour, issued, k in zip(hours, np.frombuffer(packed, self._layout), truth, strict=True)
        ]
        traits = {"age": head.age, "sex": head.sex, "unit": head.unit, "label": head.label}
        fields = {"stay_id": stay.id, "site": stay.site, "open": head.open, "hours": views}
        fields |= {"first_hour": head.first_hour, "last_hour": head.last_hour}
        return StayView.model_validate(fields | traits | {"discharged": _maybe_time(head.discharged)})

    def explain(
        self, stay_id: str | int, hour: int | None = None, class_name: str | None = None
    ) -> Explanation:
        """Why an hour got its prediction, by the version that made it or else the current one."""
        stay = self._find(stay_id)
        head, site = stay.head, stay.site
        hour = head.last_hour if hour is None else hour
        if hour not in stay.hours:
            raise NotFoundError(f"the stay has no reading in hour {hour}")
        number = np.frombuffer(stay.hours[hour].issued, self._layout)["memory_version"][0]
        version = self._snapshots.versions.peek([id_ := f"{site}/{number}"]).get(id_)
        edition = self._editions.peek([site])[site] if number and not version else self._editions.of(version)
        if not isinstance(model := edition.model, Model):
            raise CoverwatchError("only a CMA model can be explained; this one is known by its outputs alone")
        values = unpack_rows(stay.inputs(head.first_hour, hour, Merger(model.variables).blank))
        first_hour = head.first_hour + head.earlier_hours
        return explain(model, edition.memory or model.memory, values, first_hour, class_name)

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
