"""The PhysioNet/CinC Challenge 2019 (Reyna et al. 2020): a file per stay, a row per hour."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import polars as pl

from coverwatch.datasets.cohort import Cohort
from coverwatch.datasets.files import Member
from coverwatch.datasets.labels import Labels, labelled
from coverwatch.datasets.source import Source
from coverwatch.datasets.stays import STAY_TITLES
from coverwatch.datasets.table import MAX_TITLE_LINES, SEPARATORS
from coverwatch.errors import CoverwatchError
from coverwatch.schema.arrays import Bools, Floats, Ints
from coverwatch.schema.catalogue import CATALOGUE, count_by_variable, drop_impossible, find_variable, fold
from coverwatch.schema.tasks import SEPSIS
from coverwatch.schema.times import MAX_HOUR

DESCRIPTION = "PhysioNet 2019: a .psv file per stay, with an ICULOS column"
SITE = "physionet2019"

_LABEL_LEAD = 6
"""SepsisLabel turns on this many hours before the onset."""
_HOUR, _LABEL, _ADMISSION = "ICULOS", "SepsisLabel", "HospAdmTime"
_OWN_COLUMNS = {
    "iculos": _HOUR,
    "sepsislabel": _LABEL,
    "hospadmtime": _ADMISSION,
    "gender": "male",
    "unit1": "medical_icu",
    "unit2": "surgical_icu",
}
_HEADER = re.compile(r'(?:^|[|,;\t])[ "]*ICULOS[ "]*(?:[|,;\t]|$)', re.IGNORECASE | re.MULTILINE)
_MISSING = ["", "NA", "N/A", "#N/A", "NULL", "null"]
_OF_MANY_STAYS = {fold(title) for title in (*STAY_TITLES, "patient_id")}


class _Stay(NamedTuple):
    file: PurePosixPath
    header: str
    rows: list[str]

    @property
    def id(self) -> str:
        return _unpacked(self.file).stem


def recognises(source: Source) -> bool:
    return any(map(_is_stay, source.members))


def read(source: Source) -> Cohort:
    stays = [_split(member.name, member.content()) for member in _stay_files(source.members)]
    stem, copies = Counter(stay.id for stay in stays).most_common(1)[0]
    if copies > 1:
        twins = [str(stay.file) for stay in stays if stay.id == stem]
        raise CoverwatchError(f"{twins[0]} and {twins[1]} would both be the stay {stem!r}")
    offsets = np.cumsum([0, *(len(stay.rows) for stay in stays)])
    table, unknown = _parse_all(stays)
    hours, labels = table[_HOUR].to_numpy(), table[_LABEL].to_numpy()
    _check(stays, offsets, hours, labels)

    variables = tuple(variable for variable in CATALOGUE if variable in table.columns)
    if not variables:
        raise CoverwatchError(f"{stays[0].file}: no column is a known variable")
    values = table.select(variables).to_numpy(order="c", writable=True)
    _keep_statics_once(values, variables, offsets)
    dropped = count_by_variable(drop_impossible(values, variables), variables)
    about = _describe(stays, offsets, hours, labels).with_columns(_traits(values[offsets[:-1]], variables))
    about = about.with_columns(_hospitals(stays))
    rows = offsets, hours.astype(np.int64), values
    cohort = Cohort(source.name, about, variables, *rows, dropped=dropped, unknown=unknown)
    return labelled(cohort, source, {SEPSIS.name: lambda: Labels(SEPSIS, about)})


def _lines(content: bytes) -> list[str]:
    return content.decode("utf-8-sig", errors="replace").splitlines()


def _unpacked(file: PurePosixPath) -> PurePosixPath:
    return file.with_suffix("") if file.suffix.lower() == ".gz" else file


def _stay_files(members: list[Member]) -> list[Member]:
    """A file that is named like the stays beside it is one too, however damaged."""
    patterns = [re.sub(r"\d", "0", member.name.name) for member in members]
    of_stays = {pattern for pattern, member in zip(patterns, members, strict=True) if _is_stay(member)}
    return [member for pattern, member in zip(patterns, members, strict=True) if pattern in of_stays]


def _is_stay(member: Member) -> bool:
    """A ``.psv`` file always counts, so that a damaged one is reported instead of passed over."""
    if _unpacked(member.name).suffix.lower() == ".psv":
        return True
    head = member.head().replace(b"\0", b"")  # So that UTF-16 is recognised, and then refused by name.
    headers = filter(_HEADER.search, _lines(head)[:MAX_TITLE_LINES])
    titles = [title.strip('"') for line in headers for title in re.split("[|,;\t]", line)]
    return any(map(find_variable, titles)) and _OF_MANY_STAYS.isdisjoint(map(fold, titles))


def _split(file: PurePosixPath, content: bytes) -> _Stay:
    lines = [line for line in _lines(content) if line.strip(SEPARATORS + " ")]
    at = next((number for number, line in enumerate(lines) if _HEADER.search(line)), None)
    if at is None:
        raise CoverwatchError(f"{file}: no header with an ICULOS column; is it UTF-8 text?")
    if at == len(lines) - 1:
        raise CoverwatchError(f"{file}: no rows below the header")
    return _Stay(file, lines[at], lines[at + 1 :])


def _parse_all(stays: list[_Stay]) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """The rows of all stays, in order, and the unknown columns. Files that share a header parse as one."""
    groups: defaultdict[str, list[int]] = defaultdict(list)
    for position, stay in enumerate(stays):
        groups[stay.header].append(position)
    tables = [pl.DataFrame(schema={_LABEL: pl.Float32})]
    unknown: dict[str, None] = {}
    for positions in groups.values():
        group = [stays[position] for position in positions]
        table, strangers = _parse(group)
        owners = np.repeat(positions, [len(stay.rows) for stay in group])
        tables.append(table.with_columns(position=owners))
        unknown |= dict.fromkeys(strangers)
    return pl.concat(tables, how="diagonal").sort("position", maintain_order=True), tuple(unknown)


def _parse(stays: list[_Stay]) -> tuple[pl.DataFrame, list[str]]:
    file, header, _ = stays[0]
    separator = max(SEPARATORS, key=header.count)
    titles = [title.strip(' "') for title in header.split(separator)]
    names = [_column_name(title) for title in titles]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise CoverwatchError(f"{file}: more than one column holds {twice[0]}")
    for stay in stays:
        if any(row.count(separator) != len(titles) - 1 for row in stay.rows):
            raise CoverwatchError(f"{stay.file}: a row does not have the header's {len(titles)} fields")
    schema = {name or f"?{at}": pl.Float32 if name else pl.String for at, name in enumerate(names)}
    text = "\n".join(_with_decimal_points("\n".join(stay.rows), separator) for stay in stays).replace(" ", "")
    try:
        table = pl.read_csv(
            text.encode(), has_header=False, separator=separator, schema=schema, null_values=_MISSING
        )
    except pl.exceptions.PolarsError as error:
        if len(stays) > 1:  # Halve until the error names the file.
            _parse(stays[: len(stays) // 2])
            _parse(stays[len(stays) // 2 :])
        raise CoverwatchError(f"{file}: a field is not a number with a decimal point") from error
    table = table.select(name for name in names if name)
    if _ADMISSION in table.columns:
        table = table.with_columns(hours_before_icu=-pl.col(_ADMISSION))
    return table, [title for title, name in zip(titles, names, strict=True) if title and not name]


def _with_decimal_points(text: str, separator: str) -> str:
    """Where a file has both marks, one of them parts thousands, and its numbers are left to be refused."""
    has_commas = separator != "," and "," in text
    return text.replace(",", ".") if has_commas and not re.search(r"\d\.\d", text) else text


def _column_name(title: str) -> str | None:
    variable = find_variable(title)
    return variable.name if variable else _OWN_COLUMNS.get(fold(title))


def _check(stays: list[_Stay], offsets: Ints, hours: Floats, labels: Floats) -> None:
    def refuse(rows: Bools, cause: str) -> None:
        if rows.any():
            stay = int(np.searchsorted(offsets, rows.argmax(), side="right")) - 1
            raise CoverwatchError(f"{stays[stay].file}, row {rows.argmax() - offsets[stay] + 1}: {cause}")

    later = np.ones(len(hours), bool)
    later[offsets[:-1]] = False
    whole = (hours == np.floor(hours)) & (hours >= 0) & (hours <= MAX_HOUR)
    refuse(~whole, f"ICULOS must be a whole number from 0 to {MAX_HOUR:,}")
    refuse(later & (hours <= np.roll(hours, 1)), "ICULOS must rise from row to row")
    judged = np.repeat(np.logical_or.reduceat(~np.isnan(labels), offsets[:-1]), np.diff(offsets))
    refuse(judged & (labels != 0) & (labels != 1), "SepsisLabel must be 0 or 1")
    refuse(later & (labels < np.roll(labels, 1)), "SepsisLabel goes back from 1 to 0")


def _keep_statics_once(values: Floats, variables: tuple[str, ...], offsets: Ints) -> None:
    """The files repeat a static variable in every row; a cohort has it in the stay's first."""
    static = np.array([CATALOGUE[name].static for name in variables])
    first_rows = values[offsets[:-1]]
    values[:, static] = np.nan
    values[offsets[:-1]] = first_rows


def _describe(stays: list[_Stay], offsets: Ints, hours: Floats, labels: Floats) -> pl.DataFrame:
    first_positive = np.fmin.reduceat(np.where(labels == 1, hours, np.nan), offsets[:-1])
    ids = [stay.id for stay in stays]
    last_label = pl.Series(labels[offsets[1:] - 1], nan_to_null=True).cast(pl.Int8)
    return pl.DataFrame(
        {
            "stay_id": ids,
            "patient_id": ids,
            "site": SITE,
            "label": last_label.replace_strict({0: "no_sepsis", 1: "sepsis"}, return_dtype=pl.String),
            "onset_hour": pl.Series(first_positive + _LABEL_LEAD, nan_to_null=True).cast(pl.Int64),
        }
    )


def _traits(first_rows: Floats, variables: tuple[str, ...]) -> list[pl.Series]:
    statics = pl.DataFrame(first_rows, schema=variables, orient="row").fill_nan(None).cast(pl.Float64)
    traits = {
        "age": pl.col("age"),
        "male": pl.col("male").replace_strict({0: "female", 1: "male"}, default=None).alias("sex"),
        "medical_icu": pl.col("medical_icu")
        .replace_strict({1: "MICU", 0: "SICU"}, default=None)
        .alias("unit"),
    }
    return statics.select(trait for name, trait in traits.items() if name in variables).get_columns()


def _hospitals(stays: list[_Stay]) -> list[pl.Series]:
    """``A`` and ``B``, from the folders that they are published in, if the stays are of both."""
    folders = pl.Series("hospital", [stay.file.parent.name for stay in stays])
    hospitals = folders.str.extract("(?i)^training_set([AB])$").str.to_uppercase()
    return [hospitals] if hospitals.drop_nulls().n_unique() > 1 else []
