"""eICU's stays, with their hospitals, deaths and diagnoses."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from coverwatch.datasets.billing import coded_sepsis
from coverwatch.datasets.blocks import read_blocks
from coverwatch.datasets.cells import Table
from coverwatch.datasets.labels import Labels, Offers, binary
from coverwatch.datasets.source import Source
from coverwatch.datasets.stays import MAX_NAME, read_trait, unique_ids
from coverwatch.datasets.table import read_table
from coverwatch.errors import CoverwatchError
from coverwatch.schema.tasks import CODED_SEPSIS, DIAGNOSIS, ICU_MORTALITY, MORTALITY, Task
from coverwatch.schema.times import MINUTE

STAY = "patientunitstayid"
_DIAGNOSIS_PATH = r"(?i)\|All Diagnosis\|[^|]+\|Diagnosis\|(?<system>[^|]+)\|(?<label>.+)$"


@dataclass(frozen=True)
class Patients:
    source: Source

    @cached_property
    def stays(self) -> pl.DataFrame:
        table = self._table
        stays = pl.DataFrame(
            {
                "stay_id": self._ids,
                "patient_id": table.text(table.need("uniquepid")),
                "hospital": table.text(table.need("hospitalid")),
                "unit": table.words(table.need("unittype")),
                "age": read_trait(table, "age", table.need("age")),
                "sex": read_trait(table, "sex", table.need("gender")),
                "hours_before_icu": -self._numbers("hospitaladmitoffset") / 60,
                "last_second": self._numbers("unitdischargeoffset") * MINUTE,
            }
        )
        if (file := self.source.one("hospital.csv")) is None:
            return stays
        table = read_table(file, ["hospitalid"])
        hospitals = {
            "hospital": unique_ids(table, table.need("hospitalid")),
            "region": table.words(table.need("region")),
            "teaching": table.flags(table.need("teachingstatus")),
        }
        return stays.join(pl.DataFrame(hospitals), "hospital", "left", maintain_order="left")

    @property
    def weights(self) -> pl.Series:
        """In kg."""
        return self._numbers("admissionweight")

    @cached_property
    def deaths(self) -> pl.Series:
        """The second of each death in the unit."""
        return self.stays["last_second"].set(~self._expired("unit").fill_null(False), None)

    @property
    def offers(self) -> Offers:
        return {
            MORTALITY.name: self._mortality,
            ICU_MORTALITY.name: lambda: binary(ICU_MORTALITY, self._ids, self._expired("unit")),
            DIAGNOSIS: self._diagnosis,
            CODED_SEPSIS.name: self._coded_sepsis,
        }

    @cached_property
    def _table(self) -> Table:
        if (file := self.source.one("patient.csv")) is None:
            raise CoverwatchError(f"{self.source.path}: holds no eICU patient table")
        return read_table(file, [STAY])

    @cached_property
    def _ids(self) -> pl.Series:
        return unique_ids(self._table, self._table.need(STAY))

    def _numbers(self, name: str) -> pl.Series:
        return self._table.numbers(self._table.need(name))

    def _expired(self, place: str) -> pl.Series:
        title = self._table.need(f"{place}dischargestatus")
        status = self._table.words(title).str.to_lowercase()
        self._table.refuse(~status.is_in(["alive", "expired"]), f"{title} must be Alive or Expired")
        return status == "expired"

    def _mortality(self) -> Labels:
        """A death in either record counts: it is likelier that a death is left out than made up."""
        in_unit, in_hospital = self._expired("unit").fill_null(False), self._expired("hospital")
        revived = int((in_unit & ~in_hospital).sum())
        note = f"Died in the unit yet alive at hospital discharge, counted as deaths: {revived:,}"
        return binary(MORTALITY, self._ids, in_unit | in_hospital, *[note] * bool(revived))

    def _diagnosis(self) -> Labels:
        if (file := self.source.one("admissionDx.csv")) is None:
            names = self._table.words(self._table.need("apacheadmissiondx"))
            found = pl.DataFrame({"stay_id": self._ids, "label": names, "system": None})
        else:
            table = read_table(file, [STAY])
            found = table.text(table.need("admitdxpath")).str.extract_groups(_DIAGNOSIS_PATH).struct.unnest()
            entered = table.numbers(table.need("admitdxenteredoffset"))
            found = found.with_columns(stay_id=table.ids(table.need(STAY)), entered=entered).sort(
                "entered", "label"
            )
        name = pl.col("label").str.slice(0, MAX_NAME).str.strip_chars()
        found = found.drop_nulls("label").with_columns(name.min().over(name.str.to_lowercase()))
        systems = dict(found.group_by("label").agg(pl.col("system").mode().min()).sort("label").iter_rows())
        if len(systems) < 2:
            raise CoverwatchError(f"{self.source.path}: holds fewer than two admission diagnoses")
        taxonomy: dict[str, tuple[str, ...]] = {name: (system,) for name, system in systems.items()}
        notes = () if file else ("Without admissionDx, the diagnoses have no organ systems",)
        task = Task(name=DIAGNOSIS, classes=tuple(systems), taxonomy=taxonomy if file else None)
        return Labels(task, found.unique("stay_id", keep="last", maintain_order=True), notes)

    def _coded_sepsis(self) -> Labels:
        if (file := self.source.one("diagnosis.csv")) is None:
            raise CoverwatchError(f"{self.source.path}: {CODED_SEPSIS.name} needs the table diagnosis")
        codes = pl.concat(read_blocks(file, [STAY], ["icd9code"], self.source.progress))
        return coded_sepsis(codes[STAY].cast(pl.Int64).cast(pl.String), codes["icd9code"])
