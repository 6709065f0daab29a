"""``coverwatch compare``."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from coverwatch.cli.data import DataOptions, data_options
from coverwatch.cli.options import SHIFTS_HELP, scenario_options, shared_policy_options


@click.command(epilog=SHIFTS_HELP)
@click.argument("data", type=click.Path(path_type=Path, exists=True))
@click.option(
    "--out", type=click.Path(path_type=Path, file_okay=False), required=True, help="The folder to write."
)
@click.option("--overwrite", is_flag=True, help="Replace a comparison that is already there.")
@scenario_options
@shared_policy_options
@data_options
def compare(
    data: Path, out: Path, overwrite: bool, model: Path | None, reading: DataOptions, **options: Any
) -> None:
    """Replay one stream under three policies, side by side.

    They are: frozen (no recalibration), the CMA paper's, and the default. The folder gets one report.html
    and summary.json for all, and a run folder for each.
    """
    from coverwatch.cli import running
    from coverwatch.evaluation.comparison import policies, summarise_all
    from coverwatch.evaluation.folder import check_free, write_comparison
    from coverwatch.simulation.timeline import Timeline
    from coverwatch.web.report import render_report
    from coverwatch.web.run_report import run_report

    scenario, named = running.take_scenario(options), policies(**running.take_policy(options))
    for folder in (out, *(out / name for name in named)):
        check_free(folder, overwrite)
    cohort, loaded = running.load(data, reading, model)
    timeline = Timeline(cohort, loaded.variables, scenario.schedule, scenario.shifts)
    running.show_shifts(timeline)
    runs = [
        running.run_and_write(timeline, loaded, policy, out / name, name) for name, policy in named.items()
    ]
    report = run_report(runs)
    write_comparison(out, summarise_all(runs), render_report(report))
    running.show_report(report, out)
