"""How each site stands, as read from the store."""

from __future__ import annotations

from pydantic import BaseModel

from coverwatch.streaming.site import ClassState, Site


class ClassStatus(BaseModel):
    """Totals over every judged hour of one class. The figures are ``None`` until there is one."""

    stays: int
    hours: int
    coverage: float | None
    coverage_interval: tuple[float, float] | None
    frozen_coverage: float | None
    """What the model's own thresholds would have covered."""
    mean_set_size: float | None
    alert_firing: bool


class SiteStatus(BaseModel):
    labelled_stays: int
    unlabelled_stays: int
    """Stays that expired without a label."""
    classes: dict[str, ClassStatus]


def _class_status(state: ClassState) -> ClassStatus:
    coverage = state.coverage
    return ClassStatus(
        stays=coverage.stays,
        hours=coverage.hours,
        coverage=coverage.rate,
        coverage_interval=coverage.interval,
        frozen_coverage=state.frozen_coverage.rate,
        mean_set_size=state.set_sizes / coverage.hours if coverage.hours else None,
        alert_firing=state.watch.firing,
    )


def site_status(site: Site) -> SiteStatus:
    return SiteStatus(
        labelled_stays=site.totals.labelled_stays,
        unlabelled_stays=site.totals.unlabelled_stays,
        classes={state.watch.class_name: _class_status(state) for state in site.classes},
    )
