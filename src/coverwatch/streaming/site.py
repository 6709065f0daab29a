"""One site: what its labels have shown so far, for each class."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Self

import msgspec

from coverwatch.alerts.coverage_gap import CoverageWatch
from coverwatch.conformal.coverage import Coverage
from coverwatch.conformal.rolling import RollingCalibrator
from coverwatch.state.packed import Packed
from coverwatch.streaming.outcomes import Counts, Lesson


class ClassState(msgspec.Struct):
    calibrator: RollingCalibrator
    watch: CoverageWatch
    coverage: Coverage = msgspec.field(default_factory=Coverage)
    frozen_coverage: Coverage = msgspec.field(default_factory=Coverage)
    """What the model's own thresholds would have covered. Adaptation hides damage that shows here."""
    set_sizes: int = 0

    def count(self, counts: Counts, sign: int) -> None:
        self.coverage.add(counts.hours, counts.misses, sign)
        self.frozen_coverage.add(counts.hours, counts.frozen_misses, sign)
        self.set_sizes += sign * counts.set_sizes


class Totals(msgspec.Struct):
    outcomes: int = 0
    labelled_stays: int = 0
    unlabelled_stays: int = 0
    """Stays that expired without a label."""
    since_consolidation: int = 0
    lessons_by_class: dict[int, int] = {}


class Site:
    """Each class and each lesson is a field of its own, so that a label rewrites only what it touches."""

    due = None

    def __init__(self, totals: Totals, classes: list[ClassState], lessons: list[Lesson]) -> None:
        self.totals = totals
        self.classes = classes
        self.lessons = lessons
        """Labelled stays that wait for the next consolidation."""
        self.changed = set(range(len(classes)))
        self._stored_lessons: list[Lesson] = []

    @classmethod
    def load(cls, _id: str, fields: Mapping[str, bytes]) -> Self:
        def series(prefix: str) -> list[bytes]:
            return [fields[f"{prefix}{i}"] for i in range(sum(name.startswith(prefix) for name in fields))]

        decode = msgspec.msgpack.decode
        site = cls(
            decode(fields["totals"], type=Totals),
            [decode(packed, type=ClassState) for packed in series("class:")],
            [decode(packed, type=Lesson) for packed in series("lesson:")],
        )
        site._mark_stored()
        return site

    def dump(self) -> dict[str, bytes | None]:
        encode, stored = msgspec.msgpack.encode, self._stored_lessons
        fields: dict[str, bytes | None] = {f"class:{k}": encode(self.classes[k]) for k in self.changed}
        fields["totals"] = encode(self.totals)
        fields.update((f"lesson:{i}", None) for i in range(len(self.lessons), len(stored)))
        for i, lesson in enumerate(self.lessons):
            if i >= len(stored) or stored[i] is not lesson:
                fields[f"lesson:{i}"] = encode(lesson)
        self._mark_stored()
        return fields

    def _mark_stored(self) -> None:
        self.changed.clear()
        self._stored_lessons = list(self.lessons)


class Receipt(Packed):
    """What a site has counted for one stay, so that it can skip a resend and undo what is corrected."""

    due: int = 0
    revision: int = 0
    counts: dict[int, Counts] = msgspec.field(default_factory=dict)
    weighed: bool = False
    """The detectors and the memory have had this stay. They take it once, and that stands."""
