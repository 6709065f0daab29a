"""The stay engine: readings become predictions, and labels become outcomes."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from coverwatch.errors import CoverwatchError
from coverwatch.model.outputs import AnyModel
from coverwatch.schema.events import Admitted, Discharged, Event, Labelled, Reading, Withdrawn
from coverwatch.schema.messages import DEFAULT_SITE
from coverwatch.schema.times import DAY, HOUR, MAX_CLOCK_SKEW, MINUTE
from coverwatch.state.contract import Store
from coverwatch.streaming.baseline import FIRST_HOURS
from coverwatch.streaming.editions import Editions
from coverwatch.streaming.issuer import Issuer
from coverwatch.streaming.judge import Judge
from coverwatch.streaming.merging import Merger
from coverwatch.streaming.notes import Note, Pulse
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.predictions import Predictions
from coverwatch.streaming.sightings import Sighter
from coverwatch.streaming.site import ALL_SITES, Site
from coverwatch.streaming.stay import MERGE_HOURS, Stay
from coverwatch.streaming.stay_record import Head

MAX_SITES = 10_000
"""A site is never forgotten, so a feed that put bed or stay ids there would fill the store."""

JUDGE_EVERY_HOURS = 12
"""How often a stay that is labelled and still going sends its site the hours that have closed since."""


@dataclass(frozen=True)
class StayOutput:
    predictions: Predictions
    notes: list[Note] = field(default_factory=list)
    rejected: list[tuple[int, str]] = field(default_factory=list)
    """The position of each event that was refused, and why."""


class StayEngine:
    """Gives the same result as taking the events one at a time, however they are batched."""

    def __init__(self, model: AnyModel, policy: Policy, store: Store) -> None:
        self._model = model
        self._store = store
        self._stays = store.table("stay", Stay.load)
        self._sites = store.table("site", Site.load)
        self._sites_seen: set[str] = set()
        self._merger = Merger(model.variables)
        self._editions = Editions(model, policy, store)
        self._issuer = Issuer(self._editions, policy, self._merger.blank)
        self._judge = Judge(model, policy, self._merger.blank)
        self._sighter = Sighter(model, self._merger.blank)
        self._pulsed: dict[str, int] = {}
        self._revise_after = round(policy.revise_after_minutes * MINUTE)
        self._quiet_after = round(policy.quiet_hours * HOUR)
        self._label_wait = round(policy.label_wait_days * DAY)
        self._correction_wait = round(policy.correction_days * DAY)
        assume_after = model.task.negative_after_hours
        self._assume_after = None if assume_after is None else round(assume_after * HOUR)

    def step(self, events: Sequence[Event], now: int) -> StayOutput:
        output = StayOutput(Predictions(self._model.task.classes))
        queues: dict[str, list[int]] = {}  # each stay's events, the next one last
        for position in reversed(range(len(events))):
            queues.setdefault(events[position].stay_id, []).append(position)
        stays = self._stays.get(queues)
        for id_ in queues.keys() - stays.keys():
            stays[id_] = Stay(id_, Head(), {})

        # A round takes each stay as far as it can go before a prediction has to be made.
        busy = [stays[id_] for id_ in reversed(queues)]
        while busy:
            for stay in busy:
                queue = queues[stay.id]
                while queue and self._can_take(stay, events[queue[-1]]):
                    position = queue.pop()
                    try:
                        self._take(stay, events[position], now)
                    except CoverwatchError as error:
                        output.rejected.append((position, str(error)))
            self._settle(busy, now, output)
            busy = [stay for stay in busy if queues[stay.id]]

        self._stays.put({id_: stay for id_, stay in stays.items() if stay.head.heard})
        output.notes.extend(self._pulses(events, stays, now))
        output.rejected.sort()
        return output

    def tick(self, now: int) -> StayOutput:
        """Do what time alone calls for: issue held revisions, close quiet stays, forget old ones."""
        output = StayOutput(Predictions(self._model.task.classes))
        stays = self._stays.due(now)
        expired = []
        for stay in stays.values():
            head = stay.head
            if head.held_since is not None:
                stay.issue_held()
            elif head.open:
                stay.close()
            elif self._will_assume(head):
                head.label, head.judge_now, head.heard = self._model.task.negative, True, now
            elif now < head.heard + self._kept_for(head):
                stay.merge_for_good()
            else:
                expired.append(stay.id)
                if head.label is None and stay.hours:
                    output.notes.append(self._judge.judge(stay, self._editions.original, now))
                elif head.label is not None and not stay.hours:
                    self._store.count({"labels_without_stay": 1})
        kept = {id_: stays[id_] for id_ in sorted(stays.keys() - expired)}
        self._settle(kept.values(), now, output)
        self._stays.put(kept)
        self._stays.delete(expired)
        return output

    def _can_take(self, stay: Stay, event: Event) -> bool:
        """Whether the event leaves alone what the stay's pending work will be computed from."""
        if self._owes_outcome(stay) or self._owes_sighting(stay):
            return False
        return not stay.owed or (isinstance(event, Reading) and stay.hour_of(event) > stay.head.last_hour)

    def _take(self, stay: Stay, event: Event, now: int) -> None:
        head = stay.head
        if event.time > now + MAX_CLOCK_SKEW:
            raise CoverwatchError(f"the time is {(event.time - now) // HOUR:,} hours ahead of the clock")
        # A mistyped year would make every hour of a positive stay negative.
        if isinstance(event, Labelled) and event.onset is not None and event.onset > now + DAY:
            raise CoverwatchError(f"the onset is {(event.onset - now) // HOUR:,} hours ahead of the clock")
        if event.site != head.site and event.site is not None:
            self._check_site(event.site, head.site)
        match event:
            case Reading():
                changed = stay.read(event, self._merger, self._revise_after, now)
            case Withdrawn():
                changed = stay.withdraw(event, self._merger, self._revise_after, now)
            case Admitted():
                changed = stay.admit(event, self._merger, self._revise_after, now)
            case Discharged():
                changed = stay.discharge(event)
            case Labelled():
                changed = stay.label(event)
        if changed:
            head.heard = now
            # Once a site has counted a stay, it keeps it.
            if head.site is None and not (head.outcomes or head.sighted):
                head.site = event.site

    def _check_site(self, site: str, own: str | None) -> None:
        if own is not None:
            raise CoverwatchError(
                f"this stay_id belongs to site {own!r}, not {site!r}; sites cannot share ids"
            )
        if site not in self._sites_seen:
            known = max(self._sites.count_listed(ALL_SITES), len(self._sites_seen))
            if known >= MAX_SITES and not self._sites.peek([site]):
                raise CoverwatchError(
                    f"there are {MAX_SITES:,} sites already; site names a unit or a hospital"
                )
            self._sites_seen.add(site)

    @staticmethod
    def _owes_outcome(stay: Stay) -> bool:
        head = stay.head
        if head.label is None or not 0 <= head.first_hour <= stay.closed_to:
            return False
        return head.judge_now or stay.closed_to - head.judged_to >= JUDGE_EVERY_HOURS

    @staticmethod
    def _owes_sighting(stay: Stay) -> bool:
        head = stay.head
        if head.sighted or head.first_hour < 0:
            return False
        return not head.open or head.last_hour - head.first_hour >= FIRST_HOURS

    def _pulses(self, events: Sequence[Event], stays: Mapping[str, Stay], now: int) -> list[Note]:
        """Tell each site that has had a live reading, at most once a minute."""
        heads = [stays[event.stay_id].head for event in events if isinstance(event, Reading)]
        sites = {head.site or DEFAULT_SITE for head in heads if head.heard == now and not head.history}
        self._pulsed = {site: time for site, time in self._pulsed.items() if now - time < MINUTE}
        fresh = sorted(sites - self._pulsed.keys())
        self._pulsed |= dict.fromkeys(fresh, now)
        return [Pulse(site=site, time=now) for site in fresh]

    def _settle(self, stays: Collection[Stay], now: int, output: StayOutput) -> None:
        editions = self._editions.peek({stay.site for stay in stays})
        if owed := [stay for stay in stays if stay.owed]:
            output.predictions.blocks.extend(self._issuer.issue(owed, editions))
        for stay in stays:
            if self._owes_sighting(stay):
                output.notes.append(self._sighter.sight(stay))
            if self._owes_outcome(stay):
                output.notes.append(self._judge.judge(stay, editions[stay.site], now))
            if not stay.head.open:
                stay.carry = None
            stay.head.due = self._next_due(stay.head)

    def _will_assume(self, head: Head) -> bool:
        awaits_label = head.label is None and head.discharged is not None and head.first_hour >= 0
        return self._assume_after is not None and awaits_label

    def _kept_for(self, head: Head) -> int:
        return self._correction_wait if head.outcomes else self._label_wait

    def _next_due(self, head: Head) -> int:
        """When ``tick`` next has work on this stay. The cases are the same as there, in the same order."""
        if head.held_since is not None:
            return head.held_since + self._revise_after
        if head.open:
            return head.heard + self._quiet_after
        if self._will_assume(head):
            return head.heard + (self._assume_after or 0)
        if head.merged_to < head.last_hour:
            return head.heard + min(MERGE_HOURS * HOUR, self._kept_for(head))
        return head.heard + self._kept_for(head)
