"""One site's state, and what it keeps for each stay and day."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

import msgspec

from coverwatch.alerts.coverage import CoverageWatch
from coverwatch.alerts.input_drift import Block, InputWatch, Reference
from coverwatch.alerts.set_size import SetSizeWatch
from coverwatch.alerts.silence import FeedWatch, LabelWatch
from coverwatch.conformal.coverage import Coverage
from coverwatch.conformal.rolling import RollingCalibrator
from coverwatch.state.contract import Listing
from coverwatch.state.packed import Packed
from coverwatch.streaming.notes import Counts

ALL_SITES = "all"


class Tally(msgspec.Struct):
    """How the sets did over some hours of one class."""

    coverage: Coverage = msgspec.field(default_factory=Coverage)
    frozen_coverage: Coverage = msgspec.field(default_factory=Coverage)
    """What the model's own thresholds would have covered. Adaptation hides damage that shows here."""
    set_sizes: int = 0

    def count(self, counts: Counts, sign: int) -> None:
        self.coverage.add(counts.hours, counts.misses, sign)
        self.frozen_coverage.add(counts.hours, counts.frozen_misses, sign)
        self.set_sizes += sign * counts.set_sizes


class Totals(msgspec.Struct):
    """The small things, which every note may change."""

    feed: FeedWatch
    labels: LabelWatch
    set_size: SetSizeWatch | None
    began: int | None = None
    """When the earliest stay that has been judged began."""
    catch_up_at: int | None = None
    outcomes: int = 0
    live_outcomes: int = 0
    """Those that are not from a backfill."""
    labelled_stays: int = 0
    unlabelled_stays: int = 0
    """Stays that expired without a label."""
    subgroups: list[str] = []
    incidents: int = 0
    open_incidents: dict[str, str] = {}
    """The id of each, by what it is about."""
    model: int = 0
    """Whose scores the windows hold."""


class Learning(msgspec.Struct):
    lessons: int = 0
    pending: list[str] = []
    """The lessons for the next consolidation."""
    pending_by_class: dict[int, int] = {}
    next_refresh: int = 0
    """The count of lessons at which to ask for one."""
    latest: int = 0
    """The number of the newest version."""
    kept: list[tuple[int, int]] = []
    """The number and model of each version that can be rolled back to."""


_PARTS = {kind.__name__: kind for kind in (Tally, CoverageWatch, RollingCalibrator, Learning)} | {
    kind.__name__: kind for kind in (InputWatch, Reference, Block)
}

P = TypeVar("P", bound=msgspec.Struct)


class Site:
    """Each part is a field of its own, so that a label rewrites only what it touches."""

    listing: Listing = (ALL_SITES, 0)

    def __init__(self, name: str, totals: Totals) -> None:
        self.name = name
        self.totals = totals
        self._parts: dict[tuple[type, str], Any] = {}
        self._changed: set[tuple[type, str]] = set()

    @property
    def due(self) -> int | None:
        totals = self.totals
        return min(filter(None, (totals.feed.due, totals.labels.due, totals.catch_up_at)), default=None)

    def see(self, kind: type[P], key: str = "") -> P | None:
        return self._parts.get((kind, key))

    def all(self, kind: type[P]) -> dict[str, P]:
        return {key: part for (each, key), part in self._parts.items() if each is kind}

    def change(self, kind: type[P], key: str = "", make: Callable[[], P] | None = None) -> P:
        """A part to work on, made if there is none yet."""
        place = kind, key
        self._changed.add(place)
        part: P | None = self._parts.get(place)
        if part is None:
            part = self._parts[place] = (make or kind)()
        return part

    @classmethod
    def load(cls, name: str, fields: Mapping[str, bytes]) -> Self:
        site = cls(name, msgspec.msgpack.decode(fields["totals"], type=Totals))
        for field, packed in fields.items():
            prefix, _, key = field.partition(":")
            if kind := _PARTS.get(prefix):
                site._parts[kind, key] = msgspec.msgpack.decode(packed, type=kind)
        return site

    def dump(self) -> dict[str, bytes]:
        encode = msgspec.msgpack.encode
        fields = {f"{kind.__name__}:{key}": encode(self._parts[kind, key]) for kind, key in self._changed}
        self._changed.clear()
        return fields | {"totals": encode(self.totals)}


def cell(k: int, subgroup: str = "") -> str:
    """The key of a class's ``Tally`` and ``CoverageWatch``."""
    return f"{k}|{subgroup}"


class Receipt(Packed):
    """What a site has counted for one stay, so that it can skip a resend and undo what is corrected."""

    due: int = 0
    revision: int = 0
    counts: list[Counts] = msgspec.field(default_factory=list)
    day: int = 0
    history: bool = False
    unlabelled: bool = False
    sighted: bool = False
    weighed: bool = False
    """The memory has had this stay. It takes it once, and that stands."""
    bet_on: list[int] = msgspec.field(default_factory=list)
    """The classes whose detectors have had it. A correction can bring another, and takes none back."""


class Day(Packed):
    """A site's day: the first hours of the stays that began in it, and all those of the ones that ended."""

    site: str
    day: int
    due: int
    stays: int = 0
    hours: int = 0
    set_sizes: int = 0
    classes: dict[int, Tally] = msgspec.field(default_factory=dict)

    @property
    def listing(self) -> Listing:
        return self.site, self.day
