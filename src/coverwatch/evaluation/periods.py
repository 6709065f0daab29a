"""A run cut into periods that hold enough stays to say something, and that never span a shift's beginning."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from coverwatch.conformal.coverage import Coverage
from coverwatch.conformal.metrics import Figures
from coverwatch.evaluation.course import ALL_CLASSES, Course, Point
from coverwatch.evaluation.replay import Run
from coverwatch.schema.times import to_datetime
from coverwatch.simulation.case_mix import CaseMix
from coverwatch.simulation.schedule import START

STEPS = 40
MIN_STAYS = 50
"""A period is lengthened until it has this many stays of its class."""
FEW_CLASSES = 6
"""With more, the classes are also taken together, and rare ones are not followed one by one."""


class Stretch(NamedTuple):
    start: int
    end: int
    coverage: Coverage


class Periods:
    """Long stays miss more, so a period must not have more than its share of their late hours.

    Whole stays are therefore placed at their admission. Only under a fault, which strikes open stays too,
    is each hour placed at its own time; the hours after the last admission, all late ones, are then left out.
    Where those are most of the hours, the rest are too early in their stays to judge by, so stays stay whole.
    """

    def __init__(self, run: Run) -> None:
        timeline = run.timeline
        self.run = run
        rows = run.predictions.select("stay_id", "time", "label", "covered", "set_size")
        times = rows["time"].dt.epoch("s")
        faulty = not all(isinstance(episode.shift, CaseMix) for episode in timeline.episodes)
        self.too_short = faulty and 2 * int((times > timeline.admitted[-1]).sum()) > len(times)
        """Then a fault also strikes most of the stays admitted before it, and no figure is free of it."""
        self.by_admission = self.too_short or not faulty
        self.cuts = [START, *sorted({e.begins for e in timeline.episodes}), int(timeline.admitted[-1]) + 1]
        """The ends of the phases. The first phase is the time before any shift."""
        length = self.cuts[-1] - START
        steps = [
            np.linspace(a, b, max(round(STEPS * (b - a) / length), 1), False) for a, b in pairwise(self.cuts)
        ]
        self._edges: list[int] = sorted({*np.concatenate(steps).astype(np.int64).tolist(), self.cuts[-1]})

        if self.by_admission:
            times = rows["stay_id"].replace_strict(timeline.cohort.stays["stay_id"], timeline.admitted)
        step = np.searchsorted(self._edges, times.to_numpy(), side="right") - 1
        self._rows = rows.with_columns(step=step).filter(pl.col("step").is_between(0, len(self._edges) - 2))
        self._cells = self._count(run.metrics.classes)
        self.classes = {
            name: [self._split(name, phase) for phase in pairwise(self.cuts)] for name in self._cells
        }
        """For each class that is followed, the periods of each phase."""

    def _count(self, classes: dict[str, Figures]) -> dict[str, dict[int, list[tuple[str, int, int]]]]:
        """By class and step: each stay, with its hours and its misses."""
        judged = self._rows.drop_nulls("label")
        least = 1 if len(classes) <= FEW_CLASSES else 2 * MIN_STAYS
        followed = judged.filter(pl.col("label").is_in([n for n, f in classes.items() if f.stays >= least]))
        if len(classes) > FEW_CLASSES:
            followed = pl.concat([judged.with_columns(label=pl.lit(ALL_CLASSES)), followed])
        counts = followed.group_by("label", "step", "stay_id").agg(pl.len(), (~pl.col("covered")).sum())
        cells: dict[str, dict[int, list[tuple[str, int, int]]]] = {}
        for name, step, stay, hours, misses in counts.sort("label").iter_rows():
            cells.setdefault(name, {}).setdefault(step, []).append((stay, hours, misses))
        return cells

    def _steps(self, start: int, end: int) -> range:
        return range(self._edges.index(start), self._edges.index(end))

    def _split(self, name: str, phase: tuple[int, int]) -> list[Stretch]:
        ends, stays = [phase[0]], set[str]()
        for step in self._steps(*phase):
            stays.update(stay for stay, _, _ in self._cells[name].get(step, ()))
            if len(stays) >= MIN_STAYS:
                ends.append(self._edges[step + 1])
                stays.clear()
        ends = [*(ends[:-1] or ends), phase[1]]  # What is left over joins the last period.
        return [
            each for each in (self.stretch(name, *span) for span in pairwise(ends)) if each.coverage.hours
        ]

    def stretch(self, name: str, start: int, end: int) -> Stretch:
        hours, misses, coverage = Counter[str](), Counter[str](), Coverage()
        for step in self._steps(start, end):
            for stay, stay_hours, stay_misses in self._cells[name].get(step, ()):
                hours[stay] += stay_hours
                misses[stay] += stay_misses
        for stay, stay_hours in hours.items():
            coverage.add(stay_hours, misses[stay])
        return Stretch(start, end, coverage)

    def mean_set_size(self, phase: int) -> float | None:
        steps = self._steps(*self.cuts[phase : phase + 2])
        sizes = self._rows.filter(pl.col("step").is_between(steps.start, steps.stop, "left"))["set_size"]
        return float(sizes.sum()) / len(sizes) if len(sizes) else None

    def course(self, name: str) -> Course:
        coverage = {class_name: _points(chain(*phases)) for class_name, phases in self.classes.items()}
        sizes = self._rows.group_by("step").agg(pl.col("set_size").mean(), pl.col("stay_id").n_unique())
        set_size = [
            Point(to_datetime(self._edges[step]), to_datetime(self._edges[step + 1]), size, stays)
            for step, size, stays in sizes.sort("step").iter_rows()
        ]
        return Course(name, self.run.metrics.classes, coverage, set_size, self.run.alerts)


def _points(stretches: Iterable[Stretch]) -> list[Point]:
    return [
        Point(to_datetime(start), to_datetime(end), coverage.rate or 0, coverage.stays, coverage.interval)
        for start, end, coverage in stretches
    ]
