"""What each page shows. A function here turns a query into its template's variables."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from markupsafe import Markup

from coverwatch.consumers.attachment import Live
from coverwatch.errors import CoverwatchError
from coverwatch.model.folder import Model
from coverwatch.schema.messages import Alert
from coverwatch.streaming.status import HourView, IncidentStatus, StayView
from coverwatch.streaming.views import NotFoundError, Views
from coverwatch.web.charts import Frame, coverage_chart, set_size_chart
from coverwatch.web.dashboard.strips import Strips
from coverwatch.web.dashboard.wording import NEXT_STEPS
from coverwatch.web.live_report import course, last_day, midnight
from coverwatch.web.trust import LEVELS, brief, level_of_incidents, overall

SITES_PER_PAGE = 8
ROWS_PER_PAGE = 50
WARD_HOURS = 12
STAY_HOURS = 96
CHARTED_CLASSES = 4
HISTORY_DAYS = 365

Query = Mapping[str, str]
Context = dict[str, Any]


def text(query: Query, name: str) -> str:
    if not (value := query.get(name, "").strip()):
        raise CoverwatchError(f"{name} is missing")
    return value


def whole(query: Query, name: str) -> int | None:
    value = query.get(name, "").strip()
    if value and not (value.isdecimal() and len(value) < 10):
        raise CoverwatchError(f"{name} must be a whole number")
    return int(value) if value else None


def known_site(views: Views, query: Query) -> str:
    if (name := text(query, "site")) not in views.sites():
        raise NotFoundError(f"there is no site {name!r}")
    return name


@dataclass(frozen=True)
class Page:
    number: int
    count: int
    rows: slice

    @classmethod
    def of(cls, query: Query, total: int, size: int) -> Page:
        """A list can shrink under its reader, so a page past the end is the last one."""
        count = max(math.ceil(total / size), 1)
        number = min(whole(query, "page") or 1, count)
        return cls(number, count, slice((number - 1) * size, number * size))


def overview(live: Live, query: Query) -> Context:
    """Every site's incidents are read, and the figures of one page of sites."""
    views = live.views
    kinds = {site: {each.firing.kind for each in views.incidents(site)} for site in views.sites()}
    levels = {site: level_of_incidents(found) for site, found in kinds.items()}
    sites = sorted(levels, key=lambda site: LEVELS.index(levels[site] or "good"))
    page = Page.of(query, len(sites), SITES_PER_PAGE)
    briefs = [brief(live, site) for site in sites[page.rows]]
    briefs.sort(key=lambda each: LEVELS.index(each.verdict.level))
    levels = {site: levels[site] for site in sites}
    return {"briefs": briefs, "page": page, "levels": levels, "verdict": overall(levels, briefs)}


def site(live: Live, query: Query) -> Context:
    views, name = live.views, known_site(live.views, query)
    about = brief(live, name)
    asked = [views.model.task.find_class(query["class_name"])] if query.get("class_name") else []
    charted = asked or [each.name for each in about.classes[:CHARTED_CLASSES]]
    return {
        "site": name,
        "brief": about,
        "charted": charted,
        "charts": _charts(live, name, charted, with_sizes=True),
        "resolved": views.incidents(name, resolved=True, count=10),
        "versions": views.versions(name),
    }


def _charts(live: Live, name: str, classes: Sequence[str], with_sizes: bool) -> list[tuple[str, Markup]]:
    views = live.views
    if not (span := views.span(name)):
        return []
    last = last_day(live, [name])
    first = max(span[0], last - timedelta(HISTORY_DAYS - 1))
    past, frame = (
        course(views, name, first, last, classes),
        Frame(midnight(first), midnight(last + timedelta(1))),
    )

    def about(class_name: str | None) -> list[Alert]:
        return [alert for alert in past.alerts if alert.class_name == class_name]

    charts = []
    for each in classes:
        title, points = f"Coverage of {each}", past.coverage.get(each, [])
        charts.append((title, coverage_chart(title, points, 1 - views.policy.alpha, frame, about(each))))
    if with_sizes:
        title = "Classes in a set (fewer is better)"
        charts.append((title, set_size_chart(title, past.set_size, frame, about(None))))
    return charts


def ward(live: Live, query: Query) -> Context:
    views, name = live.views, known_site(live.views, query)
    about = brief(live, name)
    page = Page.of(query, about.status.open_stays, ROWS_PER_PAGE)
    stays = views.ward(name, page.rows.start, ROWS_PER_PAGE, WARD_HOURS)
    rows = [_ward_row(each, views.model.task.negative) for each in stays]
    return {"site": name, "brief": about, "stays": rows, "page": page, "span": WARD_HOURS}


def _ward_row(stay: StayView, negative: str | None) -> tuple[StayView, str, dict[int, HourView | None]]:
    """The stay, its likeliest class other than the negative one, and its last hours with their gaps."""
    shares, hours = stay.hours[-1].probabilities, {each.hour: each for each in stay.hours}
    top = max((name for name in shares if name != negative), key=shares.__getitem__)
    return (
        stay,
        top,
        {hour: hours.get(hour) for hour in range(stay.last_hour - WARD_HOURS + 1, stay.last_hour + 1)},
    )


def stay(live: Live, query: Query) -> Context:
    views, stay_id, hour = live.views, text(query, "id"), whole(query, "hour")
    # The chosen hour stays in view, with what came after it.
    found = views.stay(
        stay_id, STAY_HOURS, None if hour is None else max(hour + STAY_HOURS // 2, STAY_HOURS - 1)
    )
    if not found.hours:
        raise NotFoundError(f"the stay has no reading near hour {hour}")
    chosen = found.hours[-1] if hour is None else min(found.hours, key=lambda each: abs(each.hour - hour))
    explanation, prototypes = None, []
    if isinstance(views.model, Model):
        explanation = views.explain(stay_id, chosen.hour, query.get("class_name") or None)
        own = [each for each in explanation.prototypes if each.class_name == explanation.class_name]
        prototypes = own + explanation.prototypes[len(own) :][:1]
    return {
        "site": found.site,
        "brief": brief(live, found.site),
        "stay": found,
        "chosen": chosen,
        "explanation": explanation,
        "prototypes": prototypes,
        "strips": Strips(found, chosen, explanation),
    }


def incidents(live: Live, query: Query) -> Context:
    views = live.views
    sites = views.sites()
    opened = _newest_first([each for name in sites for each in views.incidents(name)])
    page = Page.of(query, len(opened), ROWS_PER_PAGE)
    resolved = views.latest_resolved(ROWS_PER_PAGE)
    return {"opened": opened[page.rows], "total": len(opened), "page": page, "resolved": resolved}


def _newest_first(found: list[IncidentStatus]) -> list[IncidentStatus]:
    return sorted(found, key=lambda each: each.firing.time, reverse=True)


def incident(live: Live, query: Query) -> Context:
    found = live.views.incident(text(query, "id"))
    alert = found.firing
    classes = [alert.class_name] if alert.class_name else []
    return {
        "site": alert.site,
        "incident": found,
        "next_step": NEXT_STEPS.get(alert.kind, ""),
        "charts": _charts(live, alert.site, classes, with_sizes=alert.kind != "coverage_gap"),
    }
