"""A stay's latest prediction, found by its id or by its patient."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, NamedTuple

from coverwatch.producers.gateway.chart import chart_key
from coverwatch.producers.gateway.directory import Directory
from coverwatch.producers.gateway.facts import Subject

if TYPE_CHECKING:
    from coverwatch.consumers.attachment import Live, Source
    from coverwatch.streaming.status import StayView


class Latest(NamedTuple):
    stay: StayView
    patient: str
    visit: str
    """Both are empty unless the stay came by FHIR or HL7."""
    alpha: float


class Predictions:
    def __init__(self, source: Callable[[], Source], same_issuers: Collection[str] = ()) -> None:
        """``source`` loads the model and torch, so it is not called until a prediction is asked for."""
        self._source, self._same_issuers = source, same_issuers

    def of_stay(self, stay_id: str) -> Latest | None:
        with self._source().open() as live:
            held = Directory(live.store).holder(stay_id)
            return _latest(live, stay_id, *((held[0].patient, held[1].visit) if held else ("", "")))

    def of_patient(self, who: Subject) -> Latest | None:
        """Of their last stay. An earlier one's prediction never stands in for it."""
        with self._source().open() as live:
            chart = Directory(live.store).look_up(chart_key(who.site, who.patient))
            if chart is None or not chart.issued_by(who.issuer, self._same_issuers):
                return None
            if not (spans := chart.of_visit(who.visit) if who.visit else chart.spans):
                return None
            span = max(spans, key=lambda span: span.begins)
            return _latest(live, span.id, chart.patient, span.visit)


def _latest(live: Live, stay_id: str, patient: str, visit: str) -> Latest | None:
    from coverwatch.streaming.views import NotFoundError

    try:
        return Latest(live.views.stay(stay_id, hours=1), patient, visit, live.views.policy.alpha)
    except NotFoundError:
        return None
