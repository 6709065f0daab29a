"""The paper's preprocessing, in the place of Coverwatch's features."""

import numpy as np

from coverwatch.model.runs import Runs
from coverwatch.schema.catalogue import CATALOGUE

FILL_HOURS = 6


class PaperInputs:
    """Z-scores, carried forward for six hours and zero after that. Static variables hold throughout."""

    def __init__(self, values: np.ndarray, variables: tuple[str, ...]) -> None:
        self.width = len(variables)
        self._mean, self._spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        self._lifetime = np.array([np.inf if CATALOGUE[name].static else FILL_HOURS for name in variables])

    def levels(self, values: np.ndarray) -> np.ndarray:
        return (values - self._mean) / self._spread

    def __call__(self, runs: Runs, levels: np.ndarray, hours: np.ndarray) -> np.ndarray:
        rows = np.arange(len(levels))[:, None]
        latest = np.maximum.accumulate(rows * np.isfinite(levels), axis=0)
        fresh = rows - latest <= np.minimum(self._lifetime, runs.step[:, None])
        return np.nan_to_num(np.take_along_axis(levels, latest, axis=0)) * fresh
