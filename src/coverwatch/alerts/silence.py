"""``feed_silent`` and ``labels_stalled``: alerts that time alone raises."""

from __future__ import annotations

from collections.abc import Callable

import msgspec

from coverwatch.alerts.findings import Finding
from coverwatch.schema.phrases import count
from coverwatch.schema.times import DAY, HOUR, MINUTE, to_datetime

SILENT_STAY_HOURS = 13
"""Silence counts once it adds up to this over the open stays: a lone patient's chart has long gaps."""

SECOND_LOOK = 5 * MINUTE
"""After the service itself was down, the news that the feed went on needs a moment to reach the site."""

STALLED_STAYS = 10
"""Labels are stalled only if this many stays have been admitted since the last one."""


def _at(time: int) -> str:
    return f"{to_datetime(time):%Y-%m-%d %H:%M} UTC"


class FeedWatch(msgspec.Struct):
    patience: int
    """Seconds."""
    heard: int = 0
    due: int | None = None
    suspect: bool = False
    firing: bool = False

    def hear(self, time: int, open_stays: Callable[[], int]) -> list[Finding]:
        if time <= self.heard:
            return []
        findings = []
        if self.firing:
            clause = f"readings are arriving again, after {(time - self.heard) / HOUR:,.1f} hours"
            findings.append(Finding("feed_silent", False, clause, time, open_stays()))
        self.heard, self.due, self.suspect, self.firing = time, time + self.patience, False, False
        return findings

    def tick(self, now: int, open_stays: Callable[[], int]) -> list[Finding]:
        if self.due is None or self.due > now:
            return []
        stays = open_stays()
        if not stays:
            self.due = None
        elif not self.suspect:
            earliest = self.heard + SILENT_STAY_HOURS * HOUR // stays
            self.suspect, self.due = now >= earliest, max(earliest, now + SECOND_LOOK)
        else:
            self.due, self.firing = None, True
            clause = f"no reading has arrived since {_at(self.heard)}, with {count(stays, 'stay')} open"
            return [Finding("feed_silent", True, clause, self.heard, stays)]
        return []


class LabelWatch(msgspec.Struct):
    patience: int
    """Seconds."""
    since: int = 0
    """When the first stay after the last label was seen."""
    stays: int = 0
    firing: bool = False

    @property
    def due(self) -> int | None:
        return self.since + self.patience if self.stays >= STALLED_STAYS and not self.firing else None

    def see_stay(self, now: int) -> None:
        if not self.stays:
            self.since = now
        self.stays += 1

    def see_label(self, now: int) -> list[Finding]:
        findings = []
        if self.firing:
            clause = f"labels are arriving again, after {(now - self.since) / DAY:,.0f} days"
            findings.append(Finding("labels_stalled", False, clause, now, self.stays))
        self.stays, self.firing = 0, False
        return findings

    def tick(self, now: int) -> list[Finding]:
        if self.due is None or self.due > now:
            return []
        self.firing = True
        clause = (
            f"no label has arrived since {_at(self.since)}, while {self.stays:,} stays were admitted, "
            "so coverage is not being checked"
        )
        return [Finding("labels_stalled", True, clause, self.since, self.stays)]
