"""A user's own tables, mappings, tasks and labels. Every table here is synthetic."""

import gzip
import io
import zipfile
from xml.sax.saxutils import escape

import polars as pl
import pytest

from coverwatch.datasets.read import read_cohort
from coverwatch.errors import CoverwatchError
from coverwatch.schema.tasks import MORTALITY, SEPSIS
from tests.datasets.hours import hours_of, labels_of

WIDE = """stay_id,hour,HR,Temp (F),pH,age,sex,Mood,label
007,0,80,98.6,7.412,> 89,F,calm,died
007,2,90.5,,,> 89,F,calm,died
008,1,70,100.4,7.380,,male,calm,survived
"""


@pytest.fixture
def read(tmp_path):
    def read(table, task=None, **files):
        paths = {}
        for name, content in {"table": table, **files}.items():
            paths[name] = tmp_path / name
            paths[name].write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_cohort(paths.pop("table"), task, **paths)

    return read


def workbook(text):
    cell = '<c t="inlineStr"><is><t>{}</t></is></c>'
    rows = "".join(
        "<row>"
        + "".join(f"<c><v>{v}</v></c>" if "." in v else cell.format(escape(v)) for v in line.split(","))
        + "</row>"
        for line in ["Ward export", *text.splitlines()]
    )
    sheet = '<sheet name="a" sheetId="1" r:id="r1"/>'
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationships><Relationship Id="r1" Type="' + kinds + '/{}" Target="{}"/></Relationships>'
    with zipfile.ZipFile(content := io.BytesIO(), "w") as book:
        book.writestr("_rels/.rels", link.format("officeDocument", "xl/workbook.xml"))
        book.writestr("xl/_rels/workbook.xml.rels", link.format("worksheet", "worksheets/sheet1.xml"))
        book.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns:r="{kinds}"><sheets>{sheet}</sheets></workbook>',
        )
        book.writestr("xl/worksheets/sheet1.xml", f"<worksheet><sheetData>{rows}</sheetData></worksheet>")
    return content.getvalue()


def parquet(text):
    pl.read_csv(text.encode(), schema_overrides={"stay_id": pl.String}).write_parquet(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    "resave",
    [
        str,
        parquet,
        workbook,
        lambda text: gzip.compress(text.encode()),
        lambda text: "\ufeff" + text.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        lambda text: text.replace(",", "\t").replace("\n", "\r"),
        lambda text: text.replace(",", " | "),
        lambda text: "sep=,\nExport, ward 3,,,\n\n" + text.replace("\n", ",,\n,,,,\n\n"),
        lambda text: text.replace(",,,", ",NA,#N/A,").replace("stay_id", "Stay ID").replace("died", "DIED"),
        lambda text: "\n".join(
            '"' + line.replace(",", '","').replace(".", ",") + '"' for line in text.split("\n")
        ),
        lambda text: "\n".join(f"{at or ''},{line}" for at, line in enumerate(text.splitlines())),
        lambda text: text.replace("\n008", "\n" + text.splitlines()[0] + "\n008"),
    ],
)
def test_a_wide_table_in_the_catalogues_names_however_it_was_saved(read, resave):
    cohort = read(resave(WIDE))
    assert (cohort.task, labels_of(cohort)) == (MORTALITY, [("007", "died", None), ("008", "survived", None)])
    assert cohort.stays.select("age", "sex").rows() == [(90, "female"), (None, "male")]
    assert {name: [hours_of(cohort, name, stay) for stay in (0, 1)] for name in cohort.variables} == {
        "heart_rate": [{0: 80, 2: 90.5}, {1: 70}],
        "temperature": [{0: 37}, {1: 38}],
        "ph": [{0: 7.41}, {1: 7.38}],
        "age": [{0: 90}, {}],
        "male": [{0: 0}, {1: 1}],
    }
    assert (cohort.unknown, cohort.converted) == (("Mood",), {"temperature from F": 2})


LONG = """Encounter,ICU in,Drawn,Resulted,Item,Result,UOM,Outcome,Began
a,31.01.2024 10:00,31.01.2024 10:45,31.01.2024 12:10,Krea,88.4,umol/L,ja,01.02.2024 09:30
a,31.01.2024 10:00,31.01.2024 09:00,,8867-4,80,,,
a,31.01.2024 10:00,01.02.2024 10:00,,T,98.6,grad,,
a,31.01.2024 10:00,01.02.2024 10:00,,Rhythm,sinus,,,
"""
MAPPING = """
time_format = "%d.%m.%Y %H:%M"
labels = { ja = "sepsis" }
[columns]
stay_id = "encounter"
admitted = "ICU in"
time = "Drawn"
reported = "Resulted"
variable = "Item"
value = "Result"
unit = "UOM"
label = "Outcome"
onset = "Began"
[variables]
Krea = "creatinine"
T = { name = "temperature", unit = "[degF]" }
"""


def test_a_long_table_with_a_mapping(read):
    cohort = read(LONG, mapping=MAPPING)
    assert [hours_of(cohort, name) for name in cohort.variables] == [{0: 80}, {24: 37}, {2: 1}]
    assert (cohort.task, labels_of(cohort), cohort.unknown) == (SEPSIS, [("a", "sepsis", 23)], ("Rhythm",))


@pytest.mark.parametrize(
    ("admitted", "later"),
    [
        ("2024-03-13 22:00", "2024-03-14T01:30:15.5"),
        ("2024/03/13 22:00:00", "2024/3/14 1:30"),
        ("13.03.2024 22:00", "14.03.2024 01:30"),
        ("3/13/24 10:00 PM", "3/14/24 1:30 am"),
        ("13-Mar-2024 22:00", "14 March 2024 01:30"),
        ('"Mar 13, 2024 22:00"', '"March 14, 2024 1:30 AM"'),
        ("2024-03-13", "2024-03-13 03:00"),
        ("2024-03-31T00:30+01:00", "2024-03-31T04:30+02:00"),
        ("2024-03-13T22:00Z", "2024-03-13T20:00-0530"),
    ],
)
def test_times_as_they_are_written(read, admitted, later):
    assert hours_of(read(f"stay_id,admitted,time,hr\na,{admitted},{later},80"), "heart_rate") == {3: 80}


def test_a_time_zone_counts_the_hour_that_the_clocks_skip(read):
    table = "stay_id,time,hr\na,2024-03-31 00:30,70\na,2024-03-31 04:30,80"
    cohort = read(table, mapping='time_zone = "Europe/Berlin"')
    assert hours_of(cohort, "heart_rate") == {0: 70, 3: 80}
    assert "each stay begins at its first row" in cohort.notes[0]


def test_rows_that_name_one_hour_give_their_median_in_any_order(read):
    for rates in (60, 70, 99), (99, 60, 70):
        table = (
            "stay_id,hour,variable,value\n" + "".join(f"a,1,hr,{rate}\n" for rate in rates) + "a,-3,Age,50"
        )
        cohort = read(table)
        assert (hours_of(cohort, "heart_rate"), hours_of(cohort, "age")) == ({1: 70}, {1: 50})


def test_a_stray_temperature_in_a_users_table_is_dropped_and_counted(read):
    values = [37, 98.6, 560, 36.5, 38, 39, "high", 37]
    cohort = read("stay_id,hour,temp\n" + "".join(f"a,{hour},{value}\n" for hour, value in enumerate(values)))
    assert hours_of(cohort, "temperature") == {0: 37, 3: 36.5, 4: 38, 5: 39, 7: 37}
    assert (cohort.dropped, cohort.notes) == ({"temperature": 2}, ("Values left out, not a number: 1",))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("", "empty"),
        ("stay_id,hour,hr\n", "no rows"),
        (WIDE.encode("utf-16"), "not UTF-8"),
        (b"PAR1 and no more", "damaged"),
        ("id,hour,hr\na,0,80", "no column is called stay_id"),
        ("stay_id,hr\na,80", "no column is called hour"),
        ("stay_id,hour,mood\na,0,1", "known variable"),
        ("stay_id,hour,hr,hr\na,0,80,81", "more than one column"),
        ("stay_id,hour,temp\na,0,37\na,1,37,5", "line 3: more fields"),
        ("stay_id,hour,hr\na,0,80\n,1,80", "line 3: stay_id is blank"),
        ("stay_id,hour,hr\n1.23E+11,0,80", "rounded by a spreadsheet"),
        ("stay_id,hour,hr\na,0,80\nTotal,,80", "line 3: hour is blank"),
        ("stay_id,hour,hr\na,1e9,80", "17,520 hours"),
        ('stay_id,hour,ast\na,0,"1,234"', "line 2: ast has a mark"),
        ("stay_id;hour;ast\na;0;1.234", "line 2: ast has a mark"),
        ("stay_id;hour;temp\na;0;37.5\na;1;37,5", "both decimal commas and decimal points"),
        ("stay_id,time,hr\na,01/02/2024 10:00,80", "day or the month first"),
        ("stay_id,time,hr\na,13/02/2024 10:00,80\na,02/14/2024 10:00,80", "line"),
        ("stay_id,time,hr\na,2024-02-30 10:00,80", "line 2: time is not a time"),
        ("stay_id,time,hr\na,45321.5,80", "say in a mapping what it counts"),
        ("stay_id,admitted,time,hr\na,2024-01-01 10:00,2024-01-01 12:00Z,80", "UTC offset"),
        (
            "stay_id,hour,crea,creatinine\na,0,1,45\na,1,1,88\na,2,1,120",
            "most values of creatinine are outside",
        ),
        ("stay_id,hour,spo2\na,0,97%\na,1,98%\na,2,99%", "most values of spo2 are not numbers"),
        ("stay_id,hour,variable,value,unit\na,0,fio2,2,L/min", "line 2: fio2 cannot be converted"),
        ("stay_id,hour,hr,sex\na,0,80,2", "sex is a code"),
        ("stay_id,patient_id,hour,hr\na,p,0,80\na,q,1,80", "line 3: the stay has another patient_id"),
        ("stay_id,hour,hr,label\na,0,80,died\na,1,80,survived", "line 3: the stay has another label"),
        ("stay_id,hour,hr,label,onset_hour\na,0,80,1,9\nb,0,80,0,", "need a --task"),
        ("stay_id,hour,hr,label\na,0,80,sepsis", "line 2: this label needs an onset"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_what_cannot_be_read_for_certain_is_refused(read, table, cause):
    with pytest.raises(CoverwatchError, match=cause):
        read(table)


@pytest.mark.parametrize(
    ("mapping", "cause"),
    [
        ("columns = [", "not valid TOML"),
        ("a = " + "[" * 5_000, "nested too deeply|not valid TOML"),
        ('[columns]\nstay = "x"', "columns.stay"),
        ('[columns]\nstay_id = "Encounter"', "no column is called Encounter"),
        ('[variables]\nPuls = "heart_rate"', "no column is called Puls"),
        ('[variables]\nMood = "cheer"', "not in the catalogue"),
        ('[variables]\nHR = { name = "hr", unit = "kPa" }', "cannot be converted from 'kPa'"),
        ('time_zone = "Mars"', "not a time zone"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_wrong_mapping_is_refused(read, mapping, cause):
    with pytest.raises(CoverwatchError, match=cause):
        read(WIDE, mapping=mapping)


def test_hourly_labels_give_the_onset(read):
    table = "stay_id,hour,hr,label\na,3,80,0\na,4,80,1\na,5,80,1\nb,0,80,0\n"
    assert labels_of(read(table, "sepsis")) == [("a", "sepsis", 10), ("b", "no_sepsis", None)]
    with pytest.raises(CoverwatchError, match="line 6: the label goes back"):
        read(table + "a,6,80,0", "sepsis")


def test_a_users_task_and_labels_on_a_published_source(tmp_path):
    for stay in "p1", "p2", "p3":
        (tmp_path / f"{stay}.psv").write_text("HR|ICULOS|SepsisLabel\n80|1|1\n")
    task, labels = tmp_path / "aki.toml", tmp_path / "labels.csv"
    task.write_text(
        'name = "aki"\nclasses = ["none", "mild", "severe"]\nnegative = "none"\nonset_window = [-12, 0]'
    )
    labels.write_text("Stay ID;Label;Onset hour\np1;Severe;30,5\np2;none;\np9;none;\n")
    with pytest.raises(CoverwatchError, match=r"no labels for aki \(it has sepsis\)"):
        read_cohort(tmp_path, str(task))
    cohort = read_cohort(tmp_path, str(task), labels=labels)
    assert labels_of(cohort) == [("p1", "severe", 30), ("p2", "none", None), ("p3", None, None)]
    assert (cohort.task.onset_window, cohort.notes) == (
        (-12, 0),
        ("Labels for stays that are not in the data: 1",),
    )


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ("stay_id,label\n007,gout", "line 2: label is not a class .* the classes are survived, died"),
        ("stay_id,label\n7,died", "leading zeros"),
        ("stay_id,label\n007,1\n007,0", "line 3: the stay has another label"),
        ("stay_id,label,onset\n007,1,2024-01-01", "has no dates"),
    ],
)
def test_a_wrong_label_table_is_refused(read, labels, cause):
    with pytest.raises(CoverwatchError, match=cause):
        read(WIDE, "mortality", labels=labels)


def test_a_label_table_may_date_its_onsets(read):
    cohort = read(LONG, "sepsis", mapping=MAPPING, labels="stay_id,label,onset\na,ja,31.01.2024 15:59")
    assert labels_of(cohort) == [("a", "sepsis", 5)]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("stay_id,hour,hr,site\n1,0,80,x\n1,0,120,y", "line 3: the stay has another site"),
        ("stay_id,hour,hr,hospital\n1,0,80,x\n1,1,120,y", "line 3: the stay has another hospital"),
        ("stay_id,time,hr\n1,2024-02-01,80\n1,2024-02-02,90", "time has no time of day"),
        ("stay_id,hour,hr\n1,0,\n1,1,", "no stay has a usable value"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(read, table, cause):
    with pytest.raises(CoverwatchError, match=cause):
        read(table)


def test_a_wide_title_is_not_the_header_whatever_the_ids_are_called(read):
    assert read("Ward export,2024,all beds\nencounter_id,hour,hr\na,0,80").values.tolist() == [[80]]
