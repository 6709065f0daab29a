"""The eICU reader on SYNTHETIC files of the real schema: time and peak memory, then the same from the cache.

    python benchmarks/eicu_scale.py [ROWS]

ROWS is the size of vitalPeriodic, 30 million by default; the whole database has 147 million. As there, a
stay has 730 rows on average, and nurseCharting has as many rows again. No patient is behind any number.
Rows come in no order of stay or time, which is the reader's worst case.
"""

import gzip
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

ROWS_PER_STAY = 730
ROWS_PER_BLOCK = 1_000_000
LAST_MINUTE = 5 * ROWS_PER_STAY
MONITOR = (
    "vitalperiodicid patientunitstayid observationoffset temperature sao2 heartrate respiration cvp etco2 "
    "systemicsystolic systemicdiastolic systemicmean pasystolic padiastolic pamean st1 st2 st3 icp"
)
NURSE = [
    ("Heart Rate", "Heart Rate", 85),
    ("Respiratory Rate", "Respiratory Rate", 19),
    ("O2 Saturation", "O2 Saturation", 94),
    ("Temperature", "Temperature (F)", 99),
    ("Non-Invasive BP", "Non-Invasive BP Mean", 80),
    ("Glasgow coma score", "GCS Total", 10),
    *[("Pain Score/Goal", "Pain Score", 5)] * 4,
]
LABS = (
    "Base Excess=0,bicarbonate=24,FiO2=50,pH=7,paCO2=40,paO2=90,O2 Sat (%)=94,AST (SGOT)=30,BUN=20,"
    "alkaline phos.=80,calcium=9,chloride=100,creatinine=1,direct bilirubin=1,glucose=120,lactate=2,"
    "magnesium=2,phosphate=3,potassium=4,total bilirubin=1,troponin - I=1,Hct=30,Hgb=10,PTT=35,"
    "WBC x 1000=10,fibrinogen=300,platelets x 1000=200"
)
PATIENT = {
    "gender": "Female",
    "age": "> 89",
    "hospitalid": 1,
    "unittype": "MICU",
    "admissionweight": 70,
    "hospitaladmitoffset": -60,
    "unitdischargeoffset": LAST_MINUTE,
    "unitdischargestatus": "Alive",
    "hospitaldischargestatus": "Alive",
}
rng = np.random.default_rng(0)


def monitor(size, minutes):
    def around(usual, share):
        return pl.Series(usual + rng.integers(-5, 6, size)).set(pl.Series(rng.random(size) > share), None)

    filled = {
        "sao2": (94, 0.9),
        "heartrate": (85, 0.99),
        "respiration": (19, 0.87),
        "temperature": (37, 0.09),
    }
    filled |= {"systemicsystolic": (120, 0.19), "systemicdiastolic": (60, 0.19), "systemicmean": (80, 0.19)}
    filled |= {"etco2": (35, 0.03), "cvp": (10, 0.13), "st1": (0, 0.4), "st2": (0, 0.4), "st3": (0, 0.4)}
    columns = {name: around(*filled.get(name, (0, 0))) for name in MONITOR.split()[3:]}
    return {"observationoffset": minutes, **columns}


def nurse(size, minutes):
    kinds = pl.DataFrame(NURSE, ["label", "name", "usual"], orient="row")[rng.integers(len(NURSE), size=size)]
    return {
        "nursingchartoffset": minutes,
        "nursingchartentryoffset": minutes + rng.integers(0, 30, size),
        "nursingchartcelltypecat": pl.repeat("Vital Signs", size, eager=True),
        "nursingchartcelltypevallabel": kinds["label"],
        "nursingchartcelltypevalname": kinds["name"],
        "nursingchartvalue": kinds["usual"] + rng.integers(-5, 6, size),
    }


def lab(size, minutes):
    kinds = pl.DataFrame([lab.split("=") for lab in LABS.split(",")], ["name", "usual"], orient="row")
    kinds = kinds[rng.integers(len(kinds), size=size)]
    blank = pl.repeat(None, size, dtype=pl.String, eager=True)
    return {
        "labresultoffset": minutes,
        "labname": kinds["name"],
        "labresult": kinds["usual"],
        "labmeasurenamesystem": blank,
        "labmeasurenameinterface": blank,
        "labresultrevisedoffset": minutes + 40,
    }


def write(folder, rows):
    stays = rows // ROWS_PER_STAY
    ids = pl.DataFrame({"patientunitstayid": np.arange(stays) + 100_000})
    ids = ids.with_columns(uniquepid=pl.format("synthetic-{}", "patientunitstayid"))
    ids.with_columns(**{name: pl.lit(value) for name, value in PATIENT.items()}).write_csv(
        folder / "patient.csv"
    )
    for name, count, columns in (
        ("vitalPeriodic", rows, monitor),
        ("nurseCharting", rows, nurse),
        ("lab", rows // 4, lab),
    ):
        size = min(count, ROWS_PER_BLOCK)
        block = pl.DataFrame(columns(size, rng.integers(0, LAST_MINUTE, size)))
        with gzip.open(folder / f"{name}.csv.gz", "wb", compresslevel=1) as file:
            for start in range(0, count, size):
                keys = {
                    f"{name.lower()}id": np.arange(start, start + size),
                    "patientunitstayid": 100_000 + rng.integers(stays, size=size),
                }
                text = (
                    pl.DataFrame(keys).hstack(block).head(count - start).write_csv(include_header=not start)
                )
                file.write(text.encode())
        print(f"{name}: {count:,} synthetic rows, {(folder / f'{name}.csv.gz').stat().st_size >> 20} MiB")


def read(folder):
    from coverwatch.datasets.read import read_cohort

    cohort = read_cohort(folder)
    seconds, peak = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    rows, variables = cohort.values.shape
    print(f"{len(cohort):,} stays, {rows:,} x {variables} values: {seconds:.1f} s of CPU, peak {peak:.2f} GB")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--read"]:
        read(sys.argv[2])
    elif sys.argv[1:2] == ["--write"]:
        write(Path(sys.argv[2]), int(sys.argv[3]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            (data := Path(scratch, "synthetic-eicu")).mkdir()
            environment = os.environ | {"COVERWATCH_CACHE": scratch}
            # Each in a process of its own, so that the peak is the reader's alone.
            for step in ["--write", data, *(sys.argv[1:] or ["30000000"])], *[["--read", data]] * 2:
                subprocess.run([sys.executable, __file__, *step], env=environment, check=True)
