"""Facts about patients find their stays."""

from __future__ import annotations

from dataclasses import replace

from coverwatch.producers.gateway.chart import GAP, Chart, Span
from coverwatch.producers.gateway.directory import Directory, Drafts
from coverwatch.producers.gateway.facts import (
    Delivery,
    Diagnosis,
    Fact,
    Merge,
    Move,
    Person,
    Refusal,
    Remark,
    Result,
    Skip,
    UnusableError,
    Visit,
)
from coverwatch.producers.gateway.settings import FeedSettings
from coverwatch.producers.gateway.telling import Readings, Touched, tell
from coverwatch.schema.times import HOUR

MAX_VISITS = 500
MAX_MOVES = 500
"""For one patient and one visit, among those that are kept."""

_ELSEWHERE = "the patient was not in a monitored unit"
_ORDER = {Merge: 0, Person: 1, Visit: 2, Result: 3, Diagnosis: 4}


class Placer:
    """For one delivery."""

    def __init__(self, directory: Directory, settings: FeedSettings, now: int) -> None:
        self._drafts = Drafts(directory, settings.same_issuers)
        self._monitored = {unit.casefold() for unit in settings.units}
        self._now = now
        self._touched: Touched = {}
        self._readings: Readings = {}

    def place(self, said: Delivery, keep: int) -> Delivery:
        """What becomes of a delivery, which is itself left as it is. Charts are kept for ``keep`` seconds."""
        done = replace(said, remarks=list(said.remarks))
        for fact in sorted(said.facts, key=lambda fact: (_ORDER[type(fact)], getattr(fact, "time", 0))):
            try:
                self._take(fact, self._drafts.of(fact.subject))
            except UnusableError as error:
                done.remarks.append(Remark(fact.place, error.reason, str(error)))
        if done.atomic and done.refusals:
            return replace(done, messages=[], values=0)
        done.messages = said.messages + tell(self._touched, self._readings)
        done.values += sum(
            each.value is not None for some in self._readings.values() for each in some.values()
        )
        self._drafts.save(self._now, keep)
        return done

    def _take(self, fact: Fact, chart: Chart) -> None:
        match fact:
            case Result():
                spans = self._result(fact, chart)
            case Person():
                if fact.corrects:
                    chart.birth, chart.sex = fact.birth or chart.birth, fact.sex or chart.sex
                chart.birth, chart.sex, spans = chart.birth or fact.birth, chart.sex or fact.sex, chart.spans
            case Visit():
                spans = self._visit(fact, chart)
            case Diagnosis():
                spans = self._diagnosis(fact, chart)
            case Merge():
                spans = self._merge(self._drafts.of(fact.former), chart)
        for span in spans:
            self._touched[span.id] = fact.subject.site, chart, span
            if not isinstance(fact, Person):
                span.touched = self._now - self._now % HOUR

    def _result(self, result: Result, chart: Chart) -> list[Span]:
        visit, time = result.subject.visit, result.time
        if (span := chart.find(visit, time)) is None:
            if result.value is None:
                return []
            span = self._open(chart, visit, time, result.unit)
        if span.course is None:
            if result.unit and not self._watches(result.unit):
                raise UnusableError(Skip.OUTSIDE_STAY, _ELSEWHERE)
            span.visit, span.unit = span.visit or visit, span.unit or result.unit or None
        span.first, span.last = min(span.first, time), max(span.last, time - time % HOUR)
        values = self._readings.setdefault((time, span.id), {})
        if result.rank <= values.get(result.variable, result).rank:
            values[result.variable] = result
        return [span]

    def _open(self, chart: Chart, visit: str, time: int, unit: str) -> Span:
        """A stay whose admission has not been seen, if the moment can belong to one."""
        earlier = chart.of_visit(visit) if visit else chart.spans
        # A monitor goes on sending under a patient's name for a while after they have left.
        just_left = any(span.end is not None and 0 <= time - span.end <= GAP for span in earlier)
        if just_left or (visit and earlier and not self._monitored):
            raise UnusableError(
                Skip.OUTSIDE_STAY, "it is from after the discharge, or long before the admission"
            )
        if not self._watches(unit):
            if visit and not unit and visit not in chart.moves:
                raise UnusableError(
                    Refusal.IDENTITY, "the visit's unit is not known yet; send the visit first"
                )
            raise UnusableError(Skip.OUTSIDE_STAY, _ELSEWHERE)
        _check_room(len(chart.spans), MAX_VISITS, "stays")
        return chart.open(visit, time)

    def _watches(self, unit: str) -> bool:
        return not self._monitored or unit.casefold() in self._monitored

    def _visit(self, fact: Visit, chart: Chart) -> list[Span]:
        visit = fact.subject.visit
        if not visit and fact.moves and fact.moves[0].kind != "admit":
            current = chart.find("", fact.moves[0].time)
            visit = (current and current.course) or ""
        moves = [] if fact.whole else list(chart.moves.get(visit, ()))
        if fact.since and all(move.time < fact.since for move in moves):
            last = max(moves, key=lambda move: move.time, default=None)
            if last is None or last.kind == "discharge":
                moves.append(Move(fact.since, "admit"))
        moves = list({(move.time, move.kind): move for move in moves + fact.moves}.values())
        _check_room(len(moves), MAX_MOVES, "transfers in a visit")
        if visit not in chart.moves:
            if len(chart.moves) >= MAX_VISITS:  # A regular's visits to other units make room.
                courses = {span.course for span in chart.spans}
                chart.moves = {name: some for name, some in chart.moves.items() if name in courses}
            _check_room(max(len(chart.moves), len(chart.spans)), MAX_VISITS, "visits")
        chart.moves[visit] = moves
        spans = chart.follow(visit, self._monitored)
        for span in spans:
            span.parent = fact.parent or span.parent
        return spans

    def _diagnosis(self, fact: Diagnosis, chart: Chart) -> list[Span]:
        before = [span for span in chart.spans if fact.id in span.diagnoses]
        visit, after = fact.subject.visit, []
        if fact.label is not None:
            own = chart.of_visit(visit)
            if fact.onset is None:
                span = own[0] if len(own) == 1 else None
            else:
                coming = [span for span in own if fact.onset < span.begins]
                span = chart.find(visit, fact.onset) or min(
                    coming, key=lambda span: span.begins, default=None
                )
            if span is None:
                raise UnusableError(
                    Refusal.IDENTITY, "no one stay is known for this diagnosis; send the visit first"
                )
            _check_room(len(span.diagnoses), MAX_MOVES, "diagnoses in a stay")
            span.diagnoses[fact.id], after = (fact.label, fact.onset), [span]
        for span in before:
            if span not in after:
                del span.diagnoses[fact.id]
        if stranded := [span.id for span in before if not span.diagnoses]:
            self._touched |= {span.id: (fact.subject.site, chart, span) for span in after}
            raise UnusableError(
                Refusal.UNSUPPORTED,
                f"a label can only be replaced: send the right one for stay {stranded[0]}",
            )
        return before + after

    @staticmethod
    def _merge(former: Chart, chart: Chart) -> list[Span]:
        if former is not chart:
            chart.spans += former.spans
            for visit, moves in former.moves.items():
                chart.moves.setdefault(visit, []).extend(moves)
            chart.birth, chart.sex = chart.birth or former.birth, chart.sex or former.sex
            former.spans, former.moves, former.birth, former.sex = [], {}, "", None
            chart.formerly += [former.key, *former.formerly]
            former.merged_into, former.formerly = chart.key, []
        return chart.spans


def _check_room(count: int, limit: int, things: str) -> None:
    if count >= limit:
        raise UnusableError(Refusal.TOO_LARGE, f"a patient may have at most {limit} {things}")
