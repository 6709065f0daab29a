"""On small synthetic tables in eICU's schema, and on the real demo."""

import gzip
import shutil
import stat

import numpy as np
import polars as pl
import pytest

from coverwatch.datasets import blocks, conversion
from coverwatch.datasets.read import read_cohort
from coverwatch.errors import CoverwatchError
from coverwatch.schema.tasks import Task
from tests.datasets.hours import hours_of, labels_of

COLUMNS = {
    "patient": "patientunitstayid,uniquepid,gender,age,hospitalid,unittype,hospitaladmitoffset,"
    "admissionweight,unitdischargeoffset,unitdischargestatus,hospitaldischargestatus,apacheadmissiondx",
    "hospital": "hospitalid,teachingstatus,region",
    "vitalPeriodic": "patientunitstayid,observationoffset,heartrate,temperature,sao2,respiration,etco2,"
    "systemicsystolic,systemicdiastolic,systemicmean",
    "vitalAperiodic": "patientunitstayid,observationoffset,noninvasivemean,noninvasivesystolic,"
    "noninvasivediastolic",
    "nurseCharting": "patientunitstayid,nursingchartoffset,nursingchartentryoffset,"
    "nursingchartcelltypevallabel,nursingchartcelltypevalname,nursingchartvalue",
    "lab": "patientunitstayid,labresultoffset,labresultrevisedoffset,labname,labresult,labmeasurenamesystem,"
    "labmeasurenameinterface",
    "respiratoryCharting": "patientunitstayid,respchartoffset,respchartentryoffset,respchartvaluelabel,"
    "respchartvalue",
    "intakeOutput": "patientunitstayid,intakeoutputoffset,cellpath,cellvaluenumeric",
    "medication": "patientunitstayid,drugstartoffset,drugstopoffset,drugname,drugordercancelled",
    "infusionDrug": "patientunitstayid,infusionoffset,drugname,drugrate",
    "diagnosis": "patientunitstayid,diagnosisoffset,icd9code",
}
PATIENTS = [
    "1,a,Female,> 89,7,MICU,-120,50,12000,Alive,Alive,Asthma",
    "2,a,Female,,7,CSICU,0,,600,Expired,Alive,Burn",
    "3,b,Unknown,40,8,SICU,0,,600,Alive,,",
]


@pytest.fixture
def write(tmp_path):
    def write(**tables):
        pressures = [f"{stay},0,80" for stay in "123"]
        usual = {"patient": PATIENTS, "hospital": ["7,t,West", "8,f,South"], "vitalAperiodic": pressures}
        for name, rows in (usual | tables).items():
            padded = [row + "," * (COLUMNS[name].count(",") - row.count(",")) for row in rows]
            (tmp_path / f"{name}.csv").write_text("\n".join([COLUMNS[name], *padded, ""]))
        return tmp_path

    return write


def test_stays_have_their_traits_and_one_site(write):
    cohort = read_cohort(write())
    assert cohort.stays.select(
        "patient_id", "age", "sex", "unit", "hospital", "region", "teaching"
    ).rows() == [
        ("a", 90, "female", "MICU", "7", "West", True),
        ("a", None, "female", "CSICU", "7", "West", True),
        ("b", 40, None, "SICU", "8", "South", False),
    ]
    statics = cohort.columns(["age", "male", "medical_icu", "hours_before_icu"])
    np.testing.assert_array_equal(statics, [[90, 0, 1, 2], [np.nan, 0, np.nan, 0], [40, np.nan, 0, 0]])
    assert cohort.stays["site"].n_unique() == 1
    assert any(
        note.startswith("eICU tables that are missing: vitalPeriodic, nurseCharting") for note in cohort.notes
    )


def test_hospitals_and_regions_select_stays_and_make_sites(write):
    folder = write()
    assert read_cohort(folder, regions=["south"]).stays["stay_id"].to_list() == ["3"]
    assert (
        read_cohort(folder, hospitals=["7"], site_by="hospital").stays["site"].to_list() == ["hospital-7"] * 2
    )
    with pytest.raises(CoverwatchError, match=r"no stay has the region 'Wets'; the data has .*West \("):
        read_cohort(folder, regions=["South", "Wets"])
    with pytest.raises(CoverwatchError, match="both"):
        read_cohort(folder, regions=["South"], hospitals=["7"])


def test_a_death_in_the_unit_is_a_death_and_the_contradiction_is_counted(write):
    cohort = read_cohort(write(), "mortality")
    assert cohort.stays["label"].to_list() == ["survived", "died", None]
    assert "Died in the unit yet alive at hospital discharge, counted as deaths: 1" in cohort.notes
    with pytest.raises(CoverwatchError, match="no labels for mortality_30d"):
        read_cohort(write(), "mortality_30d")


def test_temperatures_in_the_wrong_field_are_converted_and_impossible_ones_dropped(write):
    cells = [("F", 37), ("C", 98.6), ("F", 100.4), ("C", 560), ("C", "warm")]
    rows = [
        f"1,{60 * at},{60 * at},Temperature,Temperature ({unit}),{value}"
        for at, (unit, value) in enumerate(cells)
    ]
    cohort = read_cohort(write(nurseCharting=rows, vitalPeriodic=["1,300,,102.2"]))
    assert hours_of(cohort, "temperature") == {0: 37, 1: 37, 2: 38, 5: 39}
    assert (cohort.dropped, cohort.converted) == ({"temperature": 1}, {"temperature from [degF]": 3})
    assert "Values left out, not a number: 1" in cohort.notes


def test_values_from_before_admission_are_history_for_hour_0(write):
    labs = [
        "1,-600,-600,lactate,5",
        "1,-1,-1,lactate,3",
        "1,-1,-1,BUN,50",
        "1,30,30,BUN,20",
        "1,-600,70,Hct,30",
    ]
    cohort = read_cohort(write(lab=labs))
    assert [hours_of(cohort, name) for name in ("lactate", "bun", "hematocrit")] == [{0: 3}, {0: 20}, {1: 30}]


def test_a_value_is_seen_only_once_it_is_reported_or_charted(write):
    labs = ["1,45,130,lactate,4", "1,200,,lactate,2", "1,300,10,lactate,1", "2,590,610,lactate,9"]
    charted = [f"1,{observed},190,Heart Rate,Heart Rate,{rate}" for observed, rate in ((120, 70), (60, 99))]
    cohort = read_cohort(write(lab=labs, nurseCharting=charted))
    assert hours_of(cohort, "lactate") == {2: 4, 3: 2, 5: 1}
    assert hours_of(cohort, "heart_rate") == {3: 70}
    assert hours_of(cohort, "lactate", stay=1) == {}
    assert "Values left out, known only after the stay ended: 1" in cohort.notes


def test_lab_units(write):
    labs = [
        "1,0,0,magnesium,1.646,mg/dL,meq/L",
        "1,0,0,FiO2,0.4,%,%",
        "1,60,60,FiO2,50,%",
        "1,120,120,FiO2,1,%,lpm",
    ]
    cohort = read_cohort(write(lab=labs, respiratoryCharting=["1,180,180,FiO2,60%"]))
    assert (hours_of(cohort, "magnesium"), hours_of(cohort, "fio2")) == ({0: 2}, {0: 0.4, 1: 0.5, 3: 0.6})


def test_gzipped_zipped_and_in_any_case_and_block_size(write, tmp_path_factory, monkeypatch):
    monitor = [f"{1 + minute % 3},{minute},{60 + minute % 50},,97" for minute in range(600)]
    notes = [f'1,{minute},{minute},Note,Text,"two\n""lines"""' for minute in range(600)]
    folder, other = write(vitalPeriodic=monitor, nurseCharting=notes), tmp_path_factory.mktemp("other")
    for file in folder.iterdir():
        header, body = file.read_text().split("\n", 1)
        text = f"\ufeff{header.upper()}\n{body}".replace("\n", "\r\n")
        (other / f"{file.name.upper()}.gz").write_bytes(gzip.compress(text.encode()))
    expected = read_cohort(folder)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 5_000)
    monkeypatch.setattr(conversion, "STAYS_PER_SHELF", 1)
    monkeypatch.setattr(conversion, "READINGS_PER_GROUP", 1)
    shares = []
    cohort = read_cohort(
        shutil.make_archive(folder / "all", "zip", other), progress=lambda *step: shares.append(step)
    )
    np.testing.assert_array_equal(cohort.values, expected.values)
    assert (cohort.hours.tolist(), cohort.notes) == (expected.hours.tolist(), expected.notes)
    assert hours_of(cohort, "spo2", stay=2) == dict.fromkeys(range(10), 97)
    assert [share for step, share in shares if step == "Making hourly rows"] == pytest.approx(
        [1 / 3, 2 / 3, 1]
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("lab.csv", b"patientunitstayid,labname\n1,BUN\n", "lab.csv: no column is called labresultoffset"),
        (
            "lab.csv",
            f"{COLUMNS['lab']}\n1,soon,,BUN,3,,\n".encode(),
            "a cell of labresultoffset is not a number",
        ),
        (
            "lab.csv.gz",
            gzip.compress(COLUMNS["lab"].encode() + b"\n1,0,0,BUN,3,,")[:-9],
            "lab.csv.gz: cannot be read",
        ),
        ("lab.csv", f"{COLUMNS['lab']}\r1,0,0,BUN,3,,\r".encode(), "lab.csv: its lines end"),
        ("patient.csv", b"", "patient.csv: the file is empty"),
        ("lab.csv", b"", "lab.csv: the file is empty"),
        (
            "patient.csv",
            "\n".join([COLUMNS["patient"], *PATIENTS * 2]).encode(),
            "line 5: .* an earlier line",
        ),
    ],
    ids=["column", "number", "cut off", "line ends", "no patients", "empty", "twice"],
)
def test_a_damaged_table_is_named_and_nothing_is_cached(write, cache, name, content, cause):
    folder = write()
    (folder / name).write_bytes(content)
    with pytest.raises(CoverwatchError, match=cause):
        read_cohort(folder)
    assert not list(cache.glob("*"))


def test_the_cache_is_private_reused_and_never_stale(write, cache):
    def converts():
        steps = []
        cohort = read_cohort(folder, progress=lambda *step: steps.append(step))
        pressures = hours_of(cohort, "mean_bp")
        cohort.values[:] = 0  # must not reach the cache
        return bool(steps), pressures

    folder = write()
    assert [converts(), converts()] == [(True, {0: 80}), (False, {0: 80})]
    file = folder / "vitalAperiodic.csv"
    file.write_text(file.read_text().replace("80", "81"))
    assert converts() == (True, {0: 81})
    (entry,) = cache.iterdir()
    assert {stat.S_IMODE(path.stat().st_mode) for path in (cache, entry)} == {0o700}
    (entry / "values.f32").write_bytes(b"cut off!")
    assert converts() == (True, {0: 81})


def test_a_cache_that_cannot_be_made_is_explained(write, monkeypatch):
    monkeypatch.setenv("COVERWATCH_CACHE", str(write() / "patient.csv"))
    with pytest.raises(CoverwatchError, match="set COVERWATCH_CACHE"):
        read_cohort(write())


COURSE = ["1,1800,6120,VANCOMYCIN 1 G IV,No"]
"""From hour 30, for 72 hours."""
URINE = "flowsheet|Flowsheet Cell Labels|I&O|Output (ml)|Urine"


@pytest.mark.parametrize(
    ("tables", "onset"),
    [
        ({"lab": ["1,2400,2520,platelets x 1000,99"]}, 40),
        ({"lab": ["1,2400,2400,platelets x 1000,100"]}, None),
        ({"lab": ["1,1020,1020,total bilirubin,1.2", "1,2400,2400,creatinine,1.2"]}, 40),
        ({"lab": ["1,1000,1000,total bilirubin,1.2", "1,2400,2400,creatinine,1.2"]}, None),  # a day apart
        ({"lab": ["1,3240,3240,creatinine,2"]}, 54),
        ({"lab": ["1,3300,3300,creatinine,2"]}, None),  # after the window
        ({"lab": [f"1,{minute},{minute},creatinine,6" for minute in range(0, 6000, 600)]}, None),  # no rise
        ({"lab": ["1,2400,2400,paO2,80"], "respiratoryCharting": ["1,2350,2350,FiO2,40"]}, 40),
        ({"lab": ["1,2400,2400,paO2,80"]}, None),
        ({"nurseCharting": ["1,2400,2400,Glasgow coma score,GCS Total,12"]}, 40),
        ({"infusionDrug": ["1,2400,Norepinephrine (ml/hr),9"]}, 40),
        ({"infusionDrug": ["1,2400,Norepinephrine (ml/hr),0", "1,2400,Phenylephrine,5"]}, None),
        ({"intakeOutput": [f"1,{minute},{URINE},50" for minute in range(0, 3000, 360)]}, 24),
        ({"intakeOutput": [f"1,{minute},{URINE},200" for minute in range(0, 3000, 360)]}, None),
    ],
)
def test_the_onset_is_the_first_rise_of_two_points_around_a_course_of_antibiotics(write, tables, onset):
    cohort = read_cohort(write(medication=COURSE, **{"lab": ["1,0,0,creatinine,1"], **tables}), "sepsis")
    assert labels_of(cohort) == [
        ("1", "sepsis" if onset else "no_sepsis", onset),
        ("2", None, None),
        ("3", None, None),
    ]


@pytest.mark.parametrize(
    ("orders", "label"),
    [
        (["2,60,60,cefepime,No"], "sepsis"),  # dies within the day
        (["1,60,60,cefepime,No"], "no_sepsis"),
        ([f"1,{minute},{minute},Zosyn,No" for minute in (60, 1500, 2940)], "sepsis"),
        ([f"1,{minute},{minute},Zosyn,No" for minute in (60, 1501, 2941)], "no_sepsis"),
        (["1,60,6000,cefepime,Yes"], "no_sepsis"),
        (["1,60,6000,ciprofloxacin ophthalmic,No", "1,60,6000,heparin,No"], "no_sepsis"),
    ],
)
def test_only_lasting_antibiotics_are_a_suspicion(write, orders, label):
    cohort = read_cohort(
        write(medication=orders, lab=[f"{stay},300,300,creatinine,3" for stay in "12"]), "sepsis"
    )
    assert cohort.stays["label"].drop_nulls().to_list() == [label]
    assert "respiration (needs PaO2 in lab); coagulation" in cohort.notes[-1]


def test_a_stay_without_labs_is_not_called_free_of_sepsis(write):
    cohort = read_cohort(write(medication=COURSE), "sepsis")
    assert cohort.stays["label"].count() == 0


def test_a_code_gives_a_class_but_never_an_onset(write):
    folder = write(diagnosis=['1,300,"785.52, R65.21"', '2,10,"995.93, R65.10"'])
    cohort = read_cohort(folder, "coded_sepsis")
    assert labels_of(cohort) == [("1", "sepsis", None), ("2", "no_sepsis", None), ("3", None, None)]
    assert cohort.task.onset_window is None
    with pytest.raises(CoverwatchError, match="needs eICU's table medication"):
        read_cohort(folder, "sepsis")


def test_a_model_from_elsewhere_keeps_its_own_diagnoses(write):
    assert read_cohort(write(), "diagnosis").task == Task(name="diagnosis", classes=("Asthma", "Burn"))
    cohort = read_cohort(write(), task := Task(name="diagnosis", classes=("Gout", "ASTHMA")))
    assert (cohort.task, cohort.stays["label"].to_list()) == (task, ["ASTHMA", None, None])
    assert "Stays whose class the task lacks, left unlabelled: 1" in cohort.notes


def test_the_real_demo(data_dir):
    cohort = read_cohort(data_dir / "eicu-demo", "diagnosis")
    assert (len(cohort), len(cohort.task.classes)) == (2_330, 236)
    assert cohort.task.taxonomy["Pneumonia, aspiration"] == ("Respiratory",)
    assert max(map(len, cohort.task.classes)) <= 128
    stay = cohort.stays["stay_id"].index_of("141764")
    cuff = pl.read_csv(data_dir / "eicu-demo/vitalaperiodic.csv.gz", columns=[1, 2, 3]).filter(
        patientunitstayid=141764
    )
    medians = cuff.group_by(pl.col("observationoffset") // 60).agg(pl.col("noninvasivesystolic").median())
    assert hours_of(cohort, "systolic_bp", stay) == dict(medians.rows())
    west = read_cohort(data_dir / "eicu-demo", "diagnosis", regions=["West"])
    assert (west.task, len(west)) == (cohort.task, len(cohort.where(pl.col("region") == "West")))
