"""The raw eICU reader against YAIB's hourly values, on the stay-hours of the demo that both have.

    python benchmarks/eicu_agreement.py

Each of YAIB's values is put under the first heading that fits it:

same        The reader has the same value, to 0.1%, in the same hour.
later       It has, if lab results count from the draw, as in YAIB. The reader waits for the report.
merged      The plain median of the hour's raw rows gives YAIB's value. The reader keeps one reading a
            minute, lets history stand in hour 0, and ends a stay at the minute of discharge.
unit        Magnesium sent in mEq/L. 1 mEq/L is 1.215 mg/dL: the reader multiplies by that, and YAIB divides.
no table    A variable that YAIB also takes from vitalPeriodic or respiratoryCharting. The demo lacks both,
            so this cause is presumed and not checked.
other       None of these.
"""

import os
from pathlib import Path

import numpy as np
import polars as pl

from coverwatch.datasets.eicu import measurements
from coverwatch.datasets.eicu.patients import Patients
from coverwatch.datasets.hourly import hourly_cohort
from coverwatch.datasets.read import read_cohort
from coverwatch.datasets.readings import Tally
from coverwatch.datasets.source import Source, no_progress
from coverwatch.datasets.stays import numeric_ids, with_statics
from coverwatch.schema.catalogue import CATALOGUE

DATA = Path(os.environ["COVERWATCH_DATA"])
KEYS = ["stay_id", "hour", "variable"]
PRESSURES = ["systolic_bp", "mean_bp", "diastolic_bp"]


def cells(cohort, name):
    wide = pl.DataFrame(cohort.values, cohort.variables, orient="row").with_columns(
        stay_id=cohort.stays["stay_id"].gather(np.repeat(np.arange(len(cohort)), cohort.lengths)),
        hour=cohort.hours,
    )
    dynamic = [name for name in cohort.variables if not CATALOGUE[name].static]
    return wide.unpivot(dynamic, index=KEYS[:2], value_name=name).drop_nans(name)


source = Source(DATA / "eicu-demo")
patients = Patients(source)
stays = with_statics(patients.stays, Tally())
files = {name: source.one(f"{name}.csv") for name in ("vitalAperiodic", "lab")}
readings = pl.concat(measurements.read(files, numeric_ids(stays), patients.weights, Tally(), no_progress))
at_draw = hourly_cohort("", stays, readings.with_columns(second="taken"), Tally())
plain = readings.group_by(
    pl.col("variable").cast(str),
    stay_id=stays["stay_id"].gather(readings["stay"]),
    hour=pl.col("taken").cast(int) // 3600,
).agg(plain=pl.col("value").median())

ours = cells(read_cohort(DATA / "eicu-demo"), "ours")
with_labs = ours.filter(~pl.col("variable").is_in(PRESSURES))["stay_id"].implode()
table = cells(read_cohort(DATA / "yaib-demo/los/eicu_demo"), "yaib").filter(
    pl.col("variable").is_in(ours["variable"].unique().implode()),
    pl.col("variable").is_in(PRESSURES) | pl.col("stay_id").is_in(with_labs),
)
for other in ours, cells(at_draw, "at_draw"), plain:
    table = table.join(other, KEYS, "left")


def agrees(column, times=1):
    return pl.col(column).is_close(pl.col("yaib") * times, rel_tol=1e-3)


causes = {
    "same": agrees("ours"),
    "later": agrees("at_draw"),
    "merged": agrees("plain"),
    "unit": (pl.col("variable") == "magnesium") & agrees("plain", times=1.215**2),
    "no table": pl.col("variable").is_in([*PRESSURES, "fio2"]),
    "other": pl.lit(True),
}
table = table.with_columns(
    cause=pl.coalesce(pl.when(test).then(pl.lit(name)) for name, test in causes.items())
)
group = (
    pl.when(pl.col("variable").is_in([*PRESSURES, "fio2"]))
    .then("variable")
    .otherwise(pl.lit("all other labs"))
)
both = pl.col("ours").is_not_null()
summary = table.group_by(group).agg(
    pl.len().alias("YAIB's"),
    both.sum().alias("in both"),
    *((pl.col("cause") == name).sum().alias(name) for name in causes),
)
with pl.Config(
    tbl_formatting="MARKDOWN",
    tbl_cols=-1,
    tbl_rows=-1,
    tbl_hide_column_data_types=True,
    tbl_hide_dataframe_shape=True,
    tbl_width_chars=120,
):
    print(summary.sort("variable"))
