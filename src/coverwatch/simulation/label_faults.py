"""Shifts in the labels that are sent. The cohort keeps the truth, and a run is judged by that."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from coverwatch.datasets.cohort import Cohort
from coverwatch.datasets.selection import having
from coverwatch.errors import CoverwatchError
from coverwatch.schema.arrays import Bools, Floats, Ints
from coverwatch.simulation.shifts import Duration, Names, Share, Shift, spell_duration


@dataclass(frozen=True)
class Labels:
    """What is sent for each stay of the cohort, for faults to change in place."""

    cohort: Cohort
    due: Ints
    lost: Bools
    names: list[str | None]
    onset_hours: list[int | None]


class LabelFault(Shift):
    """It acts on the labels that fall due from its beginning on."""

    subject = "label"

    label: Names = ()
    """The true classes whose labels it acts on. Left out, it is all of them."""

    @property
    def which(self) -> str:
        return f"the labels of {', '.join(self.label)}" if self.label else "labels"

    def apply(self, labels: Labels, strength: Floats, rng: np.random.Generator) -> None:
        stays = labels.cohort.stays
        if not stays["label"].count():
            raise CoverwatchError(f"the {self.kind} shift would change nothing: the data has no labels")
        chosen = having(stays, "label", self.label) if self.label else stays["label"].is_not_null().to_numpy()
        self.change(labels, strength * chosen, rng)

    def change(self, labels: Labels, strength: Floats, rng: np.random.Generator) -> None:
        raise NotImplementedError


class LabelNoise(LabelFault):
    kind = "label_noise"

    share: Share

    def describe(self) -> str:
        return f"{self.share * 100:.3g}% of {self.which} are wrong"

    def change(self, labels: Labels, strength: Floats, rng: np.random.Generator) -> None:
        cohort = labels.cohort
        classes = sorted(cohort.stays["label"].drop_nulls().unique())
        if len(classes) < 2:
            raise CoverwatchError("label noise needs data that has two classes or more")
        with_onset = set(cohort.stays.filter(pl.col("onset_hour").is_not_null())["label"])
        truth = cohort.stays["label"].to_list()
        for stay in np.flatnonzero(rng.random(len(strength)) < strength * self.share):
            wrong = classes[(classes.index(truth[stay]) + rng.integers(1, len(classes))) % len(classes)]
            some_hour = int(cohort.hours[rng.integers(*cohort.offsets[stay : stay + 2])])
            labels.names[stay], labels.onset_hours[stay] = wrong, some_hour if wrong in with_onset else None


class LabelDelay(LabelFault):
    kind = "label_delay"

    by: Duration

    def describe(self) -> str:
        return f"{self.which} come {spell_duration(self.by)} later"

    def change(self, labels: Labels, strength: Floats, rng: np.random.Generator) -> None:
        labels.due[:] += (strength * self.by).round().astype(np.int64)


class LabelLoss(LabelFault):
    kind = "label_loss"

    share: Share = 1

    def describe(self) -> str:
        return f"{self.share * 100:.3g}% of {self.which} are lost"

    def change(self, labels: Labels, strength: Floats, rng: np.random.Generator) -> None:
        labels.lost[rng.random(len(strength)) < strength * self.share] = True
