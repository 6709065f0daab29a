"""One patient's stays at one site, and which of them a moment belongs to.

Admissions, transfers and discharges are kept as they were told, and stays are derived from them, so neither
their order nor a resend matters. A stay keeps the id that it was first given.
"""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Collection, Iterable
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from coverwatch.producers.gateway.facts import Move
from coverwatch.schema.times import DAY, HOUR, to_datetime
from coverwatch.state.packed import Packed

GAP = DAY
"""With nothing else to go by, readings further apart than this belong to different stays."""


class Run(NamedTuple):
    """An unbroken time in the monitored units. It has no start if only its end was seen."""

    start: int | None
    end: int | None
    unit: str | None = None


def runs(moves: Iterable[Move], monitored: Collection[str], numbered: bool) -> list[Run]:
    """Without a visit number, a second admission is a second visit. With one, it is a repeat."""
    found: list[Run] = []
    discharged = False
    for move in sorted(moves, key=lambda move: (move.time, move.kind == "discharge")):
        discharged = move.kind == "discharge" or (discharged and move.kind == "transfer")
        if monitored and not move.units and not discharged:
            continue
        unit = next((name for name in move.units if not monitored or name.casefold() in monitored), None)
        stays_in = not discharged and (unit is not None or not monitored)
        inside = bool(found) and found[-1].end is None
        if inside and (not stays_in or (move.kind == "admit" and not numbered)):
            found[-1] = found[-1]._replace(end=move.time)
        if stays_in and (not found or found[-1].end is not None):
            found.append(Run(move.time, None, unit or None))
        elif not (stays_in or inside) and (monitored or not found):
            found.append(Run(None, move.time))
    return found


class Span(msgspec.Struct, omit_defaults=True):
    """A stay, as the gateway knows it."""

    id: str
    first: int
    last: int
    """The time of its first reading, and the clock hour of its last."""
    visit: str = ""
    parent: str = ""
    course: str | None = None
    """The visit whose moves it follows. Until there is one, it is known by its readings alone."""
    start: int | None = None
    end: int | None = None
    unit: str | None = None
    diagnoses: dict[str, tuple[str, int | None]] = {}
    told: dict[str, bytes] = {}
    """The last message of each type that was sent about it."""
    touched: int = 0

    @property
    def begins(self) -> int:
        return self.first - self.first % HOUR if self.start is None else self.start

    def meets(self, since: float, until: float, named: bool) -> bool:
        """``named``: whoever asks knows its visit number."""
        reach = math.inf if named else GAP
        earliest = self.first - reach if self.start is None else self.start
        latest = self.end or (self.last + reach if self.start is None else math.inf)
        return since <= latest and earliest <= until


class Chart(Packed):
    key: str
    patient: str
    issuer: str = ""
    birth: str = ""
    sex: str | None = None
    moves: dict[str, list[Move]] = {}  # noqa: RUF012  msgspec makes a new one for each.
    """By visit number."""
    spans: list[Span] = []  # noqa: RUF012
    merged_into: str | None = None
    formerly: list[str] = []  # noqa: RUF012
    """The charts that were merged into this one. Their keys hold the patient's other numbers."""
    due: int | None = None

    def issued_by(self, issuer: str, same_issuers: Collection[str]) -> bool:
        """True unless there is a sign against it."""
        issuers = {name.casefold() for name in (self.issuer, issuer) if name}
        return len(issuers) < 2 or issuers <= {name.casefold() for name in same_issuers}

    def find(self, visit: str, time: int) -> Span | None:
        """The innermost stay that holds this moment, or else one that it comes just before."""
        own = self.of_visit(visit)
        spans = own or [span for span in self.spans if not (visit and span.visit)]
        if holding := [span for span in spans if span.meets(time, time, named=bool(own))]:
            return max(holding, key=lambda span: (span.start is not None, span.begins, bool(span.parent)))
        coming = [span for span in spans if time < span.begins <= time + GAP]
        return min(coming, key=lambda span: span.begins, default=None)

    def of_visit(self, visit: str) -> list[Span]:
        return [span for span in self.spans if visit and visit in (span.visit, span.parent)]

    def open(self, visit: str, time: int) -> Span:
        taken = {span.id for span in self.spans}
        parts = [self.key, _escape(visit)] if visit else [self.key]
        times = [f"{to_datetime(time):{layout}}" for layout in ("%Y%m%dT%H", "%Y%m%dT%H%M%S")]
        endings = [*([[]] if visit else []), *([each] for each in times), [times[1], str(len(taken))]]
        ids = [_fit(":".join(parts + ending), 128) for ending in endings]
        span = Span(next((id_ for id_ in ids if id_ not in taken), ids[-1]), time, time - time % HOUR, visit)
        self.spans.append(span)
        return span

    def follow(self, visit: str, monitored: Collection[str]) -> list[Span]:
        """Bring the visit's stays into line with its moves."""
        own = [span for span in self.spans if span.course == visit]
        free = [
            span for span in self.spans if span.course is None and (not visit or span.visit in (visit, ""))
        ]
        followed: list[Span] = []
        whole = bool(visit) and not monitored
        # Those with a start choose first: a stay that both could claim has been admitted.
        every = [part for run in runs(self.moves[visit], monitored, bool(visit)) for part in _parts(run, own)]
        for run in sorted(every, key=lambda run: run.start is None):
            since, until = run.start or -math.inf, run.end or math.inf
            fitting = [
                span
                for span in own + free
                if span not in followed and span.meets(since, until, whole and span.visit == visit)
            ]
            if run.start is None and monitored:  # Being elsewhere can end a stay, and does nothing more.
                fitting = [span for span in fitting if span.first <= until]
                if not fitting:
                    continue
            span = fitting[0] if fitting else self.open(visit, run.start or run.end or 0)
            span.course, span.visit = visit, span.visit or visit
            span.start, span.end, span.unit = (
                run.start or span.start,
                run.end or span.end,
                span.unit or run.unit,
            )
            if span.end is not None and span.start is not None:
                span.start = min(span.start, span.end)
            followed.append(span)
        for span in own:
            if span not in followed and span.end is None:  # It was entered in error.
                span.end = max(span.last, span.first, span.begins)
                followed.append(span)
        return followed


def _parts(run: Run, spans: list[Span]) -> list[Run]:
    """The engine cannot take a discharge back. If the feed does, what follows it is a stay of its own."""
    if run.start is None:
        return [run]
    cuts = {
        span.end
        for span in spans
        if span.end is not None
        and (run.start < span.end or run.start == span.start)
        and (run.end is None or (span.end < run.end and any(each.start == span.end for each in spans)))
    }
    return [Run(start, end, run.unit) for start, end in pairwise([run.start, *sorted(cuts), run.end])]


def chart_key(site: str, patient: str) -> str:
    """Also the start of each of its stays' ids.

    >>> chart_key("north", "12:34")
    'north:12%3A34'
    """
    return f"{_fit(_escape(site), 24)}:{_fit(_escape(patient), 48)}"


def _escape(text: str) -> str:
    return re.sub(r"[\s:%\x00-\x1f\x7f-\x9f]", lambda match: quote(match[0]), text)


def _fit(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    return f"{text[: length - 17]}~{hashlib.blake2b(text.encode(), digest_size=8).hexdigest()}"
