import gzip
import shutil
import tarfile

import numpy as np
import pytest

from coverwatch.datasets.read import read_cohort
from coverwatch.datasets.training import labelled_stays
from coverwatch.errors import CoverwatchError
from coverwatch.schema.tasks import SEPSIS

HEADER = "HR|SBP|Age|HospAdmTime|ICULOS|SepsisLabel\n"
SEPTIC = HEADER + "80|NaN|61.5|-2|3|0\n999|120|61.5|-2|4|0\nNaN|95|61.5|-2|6|1\n"
HEALTHY = HEADER + "70|110|40|-9|1|0\n"


@pytest.fixture
def ward(tmp_path):
    folder = tmp_path / "ward"
    folder.mkdir()
    (folder / "p1.psv").write_text(SEPTIC)
    (folder / "p2.psv").write_text(HEALTHY)
    (folder / "README.txt").write_text("Two synthetic stays.")
    (folder / "._p1.psv").write_bytes(b"\0\5\26\7")
    return folder


def assert_is_the_ward(cohort):
    nan = np.nan
    assert cohort.stays.select("stay_id", "label", "onset_hour").rows() == [
        ("p1", "sepsis", 12),
        ("p2", "no_sepsis", None),
    ]
    assert cohort.variables == ("heart_rate", "systolic_bp", "age", "hours_before_icu")
    assert (cohort.offsets.tolist(), cohort.hours.tolist()) == ([0, 3, 4], [3, 4, 6, 1])
    expected = [[80, nan, 61.5, 2], [nan, 120, nan, nan], [nan, 95, nan, nan], [70, 110, 40, 9]]
    np.testing.assert_array_equal(cohort.values, expected)
    assert cohort.dropped == {"heart_rate": 1}


@pytest.mark.parametrize("kind", [None, "zip", "tar", "gztar", "xztar"])
def test_folders_and_archives_are_recognised_by_their_contents(ward, tmp_path, kind):
    path = shutil.move(shutil.make_archive(tmp_path / "a", kind, ward), tmp_path / "data") if kind else ward
    assert_is_the_ward(read_cohort(path))


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("|", ","),
        lambda text: text.replace("|", "\t"),
        lambda text: text.replace("|", " | "),
        lambda text: text.replace("|", ";").replace(".", ","),
        lambda text: text.replace("|", "\t").replace(".", ","),
        lambda text: text.replace("NaN", ""),
        lambda text: text.replace("NaN", "#N/A"),
        lambda text: text.replace("NaN", "NA"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "Exported stay\n\n" + text.replace("\n", "\n\n|||||\n"),
        lambda text: "\n".join('"' + line.replace("|", '","') + '"' for line in text.splitlines()),
        lambda text: "\n".join("|".join(line.split("|")[::-1]) for line in text.splitlines()),
        lambda text: text.replace("SepsisLabel", "Sepsis label"),
        str.lower,
    ],
)
def test_a_file_saved_another_way_reads_the_same(ward, resave):
    (ward / "p1.psv").write_bytes(resave(SEPTIC).encode())
    assert_is_the_ward(read_cohort(ward))


def test_the_published_folders_name_the_hospitals(ward):
    for name, folder in ("p1.psv", "training_setA"), ("p2.psv", "training_setB"):
        (ward / folder).mkdir()
        (ward / name).rename(ward / folder / name)
    assert read_cohort(ward).stays["hospital"].to_list() == ["A", "B"]
    assert read_cohort(ward, hospitals=["b"]).stays["stay_id"].to_list() == ["p2"]


def test_a_gzipped_stay_keeps_its_id(ward):
    (ward / "p1.psv").rename(ward / "p1.psv.gz").write_bytes(gzip.compress(SEPTIC.encode()))
    assert_is_the_ward(read_cohort(ward))


def test_no_stay_is_passed_over_for_having_another_suffix(ward):
    (ward / "p1.psv").rename(ward / "p1.csv").write_text("A title\n" * 9 + SEPTIC)
    assert_is_the_ward(read_cohort(ward))
    for name, content in ("p3.csv", b""), ("bed.txt", HEALTHY.encode("utf-16")):
        (ward / name).write_bytes(content)
        with pytest.raises(CoverwatchError, match=f"{name}: no header.*UTF-8"):
            read_cohort(ward)
        (ward / name).unlink()


def test_a_single_file_without_labels_and_with_a_strange_column(tmp_path):
    (tmp_path / "bed.txt").write_text("HR|Mood|ICULOS\n80|calm|1\n")
    cohort = read_cohort(tmp_path / "bed.txt")
    assert cohort.stays.select("stay_id", "label", "onset_hour").rows() == [("bed", None, None)]
    assert cohort.unknown == ("Mood",)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        (HEADER, "no rows"),
        (HEADER + "70|110|40", "6 fields"),
        (HEADER + "fast|110|40|-9|1|0", "not a number"),
        (HEADER + "70|110|40|-9|NaN|0", "whole number"),
        (HEADER + "70|110|40|-9|99999|0", "whole number"),
        (HEADER.replace("|", ";") + "70;110;40,5;-1.234;1;0", "not a number"),
        (HEADER + "70|110|40|-9|1|2", "0 or 1"),
        (HEALTHY + "70|110|40|-9|1|0", "must rise"),
        (SEPTIC + "70|110|40|-9|7|0", "back from 1 to 0"),
        ("HR|pulse|ICULOS\n1|2|3", "more than one column"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(ward, text, cause):
    (ward / "p15.psv").write_text(text)
    with pytest.raises(CoverwatchError, match=f"p15.psv.*{cause}"):
        read_cohort(ward)


def test_paths_that_hold_no_cohort(ward, tmp_path):
    with pytest.raises(CoverwatchError, match="no such file"):
        read_cohort(tmp_path / "absent")
    (tmp_path / "empty").mkdir()
    with pytest.raises(CoverwatchError, match="no data of a known kind"):
        read_cohort(tmp_path / "empty")
    shutil.copytree(ward, tmp_path / "copy")
    with pytest.raises(CoverwatchError, match="both be the stay"):
        read_cohort(tmp_path)


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar"])
def test_half_an_archive_is_an_error(ward, tmp_path, kind):
    for number in range(3, 200):
        (ward / f"p{number}.psv").write_text(HEALTHY)
    with open(shutil.make_archive(tmp_path / "a", kind, ward), "r+b") as archive:  # noqa: PTH123
        archive.truncate(len(archive.read()) // 2)
    with pytest.raises(CoverwatchError):
        read_cohort(archive.name)


def test_a_skipped_hour_becomes_an_empty_unjudged_row(ward):
    stay, _ = labelled_stays(read_cohort(ward), SEPSIS, ["systolic_bp"])
    assert (stay.first_hour, stay.classes.tolist()) == (3, [0, 0, -1, 1])
    np.testing.assert_array_equal(stay.values[:, 0], [np.nan, 120, np.nan, 95])


@pytest.mark.parametrize(("hospital", "stays", "septic"), [("A", 20_336, 1_790), ("B", 15_000, 835)])
def test_the_task_reproduces_every_published_label(data_dir, hospital, stays, septic):
    path = data_dir / "physionet2019" / f"training_set{hospital}.tar.xz"
    cohort = read_cohort(path)
    assert (len(cohort), (cohort.stays["label"] == "sepsis").sum(), cohort.unknown) == (stays, septic, ())
    with tarfile.open(path) as tar:
        published = {
            member.name[-11:-4]: [int(line[-1:]) for line in tar.extractfile(member).read().splitlines()[1:]]
            for member in tar
            if member.isfile()
        }
    classes = (stay.classes.tolist() for stay in labelled_stays(cohort, SEPSIS, []))
    assert dict(zip(cohort.stays["stay_id"], classes, strict=True)) == published
