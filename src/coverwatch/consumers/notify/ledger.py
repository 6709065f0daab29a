"""What each receiver has had, and so what it is still owed.

Alerts are read from the incidents in Redis and not from their topic. Incidents outlive Kafka's retention,
and each is there once however often it was published.

A restore of Redis takes the ledger back with the incidents, but not the receiver. So in each new generation,
the receiver is told which incidents have vanished, and then again of those that are open.
"""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel
from redis import Redis
from redis.lock import Lock

from coverwatch.schema.messages import Alert, id_suffix
from coverwatch.schema.times import DAY
from coverwatch.state.redis_layout import LAYOUT, Keys
from coverwatch.state.redis_store import RedisStore
from coverwatch.streaming.incidents import Incidents
from coverwatch.streaming.site import ALL_SITES, Site

TURN_SECONDS = 40
"""How long a notifier that died in the middle of a send keeps another from taking over."""

_BEGUN = "begun"
"""Tells a receiver that has had no alert yet from one that is new. It ends in the generation."""


class Standing(BaseModel):
    """How a receiver was doing when its notifier last looked."""

    waiting: int
    error: str | None
    time: int


def _entry(alert: Alert) -> str:
    """Not its id, which has a suffix after a restore of Redis."""
    return f"{alert.incident}/{alert.status}"


def _again(alert: Alert, event: str, generation: int) -> Alert:
    return alert.model_copy(update={"id": f"{alert.incident}/{event}"}).of_generation(generation)


def _withdrawal(alert: Alert, generation: int) -> Alert:
    message = f"Withdrawn after a restore of Redis, and raised anew if it still holds: {alert.message}"
    return _again(alert, "withdrawn", generation).model_copy(
        update={"status": "resolved", "message": message}
    )


def _standings_key(namespace: str) -> str:
    return f"{namespace}:{LAYOUT}:notify:standings"


def standings(client: Any, namespace: str) -> dict[str, Standing]:
    """One that no notifier has looked at for a day has been retired, and is left out."""
    stored = client.hgetall(_standings_key(namespace))
    every = {name.decode(): Standing.model_validate_json(stored[name]) for name in sorted(stored)}
    return {name: each for name, each in every.items() if each.time > time.time() - DAY}


class Ledger:
    def __init__(self, client: Redis, namespace: str, receiver: str) -> None:
        self._client: Any = client
        self._namespace, self._receiver = namespace, receiver
        self._key = f"{namespace}:{LAYOUT}:notify:had:{receiver}"
        self._amends = f"{namespace}:{LAYOUT}:notify:amends:{receiver}"
        """Alerts that a restore made necessary, by id. One that is settled is blank."""
        self._told: dict[str, Alert] = {}
        """The incidents that the receiver takes to be open. It is here, since a restore must not undo it."""
        self._generation = 0
        store = RedisStore(client, namespace)
        self._sites, self._incidents = store.table("site", Site.load), Incidents(store).table
        self.turn: Lock = client.lock(f"{namespace}:{LAYOUT}:notify:turn:{receiver}", TURN_SECONDS)
        """Held while sending, so that a second notifier sends nothing twice."""

    def owed(self) -> list[Alert]:
        """Oldest first. A new receiver is owed the incidents that are open, and none that is over."""
        # In this order, whatever changes meanwhile is neither missed nor taken for expired.
        generation = int(self._client.hget(Keys(self._namespace).meta, "generation") or 0)
        had = {id_.decode() for id_ in self._client.smembers(self._key)}
        opened, resolved = self._listed("open"), self._listed("resolved")
        over = {f"{id_}/{status}" for id_ in resolved for status in ("firing", "resolved")}
        every = over | {f"{id_}/firing" for id_ in opened}
        known = {id_ for id_ in opened if f"{id_}/firing" in had}
        if generation != self._generation:
            self._withdraw_lost(generation)
        if (begun := _BEGUN + id_suffix(generation)) not in had:
            if any(entry.partition("@")[0] == _BEGUN for entry in had):
                self._amend([_again(alert, "firing", generation) for alert in self._firing(known)])
                self._client.sadd(self._key, begun)
            else:
                had |= over
                self._client.sadd(self._key, begun, *over)
        if expired := had - every - {begun}:
            self._client.srem(self._key, *expired)
        self._told = {id_: alert for id_, alert in self._told.items() if f"{id_}/resolved" not in had}
        self._told |= {alert.incident: alert for alert in self._firing(known - self._told.keys())}
        owed = every - had
        alerts = self._alerts({entry.rpartition("/")[0] for entry in owed})
        amends = [Alert.model_validate_json(each) for each in self._client.hvals(self._amends) if each]
        amends.sort(key=lambda alert: (alert.generation, alert.status == "firing", alert.time))
        return amends + [alert for alert in alerts if _entry(alert) in owed]

    def _withdraw_lost(self, generation: int) -> None:
        """The new generation may give such an incident's id to another, so alerts are compared."""
        kept = {alert.id for alert in self._alerts(self._told)}
        lost = [alert for alert in self._told.values() if alert.id not in kept]
        self._amend([_withdrawal(alert, generation) for alert in lost])
        self._told = {id_: alert for id_, alert in self._told.items() if alert.id in kept}
        self._generation = generation

    def _amend(self, alerts: list[Alert]) -> None:
        for alert in alerts:
            self._client.hsetnx(self._amends, alert.id, alert.model_dump_json())

    def firing(self) -> list[Alert]:
        return self._firing(self._listed("open"))

    def _firing(self, incidents: Iterable[str]) -> list[Alert]:
        alerts = self._alerts(incidents)
        over = {alert.incident for alert in alerts if alert.status == "resolved"}
        return [alert for alert in alerts if alert.incident not in over]

    def settle(self, alerts: list[Alert]) -> None:
        for alert in alerts:
            if self._client.hexists(self._amends, alert.id):
                self._client.hset(self._amends, alert.id, "")
            else:
                self._client.sadd(self._key, _entry(alert))
                if alert.status == "firing":
                    self._told[alert.incident] = alert

    def report(self, waiting: int, error: str | None) -> None:
        standing = Standing(waiting=waiting, error=error, time=int(time.time()))
        self._client.hset(_standings_key(self._namespace), self._receiver, standing.model_dump_json())

    def _listed(self, state: str) -> list[str]:
        sites = self._sites.listed(ALL_SITES)
        return [id_ for site, _ in sites for id_, _ in self._incidents.listed(f"{state}:{site}")]

    def _alerts(self, incidents: Iterable[str]) -> list[Alert]:
        timed = []
        for incident in self._incidents.peek(sorted(incidents)).values():
            firing = Alert.model_validate_json(incident.firing)
            timed.append((firing.time, firing))
            if incident.resolved:
                resolved = Alert.model_validate_json(incident.resolved)
                timed.append((max(firing.time, resolved.time), resolved))
        return [alert for _, alert in sorted(timed, key=lambda pair: pair[0])]
