"""The demo: the shipped model on a synthetic ward whose sepsis changes its look partway through."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from coverwatch.datasets.training import labelled_stays
from coverwatch.model.folder import Model
from coverwatch.model.stays import embed, stack
from coverwatch.model.storage import Calibration
from coverwatch.simulation.scenario import parse_shift
from coverwatch.simulation.schedule import Schedule
from coverwatch.simulation.timeline import Timeline
from coverwatch.simulation.ward import synthetic_ward

STAYS = 6_000
SHIFT_AT = 2_400
SHIFT = parse_shift("switch signs to=masked name=the signs of sepsis are masked in new patients")


def demo_timeline(model: Model, seed: int) -> Timeline:
    return Timeline(synthetic_ward(STAYS, seed, SHIFT_AT), model.variables, Schedule(seed=seed), [SHIFT])


def calibrated_on_ward(model: Model, seed: int) -> Model:
    """The model with calibration data from other stays of the ward, so that the shift is the only change."""
    stays = labelled_stays(synthetic_ward(1_500, seed + 1), model.task, model.variables)
    distances = model.memory.read(embed(model.features, model.encoder, stays)).distances
    batch = stack(stays)
    calibration = Calibration(distances, batch.classes.astype(np.int16), batch.runs.run)
    return replace(model, calibration=calibration, synthetic=True)
