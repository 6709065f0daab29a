"""A synthetic cohort with traits, and its stream under shifts."""

from dataclasses import replace

import numpy as np
import polars as pl

from coverwatch.schema.events import unpack_rows
from coverwatch.simulation.scenario import Scenario
from coverwatch.simulation.timeline import Timeline
from coverwatch.simulation.ward import synthetic_ward


def with_traits(stays):
    """In order of region, as a real file is in order of hospital."""
    ward, rng = synthetic_ward(stays), np.random.default_rng(1)
    regions = ["Midwest"] * (stays // 2) + ["South"] * (stays // 4) + ["Far West"] * (stays // 5)
    traits = {
        "region": pl.Series(regions + [None] * (stays - len(regions))),
        "teaching": pl.Series(rng.random(stays) < 0.3),
        "age": pl.Series(rng.uniform(18, 95, stays)),
        "sex": pl.Series(rng.choice(["female", "male"], stays)),
    }
    return replace(ward, stays=ward.stays.with_columns(**traits))


def timeline(cohort, *shifts, checked=True, **schedule):
    scenario = Scenario.of(shift=shifts, **{"shuffle": True} | schedule)
    return Timeline(cohort, cohort.variables, scenario.schedule, scenario.shifts, checked)


def events(stream, kind):
    return [event for _, hour in stream for event in hour if isinstance(event, kind)]


def column(stream, readings, variable):
    return unpack_rows([reading.values for reading in readings])[:, stream.variables.index(variable)]
