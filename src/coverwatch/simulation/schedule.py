"""When simulated stays are admitted, and when their labels come."""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass

import numpy as np

from coverwatch.errors import CoverwatchError
from coverwatch.schema.arrays import Bools, Ints
from coverwatch.schema.times import DAY, HOUR

START = 946_684_800
"""2000-01-01, when simulated time begins: plainly not a real patient's date."""

_UNLIKELY = 1e-9


@dataclass(frozen=True)
class Schedule:
    """How a hospital ordinarily works. None of it is a fault, so none of it should raise an alert."""

    admissions_per_hour: float = 10
    label_delay: int = DAY
    """Seconds from discharge to the label."""
    seed: int = 0
    label_batch: int = 0
    """Labels that are due wait for the next multiple of this many seconds."""
    label_loss: float = 0
    """The share of labels that never come, chosen at random."""
    shuffle: bool | None = None
    """Whether stays are admitted in a random order. Left out, a timeline decides."""

    def __post_init__(self) -> None:
        if not 0.001 <= self.admissions_per_hour <= 1e6:
            raise CoverwatchError("admissions per hour must be between 0.001 and 1,000,000")
        if self.seed < 0:
            raise CoverwatchError("the seed must not be negative")
        if not 0 <= self.label_delay <= 3_000 * DAY:
            raise CoverwatchError("the label delay must be between 0 and 3,000 days")
        if not 0 <= self.label_batch <= 366 * DAY:
            raise CoverwatchError("label batches must be at most 366 days apart")
        if not 0 <= self.label_loss < 1:
            raise CoverwatchError("the label loss must be a share from 0 up to, but not including, 1")

    def random(self, purpose: str) -> np.random.Generator:
        """Each purpose has its own numbers, so that adding one to a scenario changes no other."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])

    def admissions(self, stays: int) -> Ints:
        """A Poisson process that depends on the seed alone."""
        gaps = np.random.default_rng(self.seed).exponential(HOUR / self.admissions_per_hour, stays)
        return START + np.cumsum(gaps).astype(np.int64)

    def labels(self, discharged: Ints) -> tuple[Ints, Bools]:
        """When each stay's label is due, and whether it is lost."""
        due = discharged + self.label_delay
        if self.label_batch:
            due = due + (START - due) % self.label_batch
        return due, self.random("label loss").random(len(due)) < self.label_loss

    @property
    def longest_label_wait(self) -> int:
        return self.label_delay + self.label_batch

    @property
    def longest_label_gap(self) -> float:
        """The seconds for which a site may see no label because of this schedule."""
        lost_in_a_row = math.log(_UNLIKELY, self.label_loss) if self.label_loss else 0
        return self.longest_label_wait + lost_in_a_row * HOUR / self.admissions_per_hour
