"""The report for a period of a running service."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from datetime import UTC, date, datetime, time, timedelta

from coverwatch.consumers.attachment import Live
from coverwatch.errors import CoverwatchError
from coverwatch.evaluation.course import Course
from coverwatch.schema.times import to_datetime
from coverwatch.simulation.ward import SITE as SYNTHETIC_SITE
from coverwatch.streaming.views import Views
from coverwatch.web.report import Report
from coverwatch.web.tables import Table, below_target, percent
from coverwatch.web.trust import some

DEFAULT_DAYS = 30
MAX_POINTS = 60
STAYS_PER_POINT = 40

_WHOLE = 10**7


def is_synthetic(views: Views, sites: Collection[str]) -> bool:
    return views.model.synthetic or SYNTHETIC_SITE in sites


def midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def last_day(live: Live, sites: Collection[str]) -> date:
    """Today, unless all figures are long past, as those of replayed stays are."""
    today = to_datetime(live.now).date()
    latest = max((span[1] for site in sites if (span := live.views.span(site))), default=today)
    return max(latest, today) if (today - latest).days < DEFAULT_DAYS else latest


def course(views: Views, site: str, first: date, last: date, charted: Collection[str] = ()) -> Course:
    """A point for every few days, so that each rests on enough stays. ``charted`` limits the classes."""
    whole = views.history(site, first, last, _WHOLE, charted)
    classes, days = (
        (whole[0].classes, (whole[0].last_day - whole[0].first_day).days + 1) if whole else ({}, 1)
    )
    stays = sum(each.stays for each in classes.values())
    points = min(max(stays // STAYS_PER_POINT, 4), MAX_POINTS)
    periods = views.history(site, first, last, math.ceil(days / points), charted)
    incidents = [
        each
        for each in views.incidents(site) + views.incidents(site, resolved=True)
        if each.firing.time.date() <= last and (each.resolved is None or each.resolved.time.date() >= first)
    ]
    return Course.of_history(site, classes, periods, incidents)


def live_report(live: Live, sites: Sequence[str], first: date | None, last: date | None) -> Report:
    """Without dates, it covers the 30 days up to ``last_day``."""
    if any(not 1971 <= day.year < 9999 for day in (first, last) if day):
        raise CoverwatchError("a period must lie between the years 1971 and 9998")
    if first and last and first > last:
        raise CoverwatchError(f"the period begins on {first}, after its end on {last}")
    views = live.views
    last = last or max(last_day(live, sites), first or date.min)
    first = first or last - timedelta(DEFAULT_DAYS - 1)
    courses = [course(views, site, first, last) for site in sites]
    target = 1 - views.policy.alpha
    changes = [
        [site, f"{each.time:%Y-%m-%d %H:%M}", each.cause, each.detail, str(each.number)]
        for site in sites
        for each in views.versions(site)
        if each.cause != "consolidation" and first <= each.time.date() <= last
    ]
    header = ["Site", "Time (UTC)", "Change", "Detail", "Version"]
    return Report(
        title=f"{sites[0] if len(sites) == 1 else f'{len(sites):,} sites'}, {first} to {last}",
        about=f"The live service, with model {views.model.version} and a target of {percent(target)}.",
        target=target,
        start=midnight(first),
        end=midnight(last + timedelta(1)),
        courses=courses,
        synthetic=is_synthetic(views, sites),
        findings=_findings(views, courses, target),
        chart_note="A stay counts on the day it ended, once it is labelled, so the last days may be partial.",
        tables=[Table("Changes of model", header, changes, text_columns=4)] if changes else [],
    )


def _findings(views: Views, courses: Sequence[Course], target: float) -> list[str]:
    cells = {f"{name} at {c.name}": figures for c in courses for name, figures in c.classes.items()}
    low = [name for name, figures in cells.items() if below_target(figures, target)]
    if not cells:
        coverage = "No stay that ended in this period has a label, so its coverage is not known."
    elif low:
        coverage = f"Over the whole period, coverage was below target for {some(low, 3)}."
    else:
        coverage = "Over the whole period, no class was shown to be below target."
    during = sum(alert.status == "firing" for each in courses for alert in each.alerts)
    still = sum(len(views.incidents(each.name)) for each in courses)
    return [coverage, f"Incidents open at some time in the period: {during:,}. Open now: {still:,}."]
