"""A site's daily figures, added up over periods."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import date, timedelta

from coverwatch.state.contract import Store
from coverwatch.streaming.site import Day, Tally
from coverwatch.streaming.status import Figures, Period

RECENT_STAYS = 1_000
RECENT_DAYS = 7, 90
"""Recent is as few days as hold this many labelled stays, within these limits."""

_EPOCH = date(1970, 1, 1)
_PAGE = 32


class History:
    def __init__(self, classes: Sequence[str], store: Store) -> None:
        self._classes = classes
        self._days = store.table("day", Day.load)

    def span(self, site: str) -> tuple[date, date] | None:
        """The first and last day that have figures."""
        listed = self._days.listed(site)
        return (_date(listed[-1][1]), _date(listed[0][1])) if listed else None

    def periods(
        self,
        site: str,
        first: date = date.min,
        last: date = date.max,
        days: int = 1,
        classes: Collection[str] | None = None,
    ) -> list[Period]:
        """Periods of this many days, oldest first, counted back from the latest day that has figures."""
        ids = [id_ for id_, _ in self._days.listed_between(site, (first - _EPOCH).days, (last - _EPOCH).days)]
        found = sorted(self._days.peek(ids).values(), key=lambda day: day.day)
        periods: defaultdict[int, list[Day]] = defaultdict(list)
        for day in found:
            periods[(found[-1].day - day.day) // days].append(day)
        return [self._period(some, classes) for some in periods.values()]

    def recent(self, site: str) -> Period | None:
        """Its days end at the latest with a label, however late labels come. Its set size needs none."""
        shortest, longest = RECENT_DAYS
        newest: list[Day] = []
        labelled: list[Day] = []
        stays = 0
        for day in self._newest_first(site):
            if day.hours and (not newest or newest[0].day - day.day < shortest):
                newest.append(day)
            age = labelled[0].day - day.day if labelled else 0
            if age >= (shortest if stays >= RECENT_STAYS else longest):
                break
            if day.classes:
                labelled.append(day)
                stays += sum(tally.coverage.stays for tally in day.classes.values())
        if not (labelled or newest):
            return None
        period = self._period((labelled or newest)[::-1])
        return period.model_copy(
            update={"stays": sum(d.stays for d in newest), "mean_set_size": _size(newest)}
        )

    def _newest_first(self, site: str) -> Iterator[Day]:
        ids = [id_ for id_, _ in self._days.listed(site)]
        for start in range(0, len(ids), _PAGE):
            yield from self._days.peek(ids[start : start + _PAGE]).values()

    def _period(self, days: Sequence[Day], classes: Collection[str] | None = None) -> Period:
        tallies: defaultdict[int, list[Tally]] = defaultdict(list)
        for day in days:
            for k, tally in day.classes.items():
                tallies[k].append(tally)
        names = {k: self._classes[k] for k in sorted(tallies)}
        figures = {
            name: Figures.of(*tallies[k]) for k, name in names.items() if not classes or name in classes
        }
        return Period(
            first_day=_date(days[0].day),
            last_day=_date(days[-1].day),
            stays=sum(day.stays for day in days),
            mean_set_size=_size(days),
            classes={name: each for name, each in figures.items() if each.hours},
        )


def _date(day: float) -> date:
    return _EPOCH + timedelta(day)


def _size(days: Sequence[Day]) -> float | None:
    hours = sum(day.hours for day in days)
    return sum(day.set_sizes for day in days) / hours if hours else None
