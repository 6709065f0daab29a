"""What an operator can do to the engine's state while it runs. Each action is one atomic edit."""

from __future__ import annotations

from coverwatch.conformal.rolling import RollingCalibrator
from coverwatch.errors import CoverwatchError
from coverwatch.model.folder import Model
from coverwatch.model.outputs import AnyModel
from coverwatch.schema.messages import as_id
from coverwatch.state.contract import Store
from coverwatch.streaming.candidates import Candidate
from coverwatch.streaming.editions import Editions
from coverwatch.streaming.incidents import Incidents
from coverwatch.streaming.learning import Learner
from coverwatch.streaming.notes import pseudonym
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.recalibration import Recalibrator
from coverwatch.streaming.site import ALL_SITES, Learning, Receipt, Site
from coverwatch.streaming.status import NotFoundError
from coverwatch.streaming.stay import Stay


class Actions:
    def __init__(self, model: AnyModel, policy: Policy, store: Store) -> None:
        self._policy, self._store = policy, store
        self._sites = store.table("site", Site.load)
        self._stays = store.table("stay", Stay.load)
        self._receipts = store.table("receipt", Receipt.load)
        self._incidents = Incidents(store).table
        self._editions = Editions(model, policy, store)
        self._learner = Learner(self._editions, policy, store)
        self._recalibrator = Recalibrator(self._editions, policy)

    def acknowledge(self, incident: str, by: str, now: int) -> None:
        """Say that someone has seen an incident. It stays open until recovery is shown."""

        def change() -> None:
            found = self._incidents.get([incident])
            if not found:
                raise NotFoundError(f"there is no incident {incident!r}")
            if found[incident].acknowledged_at is None:
                found[incident].acknowledged_by, found[incident].acknowledged_at = by[:128], now
                self._incidents.put(found)

        self._store.edit(change)

    def erase(self, stay_id: str | int) -> bool:
        """Remove a stay's readings, sets and scores, and say whether there were any. Totals stand."""
        id_ = as_id(stay_id)
        name = pseudonym(id_)

        def change() -> bool:
            stays, lessons = self._stays.get([id_]), self._learner.lessons.get([name])
            self._receipts.delete(self._receipts.get([stay.key for stay in stays.values()]))
            self._stays.delete(stays)
            self._learner.lessons.delete(lessons)
            # Its scores can outlive it in a window. Only the sites that hold some are locked.
            every = self._sites.peek([site for site, _ in self._sites.listed(ALL_SITES)])
            sites = self._sites.get(
                [s.name for s in every.values() if _entries(s, name) or _pending(s, name)]
            )
            for site in sites.values():
                if _pending(site, name):
                    state = site.change(Learning)
                    state.pending = [each for each in state.pending if each != name]
                for pool, stay in _entries(site, name):
                    site.change(RollingCalibrator, pool).forget(stay)
            self._sites.put(sites)
            return bool(stays or lessons or sites)

        return self._store.edit(change)

    def approve(self, site: str, now: int) -> None:
        """Let the refreshed model that waits at this site be promoted, which the next tick does."""

        def change() -> None:
            candidate = self._waiting(site)
            candidate.stage, candidate.time = "approved", now
            self._learner.candidates.put({site: candidate})

        self._store.edit(change)

    def reject(self, site: str) -> None:
        def change() -> None:
            self._waiting(site)
            self._learner.discard(site)

        self._store.edit(change)

    def _waiting(self, site: str) -> Candidate:
        candidate = self._learner.candidates.get([site]).get(site)
        if candidate is None or candidate.stage != "awaiting_approval":
            raise NotFoundError(f"no model is waiting for approval at {site}")
        return candidate

    def rollback(self, site: str, number: int, now: int) -> int:
        """Go back to a version's model and memory. That makes a new version, whose number is returned.

        A candidate that was measured against another encoder is discarded.
        """

        def change() -> int:
            found = self._sites.get([site]).get(site)
            if found is None:
                raise NotFoundError(f"there is no site {site!r}")
            version = self._editions.snapshots.versions.get([id_ := f"{site}/{number}"]).get(id_)
            if number and version is None:
                raise NotFoundError(f"{site} has no version {number}; coverwatch versions lists those kept")
            edition = self._editions.of(version, writing=True)
            if not isinstance(model := edition.model, Model) or self._policy.frozen:
                raise CoverwatchError("this model does not learn, so it has no versions")
            memory, detail = edition.memory or model.memory, f"to version {number}"
            about = self._learner.release(found, model, edition.number, memory, "rollback", now, detail)
            if self._policy.recalibrates and edition.number != found.totals.model:
                self._recalibrator.restart(found, edition)
            candidate = self._learner.candidates.get([site]).get(site)
            if candidate and candidate.stage != "wanted" and candidate.parent != edition.number:
                self._learner.discard(site)
            self._sites.put({site: found})
            return about.number

        return self._store.edit(change)


def _pending(site: Site, name: str) -> bool:
    return name in (site.see(Learning) or Learning()).pending


def _entries(site: Site, name: str) -> list[tuple[str, str]]:
    windows = site.all(RollingCalibrator).items()
    return [(pool, stay) for pool, each in windows for stay in each.window if stay.startswith(f"{name}@")]
