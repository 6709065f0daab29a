"""The PhysioNet/CinC Challenge 2012 (Silva et al. 2012): a file per stay, a row per reading, for 48 hours."""

from __future__ import annotations

import re
from collections import Counter

import numpy as np
import polars as pl

from coverwatch.datasets.cohort import Cohort
from coverwatch.datasets.files import Member
from coverwatch.datasets.hourly import hourly_cohort
from coverwatch.datasets.labels import Offers, binary, labelled
from coverwatch.datasets.readings import Tally, clean, named
from coverwatch.datasets.source import Source
from coverwatch.datasets.stays import unique_ids, with_statics
from coverwatch.datasets.table import as_text, read_table
from coverwatch.errors import CoverwatchError
from coverwatch.schema.catalogue import find_variable
from coverwatch.schema.tasks import MORTALITY, MORTALITY_30D
from coverwatch.schema.times import HOUR, MINUTE

DESCRIPTION = "PhysioNet 2012: a .txt file per stay, with Time, Parameter and Value"

_OWN_NAMES = {
    "resprate": "respiratory_rate",
    "bilirubin": "bilirubin_total",
    "k": "potassium",
    "mg": "magnesium",  # documented as mmol/L, but the values are in mg/dL
    "sysabp": "systolic_bp",
    "nisysabp": "systolic_bp",
    "diasabp": "diastolic_bp",
    "nidiasabp": "diastolic_bp",
    "nimap": "mean_bp",
}
_ABOUT_THE_STAY = ("recordid", "age", "gender", "icutype")
_UNITS = {1: "CCU", 2: "CSRU", 3: "MICU", 4: "SICU"}
_MISSING = -1
_HEADER = re.compile(r'(?im)^"?time"? *([,;\t|]) *"?parameter"? *\1 *"?value"?[,;\t| ]*$')


def recognises(source: Source) -> bool:
    return any(map(_is_stay, source.members[:100]))


def read(source: Source) -> Cohort:
    tally = Tally()
    files = [file for file in source.members if file.name.name.partition(".")[0].isdigit() or _is_stay(file)]
    rows = _parse(files)
    stays = _stays(files, rows.filter(pl.col("name").is_in(_ABOUT_THE_STAY)))
    titles = (
        rows.filter(~pl.col("name").is_in(_ABOUT_THE_STAY))
        .unique("name")
        .sort("name")
        .select("name", "title")
    )
    variables = {name: found.name for name in titles["name"] if (found := find_variable(name))} | _OWN_NAMES
    readings = clean(
        rows.select("stay", "second", "value", named(pl.col("name"), variables)).filter(
            pl.col("variable") != "age"
        ),
        tally,
    )
    cohort = hourly_cohort(source.name, with_statics(stays, tally), readings, tally)
    cohort = cohort.with_unknown(title for name, title in titles.iter_rows() if name not in variables)
    return labelled(cohort, source, _outcomes(source), "put Outcomes-a.txt in the folder, or ")


def _is_stay(file: Member) -> bool:
    head = file.head().decode("utf-8-sig", errors="replace").replace("\r", "\n")
    return bool(_HEADER.search(head)) and "recordid" in head.casefold()


def _parse(files: list[Member]) -> pl.DataFrame:
    """The rows of all files, parsed in one go."""
    bodies = []
    for file in files:
        text = as_text(str(file.name), file.content())
        if (header := _HEADER.search(text)) is None:
            raise CoverwatchError(f"{file.name}: no header with Time, Parameter and Value")
        body = (
            text[header.end() :]
            .replace('"', "")
            .replace(" ", "")
            .replace(f"{header[1]}NA\n", f"{header[1]}\n")
        )
        bodies.append((body if header[1] == "," else body.replace(",", ".").replace(header[1], ",")) + "\n")
    rows = pl.read_csv(
        ("time,title,text,more\n" + "".join(bodies)).encode(), infer_schema=False, truncate_ragged_lines=True
    )
    owners = np.repeat(np.arange(len(files), dtype=np.uint32), [body.count("\n") for body in bodies])
    rows = rows.with_columns(stay=owners).drop_nulls("title")
    clock = pl.Series(rows["time"].unique()).drop_nulls()
    parts = clock.str.extract_groups(r"^(\d{1,4}):([0-5]\d)(?::00)?$").struct.unnest().cast(pl.Int64)
    titles = rows["title"].unique()
    rows = rows.with_columns(
        second=pl.col("time").replace_strict(clock, parts["1"] * HOUR + parts["2"] * MINUTE, default=None),
        name=pl.col("title").replace_strict(titles, titles.str.to_lowercase()),
        value=pl.col("text").cast(pl.Float64, strict=False),
    )
    for faulty, cause in (
        (rows["second"].is_null(), "a time is not hours and minutes, such as 47:37"),
        (rows["more"].is_not_null(), "a row has more than three fields"),
        (rows["value"].is_null() & rows["text"].is_not_null(), "a value is not a number"),
    ):
        if (row := faulty.index_of(True)) is not None:
            raise CoverwatchError(f"{files[rows['stay'][row]].name}: {cause}")
    return rows.with_columns(pl.col("value").replace(_MISSING, None))


def _stays(files: list[Member], rows: pl.DataFrame) -> pl.DataFrame:
    about = rows.group_by("stay").agg(
        pl.col("value").filter(pl.col("name") == name).first().alias(name) for name in _ABOUT_THE_STAY
    )
    stays = pl.DataFrame({"stay": pl.int_range(len(files), dtype=pl.UInt32, eager=True)})
    stays = stays.join(about, "stay", "left", maintain_order="left").select(
        stay_id=pl.when(pl.col("recordid") % 1 == 0)
        .then("recordid")
        .cast(pl.Int64, strict=False)
        .cast(pl.String),
        age="age",
        male="gender",
        unit=pl.col("icutype").replace_strict(_UNITS, default=None),
    )
    if (row := stays["stay_id"].index_of(None)) is not None:
        raise CoverwatchError(f"{files[row].name}: no row gives a whole number as the RecordID")
    id_, copies = Counter(stays["stay_id"]).most_common(1)[0]
    if copies > 1:
        twins = [files[row].name for row in (stays["stay_id"] == id_).arg_true()]
        raise CoverwatchError(f"{twins[0]} and {twins[1]} are both the stay {id_}")
    return stays


def _outcomes(source: Source) -> Offers:
    parts = []
    for file in source.members:
        if file.name.name.casefold().startswith("outcomes"):
            table = read_table(file, ["RecordID"])
            columns = {
                "stay_id": unique_ids(table, table.need("RecordID")),
                "died": table.flags(table.need("In-hospital_death")),
                "days": table.numbers(table.need("Survival")),
            }
            parts.append(pl.DataFrame(columns))
    if not parts:
        return {}
    outcomes = pl.concat(parts).unique()
    if outcomes["stay_id"].is_duplicated().any():
        raise CoverwatchError(f"{source.path}: two outcome files disagree about a stay")
    ids, died, days = outcomes
    # Survival is -1 where no death is on record. One that is on record before admission cannot be dated.
    within_30 = days.is_between(0, 30).set((days < _MISSING) | (died & (days == _MISSING)), None)
    return {
        MORTALITY.name: lambda: binary(MORTALITY, ids, died),
        MORTALITY_30D.name: lambda: binary(MORTALITY_30D, ids, within_30),
    }
