"""Synthetic stays in which sepsis raises the heart rate, and small models trained on them."""

from functools import cache

import numpy as np

from coverwatch.model.encoder import Architecture
from coverwatch.model.recipe import Recipe
from coverwatch.model.stays import LabelledStay
from coverwatch.model.training import train
from coverwatch.schema.tasks import SEPSIS

VARIABLES = ("heart_rate", "temperature", "lactate", "age")


def make_stays(count, seed=0):
    rng = np.random.default_rng(seed)
    stays = []
    for number in range(count):
        hours = rng.integers(1, 5) + np.arange(rng.integers(12, 30))
        label = SEPSIS.classes[number % 4 == 0]
        classes = SEPSIS.hourly_classes(hours, label, onset_hour=hours[-1] - rng.integers(6))
        values = rng.normal([80, 37, 2, 60], [10, 0.5, 0.4, 10], (len(hours), 4)).astype(np.float32)
        values[:, 0] += 15 * (classes != 0)
        values[rng.random(values.shape) < [0.1, 0.6, 0.9, 0]] = np.nan
        values[1:, 3] = np.nan
        stays.append(LabelledStay(values, int(hours[0]), classes))
    return stays


def train_toy(stays, epochs=1, variables=VARIABLES, task=SEPSIS, recipe=None, **options):
    patients = [str(number) for number in range(len(stays))]
    recipe = recipe or Recipe(stays_per_step=16, reseeding=0)
    return train(stays, patients, task, variables, epochs=epochs, recipe=recipe, synthetic=True, **options)


@cache
def toy_model(pooling="none"):
    return train_toy(make_stays(400), epochs=6, architecture=Architecture(pooling=pooling))


def encode_whole(model, stay):
    stream, length = model.stream(), len(stay.values)
    carry = stream.open()
    return stream.encode([carry.slot], [0], [length], stay.values, stay.first_hour + np.arange(length))
