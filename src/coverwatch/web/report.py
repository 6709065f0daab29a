"""``report.html``: a run as one page that needs no network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from coverwatch.schema.messages import Alert

PERIODS = 24
MAX_CHARTS = 12


@dataclass(frozen=True)
class Chart:
    """Everything is placed on a unit square, with time along x."""

    title: str
    points: list[tuple[float, float]]
    ticks: list[tuple[float, str]]
    target: float | None
    marks: list[tuple[float, str]]


def _percent(share: float | None) -> str:
    return "no data yet" if share is None else f"{share:.1%}"


def render_report(
    summary: Mapping[str, Any],
    predictions: pl.DataFrame,
    alerts: Sequence[Alert],
    shifts: Sequence[datetime] = (),
) -> str:
    start, last = predictions.select(start=pl.col("time").min(), last=pl.col("time").max()).row(0)
    end = max([last, *(alert.time for alert in alerts)])
    span = max((end - start).total_seconds(), 1)
    x = (pl.col("time") - start).dt.total_seconds() / span
    periods = predictions.with_columns(x=x, period=(x * PERIODS).floor().clip(0, PERIODS - 1))

    def series(rows: pl.DataFrame, y: pl.Expr) -> list[tuple[float, float]]:
        return rows.group_by("period").agg(pl.col("x").mean(), y.mean()).sort("period").drop("period").rows()

    def marks(class_name: str | None) -> list[tuple[float, str]]:
        events: list[tuple[datetime, str]] = [
            (a.time, a.status) for a in alerts if a.class_name == class_name
        ]
        events += [(time, "shift") for time in shifts]
        return [((time - start).total_seconds() / span, text) for time, text in sorted(events)]

    classes = summary["classes"]
    charts = [
        Chart(
            f"Coverage of {name}",
            series(periods.filter(pl.col("label") == name), pl.col("covered")),
            [(share, f"{share:.0%}") for share in (0, 0.25, 0.5, 0.75, 1)],
            summary["target"],
            marks(name),
        )
        for name in sorted(classes, key=lambda name: -classes[name]["hours"])[:MAX_CHARTS]
        if classes[name]["hours"]
    ]
    sizes = series(periods, pl.col("set_size") / len(classes))
    ticks = [(share, f"{share * len(classes):g}") for share in (0, 0.5, 1)]
    charts.append(Chart("Mean set size", sizes, ticks, None, marks(None)))

    pages = Environment(loader=PackageLoader("coverwatch.web"), autoescape=True, undefined=StrictUndefined)
    pages.filters.update(percent=_percent, thousands="{:,}".format)
    return pages.get_template("report.html").render(
        run=summary, alerts=alerts, charts=charts, start=start, end=end
    )
