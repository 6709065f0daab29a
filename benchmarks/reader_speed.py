"""Each reader's CPU time on real data, beside the time to unpack the same files.

    POLARS_MAX_THREADS=1 python benchmarks/reader_speed.py

The tables "of your own" are PhysioNet 2019's hospital A, written out again in each layout.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from coverwatch.datasets.files import list_members
from coverwatch.datasets.read import read_cohort

DATA = Path(os.environ["COVERWATCH_DATA"])


def measure(title, path):
    start = time.process_time()
    size = sum(len(member.content()) for member in list_members(path))
    unpacked = time.process_time()
    cohort = read_cohort(path)
    seconds, values = time.process_time() - unpacked, int((~np.isnan(cohort.values)).sum())
    figures = (
        f"{len(cohort):,}",
        f"{values:,}",
        f"{size / 1e6:.0f}",
        f"{unpacked - start:.2f}",
        f"{seconds:.2f}",
    )
    print("", title, *figures, "", sep=" | ")
    return cohort


with tempfile.TemporaryDirectory() as scratch:
    os.environ["COVERWATCH_CACHE"] = scratch
    print(" | Source | Stays | Hourly values | MB unpacked | Unpacking, s | Reading, s |")
    cohort = measure("PhysioNet 2019, hospital A", DATA / "physionet2019/training_setA.tar.xz")
    measure("PhysioNet 2012", DATA / "physionet2012")
    measure("YAIB, `los/eicu_demo`", DATA / "yaib-demo/los/eicu_demo")
    measure("eICU demo", DATA / "eicu-demo")
    measure("eICU demo, from the cache", DATA / "eicu-demo")
    measure("MIMIC-III demo", DATA / "mimic-iii-demo")

    owners = np.repeat(np.arange(len(cohort)), cohort.lengths)
    wide = pl.DataFrame(cohort.values, cohort.variables, orient="row").fill_nan(None)
    wide = cohort.stays.select("stay_id", "label", "onset_hour")[owners].with_columns(
        *wide, hour=cohort.hours
    )
    wide.write_csv(Path(scratch, "wide.csv"))
    wide.write_parquet(Path(scratch, "wide.parquet"))
    wide.unpivot(cohort.variables, index=["stay_id", "hour"]).drop_nulls().write_csv(
        Path(scratch, "long.csv")
    )
    for title, name in ("wide CSV", "wide.csv"), ("wide Parquet", "wide.parquet"), ("long CSV", "long.csv"):
        again = measure(f"Your own, {title}", Path(scratch, name))
        assert np.nansum(again.values, dtype=float).round() == np.nansum(cohort.values, dtype=float).round()
