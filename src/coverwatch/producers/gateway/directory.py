"""Who is who: the patients' charts, kept in the store so that they outlast the gateway."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import msgspec

from coverwatch.producers.gateway.chart import Chart, Span, chart_key
from coverwatch.producers.gateway.facts import Refusal, Subject, UnusableError
from coverwatch.state.contract import Store

MAX_ID_LENGTH = 256

_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Chart).decode


class Directory:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.table = store.table("chart", Chart.load)

    def look_up(self, key: str) -> Chart | None:
        chart = self.table.peek([key]).get(key)
        return self.look_up(chart.merged_into) if chart and chart.merged_into else chart

    def holder(self, stay_id: str) -> tuple[Chart, Span] | None:
        chart = self.look_up(":".join(stay_id.split(":")[:2]))
        return next(((chart, span) for span in chart.spans if span.id == stay_id), None) if chart else None

    def fetch(self, subjects: Iterable[Subject]) -> None:
        """Read many charts in one round trip, ahead of their use."""
        self.table.get({chart_key(each.site, each.patient[:MAX_ID_LENGTH]) for each in subjects})

    def expire(self, now: int) -> None:
        self.store.edit(lambda: self.table.delete(self.table.due(now)))

    def erase(self, stay_id: str) -> bool:
        """Forget a stay, and with a patient's last one their numbers, birth date and sex. Was it known?"""

        def change() -> bool:
            if (held := self.holder(stay_id)) is None:
                return False
            chart = self.table.get([held[0].key])[held[0].key]
            chart.spans = [span for span in chart.spans if span.id != stay_id]
            courses = {span.course for span in chart.spans}
            chart.moves = {visit: moves for visit, moves in chart.moves.items() if visit in courses}
            if chart.spans:
                self.table.put({chart.key: chart})
            else:
                # A number that has expired since the merge may have a chart of its own again.
                merged = [key for key, each in self.table.get(chart.formerly).items() if each.merged_into]
                self.table.delete([chart.key, *merged])
            return True

        return self.store.edit(change)


class Drafts:
    """Copies of the charts that one delivery concerns. The directory changes only when they are saved."""

    def __init__(self, directory: Directory, same_issuers: Collection[str]) -> None:
        self._table = directory.table
        self._same = same_issuers
        self._before: dict[str, bytes] = {}
        self.charts: dict[str, Chart] = {}

    def of(self, subject: Subject) -> Chart:
        """The subject's chart, unless there is a sign that it is someone else's."""
        if max(len(subject.patient), len(subject.visit), len(subject.issuer)) > MAX_ID_LENGTH:
            raise UnusableError(
                Refusal.TOO_LARGE, f"an identifier may have at most {MAX_ID_LENGTH} characters"
            )
        chart = self._draft(chart_key(subject.site, subject.patient), subject.patient)
        if not chart.issued_by(subject.issuer, self._same):
            raise UnusableError(
                Refusal.IDENTITY,
                f"this site has the patient's number from {chart.issuer!r}, not {subject.issuer!r}; "
                "give each hospital its own site, or list both in same_issuers",
            )
        chart.issuer = chart.issuer or subject.issuer
        while chart.merged_into:
            chart = self._draft(chart.merged_into, subject.patient)
        if not (chart.birth.startswith(subject.birth) or subject.birth.startswith(chart.birth)):
            raise UnusableError(
                Refusal.IDENTITY, "this site has another date of birth for the patient's number"
            )
        return chart

    def _draft(self, key: str, patient: str) -> Chart:
        if key not in self.charts:
            self._before[key] = _encode(self._table.get([key]).get(key) or Chart(key, patient))
            self.charts[key] = _decode(self._before[key])
        return self.charts[key]

    def save(self, now: int, keep: int) -> None:
        """Most readings change nothing, and write nothing."""
        changed = {key: chart for key, chart in self.charts.items() if _encode(chart) != self._before[key]}
        for chart in changed.values():
            old = [span for span in chart.spans if span.touched + keep < now]
            chart.spans = [span for span in chart.spans if span not in old]
            for visit in {span.course for span in old} - {span.course for span in chart.spans}:
                chart.moves.pop(visit or "", None)
            chart.due = now + keep
        self._table.put(changed)
