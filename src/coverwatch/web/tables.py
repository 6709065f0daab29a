"""Tables of text, which a page and the terminal show alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from coverwatch.evaluation.course import Course, Figures

BELOW = "below target"
_FEWEST_STAYS = 5
FIGURES = ("Stays", "Hours", "Coverage", "95% interval", "Set size", "")


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1
    """The first so many hold words, and the rest figures."""
    shown: int = 12
    """Later rows are folded away on a page, and left out of the terminal."""


def percent(share: float | None) -> str:
    return "no data" if share is None else f"{share:.1%}"


def below_target(figures: Figures, target: float) -> bool:
    """Whether the whole interval is. Among many classes, some with a stay or two would be so by chance."""
    return figures.stays >= _FEWEST_STAYS and (figures.coverage_interval or (0, 1))[1] < target


def figure_cells(figures: Figures, target: float) -> list[str]:
    """The cells under ``FIGURES``."""
    return [
        f"{figures.stays:,}",
        f"{figures.hours:,}",
        percent(figures.coverage),
        " to ".join(map(percent, figures.coverage_interval or ())),
        "" if figures.mean_set_size is None else f"{figures.mean_set_size:.2f}",
        BELOW if below_target(figures, target) else "",
    ]


def classes_by_concern(courses: Sequence[Course], target: float) -> list[str]:
    """The classes that have judged hours: first those below target, and then those with the most stays."""
    keys: dict[str, tuple[bool, int]] = {}
    for course in courses:
        for name, figures in course.classes.items():
            if figures.hours:
                key = not below_target(figures, target), -figures.stays
                keys[name] = min(key, keys.get(name, key))
    return sorted(keys, key=keys.__getitem__)


def class_table(courses: Sequence[Course], target: float, compared: str) -> Table:
    several = len(courses) > 1
    names = classes_by_concern(courses, target)
    rows = [
        [name, *[course.name] * several, *figure_cells(course.classes[name], target)]
        for name in names
        for course in courses
        if name in course.classes
    ]
    note = (
        "Coverage is the share of a class's patient-hours whose prediction set held that class. "
        f"'{BELOW.capitalize()}' means that the whole interval is under {percent(target)}, "
        f"on {_FEWEST_STAYS} stays or more."
    )
    if unseen := len({name for course in courses for name in course.classes}) - len(names):
        note += f" Classes without a labelled stay, not listed: {unseen:,}."
    header = ["Class", *[compared] * several, *FIGURES]
    return Table("Coverage by class", header, rows, note, 1 + several)
