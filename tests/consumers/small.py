"""A model of a few thousand weights, and a synthetic ward on which a refresh is sure to beat it."""

from dataclasses import replace
from functools import cache

import numpy as np

from coverwatch.consumers import trainer, training_process
from coverwatch.datasets.training import labelled_stays
from coverwatch.model import refresh
from coverwatch.model.encoder import Architecture
from coverwatch.schema.events import to_payload
from coverwatch.schema.tasks import SEPSIS
from coverwatch.simulation.schedule import Schedule
from coverwatch.simulation.timeline import Timeline
from coverwatch.simulation.ward import SITE as SITE
from coverwatch.simulation.ward import synthetic_ward
from coverwatch.streaming import learning
from tests.model.toy import train_toy

VARIABLES = ("heart_rate", "temperature")


@cache
def small_model():
    stays = labelled_stays(synthetic_ward(300, seed=1), SEPSIS, VARIABLES)
    shape = Architecture(width=16, kernels=(3,), prototypes=4, rank=2)
    return train_toy(stays, epochs=4, variables=VARIABLES, architecture=shape)


def turned_ward(stays, admissions_per_hour=10):
    """Its messages. Here sepsis slows the pulse, where the model learnt that it quickens it."""
    cohort = synthetic_ward(stays)
    values = cohort.values.copy()
    values[:, 0] = np.maximum(164 - values[:, 0], 25)
    timeline = Timeline(replace(cohort, values=values), VARIABLES, Schedule(admissions_per_hour))
    return [to_payload(event, VARIABLES) for _, events in timeline for event in events]


def hasten(stays):
    """For a worker process: refresh after every so many labelled stays."""
    learning.FIRST_REFRESH = learning.REFRESH_EVERY = stays
    trainer.POLL_SECONDS, trainer.train = 0.1, train_on_few


def train_on_few(*arguments):
    refresh.MIN_STAYS = 3
    training_process.train(*arguments)
