"""One fixed model's scores on hospitals A and B."""

import os
from pathlib import Path

from coverwatch.datasets.calibrating import calibrate_on
from coverwatch.datasets.scores import read_scores


def _read(hospital):
    return read_scores(Path(os.environ["COVERWATCH_DATA"], "scores", f"sepsis_{hospital}.parquet"))


def scores(hospital):
    return _read(hospital).cohort()


def calibrated_on_a():
    return calibrate_on(_read("a"))
