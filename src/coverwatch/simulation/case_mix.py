"""Shifts in who is admitted. They choose among real stays, change none, and use none twice."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from pydantic import Field

from coverwatch.datasets.cohort import TRAITS, Cohort
from coverwatch.datasets.selection import choices, having
from coverwatch.errors import CoverwatchError
from coverwatch.schema.arrays import Floats, Ints
from coverwatch.simulation.schedule import Schedule
from coverwatch.simulation.shifts import Episode, Extent, Names, Share, Shift

_BEFORE, _AFTER, _NEVER = 0, 1, 2
_NOT_TRAITS = ("stay_id", "patient_id", "label", "onset_hour")


class CaseMix(Shift):
    def sides(self, stays: pl.DataFrame) -> Ints:
        """For each stay, whether the shift makes it rarer or commoner, or has no use for it."""
        raise NotImplementedError

    def share(self, strength: Floats, usual: Floats) -> Floats:
        """The share of admissions that are of the second side, where ``usual`` is that without this shift."""
        raise NotImplementedError


class Switch(CaseMix):
    kind, subject = "switch", "trait"

    trait: str
    from_: Names = Field(default=(), alias="from")
    to: Names = ()
    """Either side, left out, is every other known value."""

    def describe(self) -> str:
        before, after = (", ".join(side) or "any other" for side in (self.from_, self.to))
        return f"{self.trait.lower()} switches from {before} to {after}"

    def sides(self, stays: pl.DataFrame) -> Ints:
        trait = self.trait.lower()
        traits = [name for name in stays.columns if name not in _NOT_TRAITS and stays[name].count()]
        if trait not in traits:
            hint = "; for a YAIB cohort of eICU, add --eicu FOLDER" if trait in TRAITS else ""
            raise CoverwatchError(
                f"the data gives each stay's {', '.join(traits)}, but not its {trait}{hint}"
            )
        if not (self.from_ or self.to):
            listed = "such as to=80+" if trait == "age" else choices(stays[trait].cast(pl.String))
            raise CoverwatchError(f"say what the {trait} switches to, with to=; {listed}")
        known = stays[trait].is_not_null().to_numpy()
        before, after = (having(stays, trait, side) if side else known for side in (self.from_, self.to))
        if self.from_ and self.to and (before & after).any():
            raise CoverwatchError(f"the two sides of the switch of {trait} overlap")
        before, after = (before if self.from_ else before & ~after), (after if self.to else after & ~before)
        if not (before.any() and after.any()):
            raise CoverwatchError(
                f"the switch of {trait} has no stay to switch {'to' if before.any() else 'from'}"
            )
        return np.select([before, after], [_BEFORE, _AFTER], _NEVER)

    def share(self, strength: Floats, usual: Floats) -> Floats:
        return strength


class Prevalence(CaseMix):
    kind, subject = "prevalence", "label"

    label: Names = Field(min_length=1)
    to: Share

    def describe(self) -> str:
        return f"the share of stays with {', '.join(self.label)} goes to {self.to * 100:.3g}%"

    def sides(self, stays: pl.DataFrame) -> Ints:
        return np.where(having(stays, "label", self.label), _AFTER, _BEFORE)

    def share(self, strength: Floats, usual: Floats) -> Floats:
        return usual + strength * (self.to - usual)


def arrange(cohort: Cohort, schedule: Schedule, shifts: Sequence[Shift]) -> tuple[Cohort, list[Episode]]:
    """The stays in their order of admission, and each shift fixed in time.

    The stream is the longest for which the stays on each side of each shift suffice.
    """
    if not (shifts or schedule.shuffle):
        return cohort, []
    order = schedule.random("order").permutation(len(cohort)) if schedule.shuffle else np.arange(len(cohort))
    slots, usual = schedule.admissions(len(cohort)), Extent(0.5)
    # Switches go first, so that a prevalence starts from that of the stays that they leave.
    mixes = sorted((s for s in shifts if isinstance(s, CaseMix)), key=lambda s: not isinstance(s, Switch))
    if mixes:
        sides = np.stack([mix.sides(cohort.stays) for mix in mixes], axis=1)
        order = order[(sides[order] != _NEVER).all(axis=1)]
        if not len(order):
            raise CoverwatchError("no stay fits all the shifts at once")
        if isinstance(mixes[0], Switch):
            usual = Extent(float(np.mean(sides[order, 0] == _BEFORE)))  # The moment that wastes no stay.
        order = order[
            _choose(mixes, sides[order], slots, usual, schedule.random("case mix").random(len(order)))
        ]
        cohort = _under_one_site(cohort, mixes, sides)
    admitted = slots[: len(order)]
    episodes = [shift.place(admitted, usual) for shift in shifts]
    for episode in episodes:
        episode.check(int(admitted[-1]))
    return cohort.take(order), sorted(episodes, key=lambda episode: episode.begins)


def _choose(mixes: Sequence[CaseMix], sides: Ints, slots: Ints, usual: Extent, draws: Floats) -> Ints:
    """Which stay takes each admission. A stratum is the stays that are on the same side of every shift."""
    strata, stratum_of_stay, supply = np.unique(sides, axis=0, return_inverse=True, return_counts=True)

    def demand(length: int) -> Ints:
        admitted = slots[:length]
        weights = np.tile(supply / supply.sum(), (length, 1))
        for mix, after in zip(mixes, strata.T == _AFTER, strict=True):
            share = mix.share(mix.place(admitted, usual).strength(admitted), weights[:, after].sum(axis=1))
            for side, wanted in ((after, share), (~after, 1 - share)):
                held = weights[:, side].sum(axis=1)
                if (wanted[held == 0] > 1e-9).any():
                    raise CoverwatchError(f"the data has no stays for a time when {mix.describe()}")
                weights[:, side] *= (wanted / np.where(held, held, 1))[:, None]
        bounds = weights.cumsum(axis=1)
        drawn: Ints = (draws[:length, None] * bounds[:, -1:] >= bounds).sum(axis=1)
        return drawn

    def too_long(length: int) -> bool:
        return bool((np.bincount(demand(length), minlength=len(supply)) > supply).any())

    length = len(sides)
    if too_long(length):
        length = bisect_left(range(1, length), True, key=too_long)
    drawn = demand(length)
    chosen = np.empty(length, np.int64)
    for stratum in range(len(strata)):
        takers = np.flatnonzero(drawn == stratum)
        chosen[takers] = np.flatnonzero(stratum_of_stay == stratum)[: len(takers)]
    return chosen


def _under_one_site(cohort: Cohort, mixes: Sequence[CaseMix], sides: Ints) -> Cohort:
    """A switch from some sites to others would be seen by none of them, so they are monitored as one."""
    sites = cohort.stays["site"]
    for mix, side in zip(mixes, sides.T, strict=True):
        before, after = (set(sites.filter(side == each)) for each in (_BEFORE, _AFTER))
        if isinstance(mix, Switch) and before.isdisjoint(after):
            return replace(cohort, stays=cohort.stays.with_columns(site=pl.lit(cohort.name)))
    return cohort
