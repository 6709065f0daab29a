"""YAIB, PhysioNet 2012 and MIMIC-III."""

import shutil

import numpy as np
import polars as pl
import pytest

from coverwatch.datasets.read import read_cohort
from coverwatch.errors import CoverwatchError
from coverwatch.schema.tasks import SEPSIS
from tests.datasets.hours import hours_of, labels_of


def test_yaib_sepsis_gives_back_the_published_hourly_labels(data_dir):
    folder = data_dir / "yaib-demo/sepsis/eicu_demo"
    cohort = read_cohort(folder)
    assert (cohort.task, len(cohort), cohort.stays["onset_hour"].count()) == (SEPSIS, 896, 63)
    as_yaib = SEPSIS.model_copy(update={"onset_window": (-6, 6)})
    hours = np.split(cohort.hours, cohort.offsets[1:-1])
    classes = [
        as_yaib.hourly_classes(own, *label[1:]) for own, label in zip(hours, labels_of(cohort), strict=True)
    ]
    assert np.concatenate(classes).tolist() == pl.read_parquet(folder / "outc.parquet")["label"].to_list()
    published = pl.read_parquet(folder / "dyn.parquet").select("crea", pl.col("fio2") / 100).to_numpy()
    np.testing.assert_allclose(cohort.columns(["creatinine", "fio2"]), published, rtol=1e-6)


def test_yaib_joined_to_eicu(data_dir):
    folder, eicu = data_dir / "yaib-demo/los/eicu_demo", data_dir / "eicu-demo"
    assert read_cohort(folder).task is None
    with pytest.raises(CoverwatchError, match=r"no labels for mortality.*--eicu"):
        read_cohort(folder, "mortality")
    stays = read_cohort(folder, "mortality", eicu=eicu).stays
    first = stays.select("stay_id", "patient_id", "hospital", "region", "age", "label").row(0)
    assert first == ("141765", "002-1039", "59", "Midwest", 87, "survived")
    with pytest.raises(CoverwatchError, match="stays are not those of"):
        read_cohort(data_dir / "yaib-demo/los/mimic_demo", eicu=eicu)


@pytest.mark.parametrize(("cohort", "raw"), [("eicu_demo", "eicu-demo"), ("mimic_demo", "mimic-iii-demo")])
def test_deaths_in_the_unit_agree_with_yaibs(data_dir, cohort, raw):
    theirs = read_cohort(data_dir / "yaib-demo/mortality24" / cohort)
    both = theirs.stays.join(read_cohort(data_dir / raw, theirs.task).stays, "stay_id").drop_nulls(
        "label_right"
    )
    assert len(both) > 0.95 * len(theirs)
    assert (both["label"] == both["label_right"]).mean() > 0.95


def test_a_yaib_stay_with_blank_labels_is_not_negative(tmp_path):
    (folder := tmp_path / "sepsis").mkdir()
    (folder / "sta.csv").write_text("stay_id,age\n1,50\n2,60")
    (folder / "dyn.csv").write_text("stay_id,time,hr\n1,0,80\n2,0,90")
    (folder / "outc.csv").write_text("stay_id,time,label\n1,0,0\n2,0,NA")
    assert read_cohort(folder).stays["label"].to_list() == ["no_sepsis", None]


def test_one_table_of_a_yaib_cohort_asks_for_its_folder(data_dir):
    with pytest.raises(CoverwatchError, match="give the folder"):
        read_cohort(data_dir / "yaib-demo/sepsis/eicu_demo/dyn.parquet")


def test_a_selection_says_that_the_counts_are_for_all_stays(data_dir):
    cohort = read_cohort(data_dir / "eicu-demo", regions=["northeast"])
    assert cohort.notes[-1] == "Selected 143 of 2,330 stays; the reader's counts are for them all"


@pytest.mark.parametrize("place", ["other/mimic", "sepsis-study/aki"])
def test_hourly_labels_are_sepsis_only_if_a_folder_says_so(data_dir, tmp_path, place):
    folder = shutil.copytree(data_dir / "yaib-demo/sepsis/mimic_demo", tmp_path / place)
    with pytest.raises(CoverwatchError, match="no labels for sepsis"):
        read_cohort(folder, "sepsis")
    with pytest.raises(CoverwatchError, match="several data sets"):
        read_cohort(data_dir / "yaib-demo")


def test_mimic_agrees_with_yaib_on_carevue_and_metavision(data_dir):
    ours, theirs = (
        read_cohort(data_dir / "mimic-iii-demo"),
        read_cohort(data_dir / "yaib-demo/los/mimic_demo"),
    )
    assert (len(ours), ours.stays["age"].max()) == (136, 90)
    for name in set(theirs.variables) - {"age", "male"}:
        pairs = []
        for stay, id_ in enumerate(theirs.stays["stay_id"]):
            own = hours_of(ours, name, ours.stays["stay_id"].index_of(id_))
            pairs += [
                (own[hour], value) for hour, value in hours_of(theirs, name, stay).items() if hour in own
            ]
        assert np.median([abs(a - b) / max(abs(b), 1) for a, b in pairs]) < 0.05, name


MIMIC = {
    "ICUSTAYS": "SUBJECT_ID,HADM_ID,ICUSTAY_ID,FIRST_CAREUNIT,INTIME,OUTTIME\n"
    "1,10,100,MICU,2150-01-01 12:00:00,2150-01-02 12:00:00\n"
    "1,10,101,SICU,2150-01-05 00:00:00,2150-01-06 00:00:00",
    "ADMISSIONS": "SUBJECT_ID,HADM_ID,ADMITTIME,DEATHTIME,HOSPITAL_EXPIRE_FLAG\n1,10,2150-01-01 09:00:00,,0",
    "PATIENTS": "SUBJECT_ID,GENDER,DOB,DOD\n1,F,1850-01-01 00:00:00,2150-02-02 00:00:00",
    "CHARTEVENTS": "ICUSTAY_ID,ITEMID,CHARTTIME,STORETIME,VALUENUM,VALUEUOM,ERROR\n"
    "100,211,2150-01-01 12:45:00,2150-01-01 14:10:00,80,BPM,\n100,220045,2150-01-01 16:00:00,,99,bpm,1\n"
    "100,678,2150-01-01 12:00:00,,98.6,Deg. F,0\n,211,2150-01-01 12:00:00,,70,BPM,",
    "LABEVENTS": "HADM_ID,ITEMID,CHARTTIME,VALUENUM,VALUEUOM\n10,50813,2150-01-03 00:00:00,2.5,mmol/L",
    "DIAGNOSES_ICD": "HADM_ID,ICD9_CODE\n10,0389",
}


def test_mimic_by_its_schema(tmp_path):
    for name, text in MIMIC.items():
        (tmp_path / f"{name}.csv").write_text(text)
    cohort = read_cohort(tmp_path, "mortality_30d")
    assert labels_of(cohort) == [("100", "survived", None), ("101", "died", None)]
    found = [
        hours_of(cohort, name) for name in ("heart_rate", "temperature", "lactate", "age", "hours_before_icu")
    ]
    assert found == [{2: 80}, {0: 37}, {}, {0: 90}, {0: 3}]
    assert hours_of(cohort, "lactate", stay=1) == {0: 2.5}
    assert labels_of(read_cohort(tmp_path, "coded_sepsis"))[0] == ("100", "sepsis", None)
    (tmp_path / "ADMISSIONS.csv").unlink()
    with pytest.raises(CoverwatchError, match="lacks MIMIC-III's tables ADMISSIONS"):
        read_cohort(tmp_path)


STAY = (
    "Time,Parameter,Value\n00:00,RecordID,7\n00:00,Age,54\n00:00,Gender,-1\n00:00,ICUType,3\n"
    "00:07,HR,70\n00:37,HR,75\n01:00,pH,735\n01:00,Temp,-17.8\n25:10,NIMAP,92.5\n48:00,HR,-1\n48:00,K,4\n"
)


@pytest.fixture
def challenge(tmp_path):
    (tmp_path / "7.txt").write_text(STAY)
    (tmp_path / "Outcomes-a.txt").write_text("RecordID,SOFA,Survival,In-hospital_death\n7,1,30,0\n")
    return tmp_path


@pytest.mark.parametrize(
    "resave",
    [
        str,
        lambda text: "\ufeff" + text.replace(",", ";").replace(".", ",").replace("\n", "\r\n\r\n"),
        lambda text: text.replace("\n", ",\r"),
        lambda text: "Export\n" + text.replace(",", "\t").replace("25:10", "25:10:00").upper(),
    ],
)
def test_physionet_2012_by_its_schema(challenge, resave):
    (challenge / "7.txt").write_bytes(resave(STAY).encode())
    cohort = read_cohort(challenge)
    found = {name: hours_of(cohort, name) for name in cohort.variables if "icu" not in name}
    assert found == {"heart_rate": {0: 72.5}, "mean_bp": {25: 92.5}, "potassium": {48: 4}, "age": {0: 54}}
    assert (cohort.dropped, cohort.stays["unit"].item()) == ({"ph": 1, "temperature": 1}, "MICU")
    assert labels_of(cohort) + labels_of(read_cohort(challenge, "mortality_30d")) == [
        ("7", "survived", None),
        ("7", "died", None),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "8.txt: no header"),
        (STAY, "are both the stay 7"),
        (STAY + "noon,HR,80", "8.txt: a time is not"),
        (STAY + "01:00,HR,fast", "8.txt: a value is not a number"),
        (STAY + "01:00,Temp,37,5", "8.txt: a row has more than three"),
    ],
)
def test_a_bad_2012_file_is_named(challenge, text, cause):
    (challenge / "8.txt").write_text(text)
    with pytest.raises(CoverwatchError, match=cause):
        read_cohort(challenge)


def test_the_real_physionet_2012(data_dir):
    cohort = read_cohort(data_dir / "physionet2012")
    assert (len(cohort), (cohort.stays["label"] == "died").sum()) == (7_990, 1_122)
    assert list(hours_of(cohort, "heart_rate", cohort.stays["stay_id"].index_of("132539")).values())[:2] == [
        75,
        60,
    ]
    assert np.nanmedian(cohort.columns(["magnesium"])) == 2  # mg/dL: in mmol/L it would be near 0.8
