"""Other libraries' change detectors, on the sepsis hours or septic stays of a stream in label order.

Each gives, for any setting of its one knob, the index of the value at which it first alarms.
"""

import numpy as np
from crepes.martingales import SimpleJumper, semi_online_p_values
from mapie.exchangeability_testing import RiskMonitoring
from river.drift import ADWIN


def first(mask):
    return int(mask.argmax()) if mask.any() else None


class Adwin:
    """On misses. Tuned, it checks after every value, where its default is every 32."""

    name = "river ADWIN"
    default = None

    def __init__(self, scores, missed, reference):
        self.values = missed.tolist()

    def alarm(self, delta):
        detector = ADWIN() if delta is None else ADWIN(delta, clock=1)
        for index, value in enumerate(self.values):
            detector.update(value)
            if detector.drift_detected:
                return index
        return None

    @classmethod
    def tune(cls, runs, rate):
        low, high = -300.0, 0.0  # The power of ten.
        for _ in range(12):
            middle = (low + high) / 2
            if np.mean([run.alarm(10**middle) is not None for run in runs]) <= rate:
                low = middle
            else:
                high = middle
        return 10**low


class Path:
    """A detector whose statistic does not depend on its threshold."""

    def alarm(self, threshold):
        return first(self.path > threshold)

    @classmethod
    def tune(cls, runs, rate):
        return np.quantile([run.path.max() for run in runs], 1 - rate, method="higher")


class Jumper(Path):
    """On scores. It has no default threshold; 100 is a false-alarm chance of 1%."""

    name = "crepes SimpleJumper"
    default = 100

    def __init__(self, scores, missed, reference):
        with np.errstate(over="ignore", invalid="ignore"):
            self.path = np.nan_to_num(SimpleJumper().apply(semi_online_p_values(scores, seed=0)), nan=np.inf)


class Risk(Path):
    """On misses, which it needs as 0 or 1: a stay counts as missed if half of its hours were."""

    name = "MAPIE RiskMonitoring"
    default = 0

    def __init__(self, scores, missed, reference):
        monitor = RiskMonitoring("accuracy", warn=False)
        monitor.compute_threshold(np.zeros(len(reference), int), (reference >= 0.5).astype(int))
        monitor.update(np.zeros(len(missed), int), (missed >= 0.5).astype(int))
        self.path = monitor.online_risk_lower_bound_sequence_history - monitor.threshold


PEERS = Risk, Jumper, Adwin
