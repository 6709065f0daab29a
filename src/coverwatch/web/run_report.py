"""The report of a replay."""

from __future__ import annotations

from coverwatch.evaluation.course import Course
from coverwatch.evaluation.replay import Run
from coverwatch.web.report import Report


def run_report(run: Run) -> Report:
    times, cohort = run.predictions["time"], run.timeline.cohort
    courses = [Course(name, dict(site.classes), {}, [], run.alerts) for name, site in run.sites.items()]
    return Report(
        cohort.name, "", 1 - run.policy.alpha, times[0], times[-1], courses, synthetic=cohort.synthetic
    )
