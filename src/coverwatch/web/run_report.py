"""The report of a replay, or of one stream under several policies."""

from __future__ import annotations

from collections.abc import Sequence

from coverwatch.evaluation.comparison import MEANINGS
from coverwatch.evaluation.response import Assessed
from coverwatch.schema.phrases import count
from coverwatch.schema.times import to_datetime
from coverwatch.simulation.schedule import START
from coverwatch.simulation.shifts import spell_duration
from coverwatch.web import run_tables
from coverwatch.web.report import Report
from coverwatch.web.run_findings import findings


def run_report(runs: Sequence[Assessed]) -> Report:
    first, run = runs[0], runs[0].run
    last_alerts = [each.run.alerts[-1].time for each in runs if each.run.alerts]
    placed = (
        "Each stay is drawn at its admission, so an alert, which needs its hours or label, comes later."
        if first.periods.by_admission
        else "Each hour is drawn when its set was issued, up to the last admission."
    )
    return Report(
        title=f"{'Three policies on' if len(runs) > 1 else 'Replay of'} {run.timeline.cohort.name}",
        about=_about(runs),
        target=run.target,
        start=to_datetime(START),
        end=max([to_datetime(first.periods.cuts[-1]), *last_alerts]),
        courses=[each.periods.course(each.name) for each in runs],
        compared="Policy",
        synthetic=run.timeline.cohort.synthetic,
        findings=findings(runs),
        shifts=[(response.began, "; ".join(response.shifts)) for response in first.responses],
        lead_tables=[run_tables.side_by_side(runs)] if len(runs) > 1 else [],
        chart_note=f"Time is simulated, from 2000-01-01. {placed}",
        tables=[
            *run_tables.shift_tables(runs),
            run_tables.overall_table(runs),
            run_tables.subgroup_table(runs),
            run_tables.set_size_table(runs),
            *([run_tables.site_table(runs)] if len(run.sites) > 1 else []),
            run_tables.unused_table(run),
        ],
    )


def _about(runs: Sequence[Assessed]) -> str:
    run = runs[0].run
    schedule, policy = run.timeline.schedule, run.policy
    labels = f"labelled {spell_duration(schedule.label_delay)} after discharge"
    if schedule.label_batch:
        labels += f" in batches {spell_duration(schedule.label_batch)} apart"
    if schedule.label_loss:
        labels += f", with {schedule.label_loss:.0%} of labels lost"
    kinds = [each.name for each in runs] if len(runs) > 1 else ["frozen" if policy.frozen else policy.preset]
    return (
        "Each hour, a patient gets a prediction set: the classes that cannot be ruled out. "
        "Coverage is how often that set holds the true class. "
        f"{count(len(run.timeline.cohort), 'stay')} ({count(len(run.predictions), 'hour')}) were admitted, "
        f"{schedule.admissions_per_hour:g} an hour, and {labels}. "
        f"Model: {run.model.task.name} {run.model.version}; seed {schedule.seed}. "
        f"The {'; the '.join(f'{kind} policy {MEANINGS[kind]}' for kind in kinds)}."
    )
