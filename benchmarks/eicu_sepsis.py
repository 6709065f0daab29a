"""The shipped sepsis model, trained at one hospital, replayed on the eICU demo under the three policies.

python -m benchmarks.eicu_sepsis [MODEL]
"""

import sys
from collections.abc import Iterator

from benchmarks.eicu import ADMISSIONS_PER_HOUR, DATA, auroc_within, fired
from benchmarks.model_data import print_table
from coverwatch.datasets.cohort import Cohort
from coverwatch.datasets.read import read_cohort
from coverwatch.evaluation.comparison import policies
from coverwatch.evaluation.replay import replay
from coverwatch.model.folder import Model
from coverwatch.simulation.schedule import Schedule
from coverwatch.simulation.timeline import Timeline
from coverwatch.web.run_findings import within

ORDERS = 3
"""Only what a policy learns depends on the order of the stays, so the default is run in several."""


def rows(cohort: Cohort, model: Model) -> Iterator[list[str]]:
    for name, policy in policies().items():
        for seed in range(ORDERS if policy.recalibrates else 1):
            schedule = Schedule(ADMISSIONS_PER_HOUR, seed=seed, shuffle=True)
            run = replay(Timeline(cohort, model.variables, schedule), model, policy)
            metrics = run.metrics
            yield [
                f"{name}, order {seed + 1}" if policy.recalibrates else name,
                *(within(metrics.classes[each]) for each in ("sepsis", "no_sepsis")),
                f"{metrics.mean_set_size:.2f}",
                auroc_within(run),
                fired(run),
            ]


if __name__ == "__main__":
    model = Model.load(*sys.argv[1:])
    cohort = read_cohort(DATA / "yaib-demo/sepsis/eicu_demo", model.task)
    septic = (cohort.stays["label"] == "sepsis").sum()
    header = ["Policy", "`sepsis`", "`no_sepsis`", "Set size", "AUROC", "Alerts"]
    print_table(f"Model {model.version}: {len(cohort):,} stays, {septic} septic", header, rows(cohort, model))
