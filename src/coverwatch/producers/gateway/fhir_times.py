"""FHIR's times and periods, as moments and moves."""

from __future__ import annotations

from datetime import datetime
from itertools import pairwise
from typing import Any

from coverwatch.producers.gateway.facts import Move, Refusal, UnusableError, check_time
from coverwatch.schema.times import HOUR

MAX_LOCATIONS = 200


def moment(when: Any, now: int) -> int:
    """From a dateTime or a Period, which must be sharp enough to give an hour."""
    start, end = getattr(when, "start", when), getattr(when, "end", None)
    if not isinstance(start, datetime):
        raise UnusableError(Refusal.TIME, "it has no time of day" if start else "it has no time")
    if end and not (isinstance(end, datetime) and end.timestamp() - start.timestamp() <= HOUR):
        raise UnusableError(Refusal.TIME, "its period is longer than an hour")
    return check_time(start.timestamp(), now)


def moves_of(locations: list[Any], start: int, end: int | None, now: int) -> list[Move]:
    """An Encounter's locations overlap where one is a bed and another its ward."""
    if len(locations) > MAX_LOCATIONS:
        raise UnusableError(Refusal.TOO_LARGE, f"an Encounter may have at most {MAX_LOCATIONS} locations")
    stints = []
    for each in locations:
        if each.location and each.status not in ("planned", "reserved"):
            where, period = each.location, each.period
            given = where.display, where.reference, where.identifier and where.identifier.value
            since = moment(period.start, now) if period and period.start else start
            left = period and isinstance(period.end, datetime) and period.end.timestamp() <= now
            until = moment(period.end, now) if left else None
            stints.append((max(since, start), until, [name.strip()[:128] for name in given if name]))
    changes = {time for since, until, _ in stints for time in (since, until) if time and time > start}
    moves = []
    for time, following in pairwise([start, *sorted(changes), None]):
        assert time is not None
        names = [
            name for since, until, some in stints if since <= time < (until or time + 1) for name in some
        ]
        # The minutes between two beds are no time away from the unit.
        between = not names and following is not None and following - time <= HOUR
        if time == start or not (between or (end is not None and time >= end)):
            nowhere = ("",) if stints else ()
            moves.append(Move(time, "admit" if time == start else "transfer", tuple(names[:12]) or nowhere))
    return moves if end is None else [*moves, Move(end, "discharge")]
