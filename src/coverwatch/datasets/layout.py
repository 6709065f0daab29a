"""What each column of a user's table is, and when each of its rows happened."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import time
from functools import cached_property

import polars as pl

from coverwatch.datasets.cells import Table
from coverwatch.datasets.clock import read_offsets, read_times, seconds_between
from coverwatch.datasets.labels import spread
from coverwatch.datasets.mapping import USUAL_TITLES, Meaning, Role, TableMapping, usual_meaning
from coverwatch.errors import CoverwatchError
from coverwatch.schema.catalogue import fold
from coverwatch.schema.times import HOUR, MAX_HOUR, MINUTE

_OF_LONG_TABLES: tuple[Role, ...] = ("variable", "value", "unit")


@dataclass(frozen=True, eq=False)
class Layout:
    table: Table
    mapping: TableMapping

    @cached_property
    def titles(self) -> dict[Role, str]:
        """The column that has each role: the mapping's, or else one with a usual title."""
        table, mapping = self.table, self.mapping
        titles = {role: table.need(title) for role, title in mapping.columns.items()}
        taken = {fold(title) for title in (*titles.values(), *mapping.variables, *mapping.ignore)}
        for role, usual in USUAL_TITLES.items():
            if role in titles or (role == "unit" and not {"variable", "value"} <= titles.keys()):
                continue
            if title := table.find(*(name for name in usual if fold(name) not in taken)):
                titles[role] = title
                taken.add(fold(title))
        if "stay_id" not in titles:
            raise self._lacks("stay_id", 'stay_id = "Encounter"')
        if not titles.keys() & {"hour", "minute", "time"}:
            raise self._lacks("hour, minute or time", 'time = "Charted"')
        if mapping.columns.keys() & set(_OF_LONG_TABLES) and not {"variable", "value"} <= titles.keys():
            raise self._lacks("variable or value, which a long table needs", 'value = "Result"')
        return titles

    @property
    def is_long(self) -> bool:
        return {"variable", "value"} <= self.titles.keys()

    @cached_property
    def meanings(self) -> dict[str, Meaning]:
        """By column of a wide table, or by name in a long one."""
        if not self.is_long:
            for title in self.mapping.variables:
                self.table.need(title)
        mapped = {fold(name): meaning for name, meaning in self.mapping.variables.items()}
        found = {name: mapped.get(fold(name)) or usual_meaning(name) for name in self._names}
        meanings = {name: meaning for name, meaning in found.items() if meaning}
        if not meanings:
            raise CoverwatchError(
                f'{self.table.name}: no known variable; name yours in a mapping: [variables] Puls = "hr"'
            )
        return meanings

    @property
    def unknown(self) -> list[str]:
        return [
            name[:64]
            for name in (*self._names, *(self._spare if self.is_long else ()))
            if name not in self.meanings
        ]

    @property
    def notes(self) -> list[str]:
        guessed = self._clock == "time" and "admitted" not in self.titles
        return ["No column gives the time of admission, so each stay begins at its first row"] * guessed

    @cached_property
    def ids(self) -> pl.Series:
        return self.table.ids(self.titles["stay_id"])

    @cached_property
    def admitted(self) -> pl.Series | None:
        """For each row, where the table has dates."""
        if "admitted" in self.titles:
            rows = spread(
                self.table, pl.DataFrame({"stay_id": self.ids, "admitted": self._times("admitted")})
            )
            self.table.refuse(rows["admitted"].is_null(), f"{self.titles['admitted']} is blank")
            return rows["admitted"]
        if self._clock == "time":
            rows = pl.DataFrame({"stay_id": self.ids, "time": self._times("time")})
            return rows.select(pl.col("time").min().over("stay_id")).to_series()
        return None

    @cached_property
    def taken(self) -> pl.Series:
        """Seconds from admission to each row."""
        title = self.titles[self._clock]
        if self._clock != "time":
            return read_offsets(self.table, title, HOUR if self._clock == "hour" else MINUTE)
        seconds = self._since_admission("time")
        self.table.refuse(seconds.is_null(), f"{title} is blank")
        self.table.refuse(
            seconds.abs() > MAX_HOUR * HOUR, f"{title} is more than {MAX_HOUR:,} hours from admission"
        )
        return seconds

    @cached_property
    def known(self) -> pl.Series:
        """Seconds from admission to when each row was reported, in a column of the same kind as its time."""
        if (title := self.titles.get("reported")) is None:
            return self.taken
        if self._clock == "time":
            reported = self._since_admission("reported")
        else:
            reported = self.table.numbers(title) * (HOUR if self._clock == "hour" else MINUTE)
        return pl.select(pl.max_horizontal(self.taken, reported)).to_series()

    @property
    def whole_hours(self) -> bool:
        return self._clock == "hour" and bool((self.known % HOUR == 0).all())

    @property
    def onsets(self) -> pl.Series | None:
        """In hours from admission."""
        if title := self.titles.get("onset_hour"):
            return self.table.numbers(title)
        return self._since_admission("onset") / HOUR if "onset" in self.titles else None

    @cached_property
    def _clock(self) -> Role:
        """The mapping's choice; else dates, if they have an admission; else the finest that there is."""
        roles: list[Role] = ["time"] if "admitted" in self.titles else []
        roles += ["minute", "hour", "time"]
        if {"hour", "minute"} <= self.titles.keys() and not self.mapping.columns.keys() & set(roles):
            raise CoverwatchError(
                f"{self.table.name}: has both hour and minute; name the one to use in a mapping"
            )
        return min(
            (role for role in roles if role in self.titles), key=lambda role: role not in self.mapping.columns
        )

    @cached_property
    def _spare(self) -> list[str]:
        used = {fold(title) for title in (*self.titles.values(), *self.mapping.ignore)}
        return [title for title in self.table.frame.columns if fold(title) not in used]

    @cached_property
    def _names(self) -> list[str]:
        if not self.is_long:
            return self._spare
        names = self.table.text(self.titles["variable"]).drop_nulls().unique().sort()
        return [name for name in names if fold(name) not in map(fold, self.mapping.ignore)]

    def _times(self, role: Role) -> pl.Series:
        title = self.titles[role]
        if (
            role == "time"
            and self.mapping.time_format is None
            and not self.table.frame[title].dtype.is_temporal()
        ):
            numbers = self.table.text(title).str.contains(r"^-?\d{1,6}(?:[.,]\d+)?$")
            self.table.refuse(
                numbers, f'{title} is a number; say in a mapping what it counts: hour = "{title}"'
            )
        zone = self.mapping.time_zone
        times = read_times(self.table, title, self.mapping.time_format, zone)
        clocks = (times.dt.convert_time_zone(zone) if zone else times).dt.time().drop_nulls()
        if role in ("time", "reported") and len(clocks) > 1 and (clocks == time()).all():
            raise CoverwatchError(
                f"{self.table.name}: {title} has no time of day, so values would be seen up to a day early"
            )
        return times

    def _since_admission(self, role: Role) -> pl.Series:
        if self.admitted is None:
            raise self._lacks(f"admitted, which {self.titles[role]} needs", 'admitted = "ICU in"')
        return seconds_between(self.table, self.admitted, self._times(role))

    def _lacks(self, what: str, example: str) -> CoverwatchError:
        return CoverwatchError(
            f"{self.table.name}: no column is called {what}; name yours in a --mapping: [columns] {example}"
        )
