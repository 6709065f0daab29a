"""The messages that tell the engine what has changed about some stays."""

from __future__ import annotations

from contextlib import suppress
from datetime import date
from typing import Any

import msgspec

from coverwatch.producers.gateway.chart import Chart, Span
from coverwatch.producers.gateway.facts import Result
from coverwatch.schema.catalogue import CATALOGUE
from coverwatch.schema.times import to_datetime
from coverwatch.state.redis_outbox import Message

Touched = dict[str, tuple[str, Chart, Span]]
"""Stays by id, each with its site and chart."""
Readings = dict[tuple[int, str], dict[str, Result]]
"""By time and stay, and then by variable."""


def tell(touched: Touched, readings: Readings) -> list[Message]:
    """In the order that lets the engine revise an hour before a discharge closes it."""
    first: list[Message] = []
    last: list[Message] = []
    for site, chart, span in touched.values():
        begins = min(span.begins, span.end or span.begins)
        traits = {"age": _age(chart.birth, begins), "sex": chart.sex, "unit": span.unit}
        if span.start is not None or any(trait is not None for trait in traits.values()):
            first += _news(site, span, "admission", time=to_datetime(begins), **traits)
        if span.end is not None:
            last += _news(site, span, "discharge", time=to_datetime(span.end))
        if span.diagnoses:
            # Sepsis and then septic shock are one event, which began with the first.
            label, onset = min(span.diagnoses.values(), key=lambda each: (each[1] is None, each[1] or 0))
            last += _news(site, span, "label", label=label, onset=onset and to_datetime(onset))
    for (time, stay_id), results in readings.items():
        body = {"stay_id": stay_id, "site": touched[stay_id][0], "time": to_datetime(time)}
        values = {name: result.value for name, result in results.items() if result.value is not None}
        contents = {"withdrawn": [name for name in results if name not in values], "values": values}
        for name, content in contents.items():
            if content:
                first.append(("observations", stay_id, msgspec.json.encode(body | {name: content})))
    return first + last


def _news(site: str, span: Span, kind: str, **fields: Any) -> list[Message]:
    """The message, unless it says what the last one of its kind did."""
    payload = msgspec.json.encode({"type": kind, "stay_id": span.id, "site": site, **fields})
    if span.told.get(kind) == payload:
        return []
    span.told[kind] = payload
    return [("labels" if kind == "label" else "observations", span.id, payload)]


def _age(birth: str, time: int) -> float | None:
    """In whole years. A birth that is known to the year or the month is put in its middle."""
    with suppress(ValueError):
        born = date.fromisoformat(birth + {4: "-07-01", 7: "-15"}.get(len(birth), ""))
        day = to_datetime(time).date()
        years = day.year - born.year - ((day.month, day.day) < (born.month, born.day))
        if CATALOGUE["age"].low <= years <= CATALOGUE["age"].high:
            return years
    return None
