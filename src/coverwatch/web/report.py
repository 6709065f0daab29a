"""``report.html``: a replay, a comparison or a period of the service, as one page that needs no network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from markupsafe import Markup

from coverwatch.evaluation.course import ALL_CLASSES, Course
from coverwatch.schema.messages import Alert, AlertKind
from coverwatch.web.charts import NARROW, WIDE, Frame, coverage_chart, incidents, set_size_chart, templates
from coverwatch.web.tables import Table, class_table, classes_by_concern

MAX_CLASS_CHARTS = 6

ALERT_KINDS: dict[AlertKind, str] = {
    "coverage_gap": "The sets that were issued hold the true class too seldom.",
    "calibration_drift": "The model's own thresholds would now fail, and recalibration is making up for it.",
    "set_size": "The sets have grown much larger, so they say less.",
    "input_drift": "The values of a variable, or how often it is measured, have moved.",
    "feed_silent": "Readings have stopped while stays are open.",
    "labels_stalled": "Labels have stopped, so coverage is not being checked.",
}


@dataclass(frozen=True)
class Report:
    title: str
    about: str
    """A sentence or two under the title."""
    target: float
    start: datetime
    end: datetime
    courses: Sequence[Course]
    """Several are shown side by side."""
    compared: str = "Site"
    """What the courses differ by."""
    synthetic: bool = False
    findings: Sequence[str] = ()
    """What a reader should know first, a sentence each."""
    shifts: Sequence[tuple[datetime, str]] = ()
    lead_tables: Sequence[Table] = ()
    """Shown before the charts."""
    chart_note: str = ""
    tables: Sequence[Table] = ()
    """Shown last."""

    @property
    def class_table(self) -> Table:
        return class_table(self.courses, self.target, self.compared)


def render_report(report: Report) -> str:
    return templates.get_template("report.html").render(
        report=report,
        charts=_charts(report),
        with_frozen=any(
            point.frozen is not None for c in report.courses for line in c.coverage.values() for point in line
        ),
        alert_tables=[_kind_table(report), _incident_table(report)],
    )


def _charts(report: Report) -> list[tuple[str, list[tuple[str, Markup]]]]:
    """Under each heading, a chart for each course, all on one scale."""
    courses = report.courses
    frame = Frame(report.start, report.end, report.shifts, WIDE if len(courses) == 1 else NARROW)
    gaps = {alert.class_name for course in courses for alert in course.alerts if alert.kind == "coverage_gap"}
    names = [
        ALL_CLASSES,
        *sorted(classes_by_concern(courses, report.target), key=lambda name: name not in gaps),
    ]
    rows = []
    for name in [name for name in names if any(name in c.coverage for c in courses)][:MAX_CLASS_CHARTS]:
        title = f"Coverage of {name or 'all classes together'}"
        lines = [course.coverage.get(name, []) for course in courses]
        every = [point for line in lines for point in line]
        charts = [
            (course.name, coverage_chart(title, line, report.target, frame, _about(course, name), every))
            for course, line in zip(courses, lines, strict=True)
        ]
        rows.append((title, charts))
    title, every = (
        "Mean number of classes in a set (fewer is better)",
        [p for c in courses for p in c.set_size],
    )
    rows.append(
        (title, [(c.name, set_size_chart(title, c.set_size, frame, _about(c, None), every)) for c in courses])
    )
    return rows


def _about(course: Course, class_name: str | None) -> list[Alert]:
    """A class's chart shows its own alerts, and that of set sizes those that concern no class."""
    if class_name == ALL_CLASSES:
        return [alert for alert in course.alerts if alert.class_name]
    return [alert for alert in course.alerts if alert.class_name == class_name]


def _kind_table(report: Report) -> Table:
    fired = [[firing.kind for firing, _ in incidents(course.alerts)] for course in report.courses]
    counts = [course.name for course in report.courses] if len(fired) > 1 else ["Incidents"] * len(fired)
    rows = [
        [kind, meaning, *(f"{each.count(kind):,}" for each in fired)] for kind, meaning in ALERT_KINDS.items()
    ]
    return Table("Alerts", ["Kind", "What it means", *counts], rows, text_columns=2)


def _incident_table(report: Report) -> Table:
    several = len(report.courses) > 1
    rows = [
        [
            *[course.name] * several,
            f"{firing.time:%Y-%m-%d %H:%M}",
            f"{resolved.time:%Y-%m-%d %H:%M}" if resolved else "still open",
            firing.kind,
            firing.message,
        ]
        for course in report.courses
        for firing, resolved in incidents(course.alerts)
    ]
    header = [*[report.compared] * several, "Fired (UTC)", "Resolved", "Kind", "What happened"]
    return Table("Incidents", header, rows, text_columns=len(header), shown=20)
