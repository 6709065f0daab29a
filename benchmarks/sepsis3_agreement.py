"""Sepsis-3 onsets derived from the raw eICU demo, against YAIB's labels for the same stays.

    python benchmarks/sepsis3_agreement.py

The demo has labs for few stays and lacks four tables that SOFA uses. The second row therefore gives the
rule YAIB's hourly labs, pressures and urine beside the raw drug tables: it shows the rule, not the demo.
The Glasgow coma score and ventilation are missing from both rows. A stay counts as septic if its onset
falls within YAIB's first seven days.
"""

import os
from pathlib import Path

import polars as pl

from coverwatch.datasets.eicu import measurements, sepsis3
from coverwatch.datasets.eicu.patients import Patients
from coverwatch.datasets.read import read_cohort
from coverwatch.datasets.readings import Tally, clean, lengthen
from coverwatch.datasets.source import Source, no_progress
from coverwatch.datasets.stays import numeric_ids, positions
from coverwatch.datasets.yaib import VARIABLES

DATA = Path(os.environ["COVERWATCH_DATA"])
WEEK = 168


def with_yaibs_values():
    source = Source(DATA / "eicu-demo")
    patients = Patients(source)
    ids = numeric_ids(patients.stays)
    files = {name: source.one(f"{name}.csv") for name in ("medication", "infusionDrug")}
    drugs = measurements.read(files, ids, patients.weights, Tally(), no_progress)
    columns = {name: VARIABLES[name] for name in ("map", "plt", "bili", "crea", "fio2")}
    columns |= {"po2": "pao2", "urine": "urine"}
    hours = pl.read_parquet(DATA / "yaib-demo/los/eicu_demo/dyn.parquet").select(
        positions(pl.col("stay_id").cast(float), ids), *columns, second=pl.col("time").dt.total_seconds()
    )
    readings = pl.concat([*drugs, clean(lengthen(hours, columns), Tally(), mixed_units=True)])
    derived = sepsis3.derive(readings, patients.deaths)
    stays = derived.with_columns(stay_id=patients.stays["stay_id"].gather(derived["stay"]))
    return sepsis3.labels(stays, files).stays


def report(title, ours):
    both = yaib.join(ours.drop_nulls("label"), "stay_id")
    theirs, derived = both["yaib"].is_not_null(), (both["onset_hour"] <= WEEK).fill_null(False)
    chance = theirs.mean() * derived.mean() + (1 - theirs.mean()) * (1 - derived.mean())
    kappa = ((theirs == derived).mean() - chance) / (1 - chance)
    gaps = (both["onset_hour"] - both["yaib"]).filter(theirs & derived).abs()
    counts = len(both), len(gaps), (theirs & ~derived).sum(), (derived & ~theirs).sum()
    print("", title, *counts, f"{kappa:.2f}", (gaps <= 6).sum(), "", sep=" | ")


yaib = read_cohort(DATA / "yaib-demo/sepsis/eicu_demo").stays.select("stay_id", yaib="onset_hour")
raw = read_cohort(DATA / "eicu-demo", "sepsis").stays.select("stay_id", "label", "onset_hour")
print(f"YAIB has {len(yaib)} stays, {yaib['yaib'].count()} of them septic")
print(
    " | Input | Stays labelled by both | Septic in both | YAIB only | Rule only | Kappa | Onsets within 6 h |"
)
report("The raw demo", raw)
report("YAIB's values with the raw drugs", with_yaibs_values())
