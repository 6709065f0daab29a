import numpy as np
import polars as pl
import pytest

from coverwatch.datasets.calibrating import calibrate_on
from coverwatch.datasets.read import read_cohort
from coverwatch.datasets.scores import kind_of, read_scores
from coverwatch.datasets.taxonomy_table import read_taxonomy
from coverwatch.errors import CoverwatchError
from coverwatch.schema.tasks import MORTALITY, SEPSIS

NAMES = {"n": "no_sepsis", "s": "sepsis", "x": "shock", "-": ""}


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "scores.csv").write_text(text, encoding="utf-8")
        return tmp_path / "scores.csv"

    return write


def stays(*labels, header="stay_id,hour,p_no_sepsis,p_sepsis,label", outputs="0.75,0.25"):
    """A stay for each string, with an hour for each letter."""
    rows = (f"s{i},{h},{outputs},{NAMES[c]}" for i, stay in enumerate(labels) for h, c in enumerate(stay, 1))
    return "\n".join([header, *rows])


def hourly(cohort):
    labels = cohort.stays.select("label", "onset_hour").rows()
    hours = np.split(cohort.hours, cohort.offsets[1:-1])
    return [
        np.full(len(own), -1) if label is None else cohort.task.hourly_classes(own, label, onset)
        for own, (label, onset) in zip(hours, labels, strict=True)
    ]


@pytest.mark.parametrize(
    ("task", "labels"),
    [
        (None, ["nnn", "nnss", "ss", "--", "n" + "s" * 40]),
        (None, ["nn", "ss"]),
        (SEPSIS, ["nnn", "nns", "s", "s" * 10, "n" + "s" * 10 + "--", "sss--", "--"]),
    ],
)
def test_stay_labels_give_back_the_hourly_ones(write, task, labels):
    cohort = read_cohort(write(stays(*labels)), task)
    assert ["".join("ns-"[k] for k in stay) for stay in hourly(cohort)] == labels
    assert (cohort.variables, kind_of(cohort.variables)) == (("p_no_sepsis", "p_sepsis"), "probabilities")


def test_the_onset_is_the_first_positive_hour_unless_the_task_says_otherwise(write):
    file = write(stays("nnss"))
    assert [read_cohort(file, task).stays["onset_hour"][0] for task in (None, SEPSIS)] == [3, 9]
    assert read_cohort(write(stays("nn", "ss"))).task.onset_window is None


@pytest.mark.parametrize(
    ("task", "labels", "message"),
    [
        (None, ["nsn"], "line 3: a label may change only once"),
        (None, ["ns", "ns", "sn"], "line 6: a label may change only once"),
        (None, ["n-n"], "line 3: .*only some of its hours"),
        (None, ["ns-"], "only some of its hours"),
        (SEPSIS, ["s" * 11], "line 12: .*more than the 10 hours"),
        (SEPSIS.model_copy(update={"onset_window": None}), ["ns"], "one class for each stay"),
        (MORTALITY, ["n"], "unknown class 'no_sepsis'; the classes are survived, died"),
    ],
)
def test_labels_that_a_stay_cannot_have_are_refused(write, task, labels, message):
    with pytest.raises(CoverwatchError, match=message):
        read_cohort(write(stays(*labels)), task)


@pytest.mark.parametrize(
    "text",
    [
        "Scores\n\nStay ID;Hour;P_no_sepsis;P_sepsis;Label\n"
        "007;2;0,5;0,5;SEPSIS\n;;;;\n007;1;0,75;0,25;No Sepsis\n",
        "stay_id,hour,p_sepsis,label\n007,1,0.25,no_sepsis\n007,2,0.5,sepsis",
        "STAY_ID,HOUR,P_NO_SEPSIS,P_SEPSIS,LABEL\n007,1,0.75,0.25,0\n007,2,0.5,0.5,1",
        "icustay_id,ICULOS,p_no_sepsis,p_sepsis,label\n007,1,75%,25.0%,0\n007,2,0.5,50 %,1",
        "stay_id,hour,p_sepsis,label\n007,1.0,0.25,0\n007,2.0,0.5,1",
        "stay_id,hour,p_sepsis,label\n007,1,0.25,FALSE\n007,2,0.5,TRUE",
    ],
)
@pytest.mark.parametrize("task", [None, SEPSIS])
def test_untidy_tables_read_as_a_tidy_one(write, text, task):
    cohort = read_cohort(write(text), task)
    assert (cohort.stays["stay_id"].to_list(), cohort.hours.tolist()) == (["007"], [1, 2])
    assert (cohort.values.tolist(), hourly(cohort)[0].tolist()) == ([[0.75, 0.25], [0.5, 0.5]], [0, 1])
    assert cohort.task.classes == SEPSIS.classes


def test_bad_rows_are_rejected_with_their_reason_and_counted(write):
    rows = [
        "0.5,0.5,a",
        "nan,0.5,a",
        "inf,0,a",
        ",,b",
        "oops,1,b",
        "0.2,0.2,a",
        "-1,2,a",
        "0.5,0.5,c",
        "0,1,NA",
    ]
    scores = read_scores(write("\n".join(["p_a,p_b,label", *rows])))
    assert (scores.outputs.tolist(), scores.labels.to_list()) == ([[0.5, 0.5], [0, 1]], ["a", None])
    assert scores.notes == (
        "Rows rejected: 4, first on line 3: an output is missing, NaN or infinite",
        "Rows rejected: 1, first on line 8: the probabilities are not between 0 and 1",
        "Rows rejected: 1, first on line 7: the probabilities do not add up to 1",
        "Rows rejected: 1, first on line 9: unknown class 'c'; the classes are a, b",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stay_id,hour,p_a,p_b\ns,1,1,0\ns,1,0,1", "line 3: this stay and hour have a row already"),
        ("stay_id,hour,p_a,p_b\ns,1.5,1,0", "line 2: hour must be a whole number"),
        ("stay_id,hour,p_a,p_b\ns,,1,0", "hour must be a whole number"),
        ("visit,hour,p_a,p_b\ns,1,1,0", "has the column hour, but none that is called stay_id"),
        ("stay_id,site,p_a,p_b\ns,A,1,0\ns,B,1,0", "two sites"),
        ("stay_id,p_a,p_b\n,1,0", "stay_id is blank"),
        ("stay_id,p_a,p_b\ns,70,30", "no row can be used: the probabilities are not between"),
        ("stay_id,p_a,p_A\ns,1,0", "letter case"),
        ("logit_a,label\n1,a\n2,b", "give a column for each class"),
        ("stay_id,score\ns,1", "no column is named p_<class>"),
        ("stay_id,p_a,p_b\ns,1,0", "no row has a known class"),
    ],
)
def test_a_table_that_cannot_be_used_says_why(write, text, message):
    with pytest.raises(CoverwatchError, match=message):
        calibrate_on(read_scores(write(text)))


def test_without_ids_each_row_is_a_stay_and_a_class_may_be_called_none(write):
    cohort = read_cohort(write("logit_none,logit_mild,label\n1,2,none\n3,4,mild"))
    assert (cohort.stays["label"].to_list(), cohort.hours.tolist()) == (["none", "mild"], [0, 0])


def test_a_trait_in_one_row_holds_for_its_stay(write):
    scores = read_scores(write("stay_id,p_a,p_b,age,gender\ns,1,0,> 89,F\nt,1,0,-4,\ns,1,0,,"))
    assert {name: values.to_list() for name, values in scores.traits.items()} == {
        "sex": ["female", "female", None],
        "age": [90, 90, None],
    }


def test_a_ratio_among_vitals_does_not_make_a_scores_table(write):
    cohort = read_cohort(write("stay_id,hour,heart_rate,p_f_ratio,label\ns,1,80,300,no_sepsis"))
    assert kind_of(cohort.variables) is None


def test_calibration_rows_are_whole_stays_in_random_order(write):
    rows = (f"s{stay},{hour},{stay + 0.1},{hour},a" for hour in (2, 0, 1) for stay in range(50))
    scores = read_scores(write("\n".join(["stay_id,hour,distance_a,distance_b,label", *rows])))
    distances, _, codes = calibrate_on(scores).calibration
    assert (codes.tolist(), distances[:, 1].tolist()) == (np.repeat(range(50), 3).tolist(), [0, 1, 2] * 50)
    assert sorted(distances[::3, 0]) == np.float32(np.arange(50) + 0.1).tolist() != distances[::3, 0].tolist()
    assert len(calibrate_on(scores, temperature="fit").calibration.stays) == 3 * 35


@pytest.mark.parametrize(
    "text",
    [
        "class,block,chapter\na,x,top\nB,y,top\nz,y,top\nc,,",
        "Chapter;Block;Code\ntop;x;a\ntop;y;b",
    ],
)
def test_a_taxonomy_table_may_run_either_way(write, text):
    assert read_taxonomy(write(text), "abc") == {"a": ("x", "top"), "b": ("y", "top")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,x\nb,x", "first row must name"),
        ("class,group\na,x\na,y", "line 3: .*other groups"),
        ("class\na", "column of groups"),
        ("class,group\nq,x", "none of the classes"),
    ],
)
def test_a_taxonomy_table_that_cannot_be_used_says_why(write, text, message):
    with pytest.raises(CoverwatchError, match=message):
        read_taxonomy(write(text), "abc")


def test_real_hourly_labels_come_back_exactly(data_dir):
    file = data_dir / "scores/sepsis_a.parquet"
    expected = (pl.read_parquet(file)["label"] == "sepsis").to_numpy()
    np.testing.assert_array_equal(np.concatenate(hourly(read_cohort(file, SEPSIS))), expected)
