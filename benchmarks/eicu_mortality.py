"""Mortality, trained on PhysioNet 2012 and replayed on the eICU demo, by region and by hospital.

python -m benchmarks.eicu_mortality [MODEL]    # a folder that does not exist yet gets the trained model
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from benchmarks.eicu import ADMISSIONS_PER_HOUR, DATA, auroc_within, eicu_demo, fired
from benchmarks.model_data import print_table
from coverwatch.datasets.cohort import Cohort
from coverwatch.datasets.read import read_cohort
from coverwatch.datasets.training import train_on
from coverwatch.evaluation.comparison import policies
from coverwatch.evaluation.replay import replay
from coverwatch.evaluation.response import Assessed
from coverwatch.model.folder import Model
from coverwatch.schema.tasks import MORTALITY
from coverwatch.simulation.scenario import parse_shift
from coverwatch.simulation.schedule import Schedule
from coverwatch.simulation.timeline import Timeline
from coverwatch.streaming.policy import Policy
from coverwatch.web.run_findings import within
from coverwatch.web.run_tables import shift_tables, side_by_side

SWITCH = "switch region from=Midwest to=South"
"""The two regions with the most stays."""

SCHEDULE = Schedule(ADMISSIONS_PER_HOUR, shuffle=True)


def trained(folder: Path | None = None) -> Model:
    if folder and folder.exists():
        return Model.load(folder)
    model = train_on(read_cohort(DATA / "physionet2012", MORTALITY), MORTALITY)
    if folder:
        model.save(folder)
    return model


def across_regions(cohort: Cohort, model: Model) -> None:
    timeline = Timeline(cohort, model.variables, SCHEDULE, [parse_shift(SWITCH)])
    runs = [Assessed(name, replay(timeline, model, policy)) for name, policy in policies().items()]
    before = runs[0].responses[0].stays_before
    print(f"\n{SWITCH}: {before:,} stays, then {len(timeline.cohort) - before:,}")
    for table in side_by_side(runs), *shift_tables(runs):
        print_table(table.title, table.header, table.rows)
    print_table(
        "Alerts", ["Policy", "AUROC", "Fired"], ([r.name, auroc_within(r.run), fired(r.run)] for r in runs)
    )


def by_hospital(cohort: Cohort, model: Model) -> Iterator[list[str]]:
    """``cohort`` has each hospital as a site."""
    pooled = replace(cohort, stays=cohort.stays.with_columns(site=pl.lit("all")))
    for name, stays in {"Each hospital its own site": cohort, "One site": pooled}.items():
        run = replay(Timeline(stays, model.variables, SCHEDULE), model, Policy())
        sizes = [site.labelled_stays for site in run.sites.values()]
        yield [
            name,
            f"{min(sizes):,} to {max(sizes):,}" if len(sizes) > 1 else f"{sizes[0]:,}",
            f"{len(run.sites_on_shared_calibration)} of {len(run.sites)}",
            *(within(run.metrics.classes[each]) for each in ("died", "survived")),
            f"{run.metrics.mean_set_size:.2f}",
            f"{sum(alert.status == 'firing' for alert in run.alerts)}",
        ]


if __name__ == "__main__":
    model = trained(*map(Path, sys.argv[1:]))
    cohort = eicu_demo(MORTALITY)
    print(f"Model {model.version}: {len(cohort):,} stays, {(cohort.stays['label'] == 'died').sum()} deaths")
    across_regions(cohort, model)
    header = [
        "Sites",
        "Stays a site",
        "On shared calibration",
        "`died`",
        "`survived`",
        "Set size",
        "Incidents",
    ]
    print_table("All regions, default policy", header, by_hospital(eicu_demo(MORTALITY, "hospital"), model))
