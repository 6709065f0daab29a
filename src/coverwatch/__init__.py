"""Coverwatch: a streaming conformal monitor for ICU data. Research software, not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coverwatch.conformal.batch import calibrate
    from coverwatch.conformal.metrics import measure
    from coverwatch.conformal.scores import Score
    from coverwatch.errors import CoverwatchError
    from coverwatch.schema.messages import Admission, Alert, Discharge, Label, Observation, Prediction
    from coverwatch.streaming.classifier import ClassifierMonitor
    from coverwatch.streaming.monitor import Monitor

__all__ = [
    "Admission",
    "Alert",
    "ClassifierMonitor",
    "CoverwatchError",
    "Discharge",
    "Label",
    "Monitor",
    "Observation",
    "Prediction",
    "Score",
    "calibrate",
    "measure",
]

_HOMES = {
    "Score": "conformal.scores",
    "calibrate": "conformal.batch",
    "measure": "conformal.metrics",
    "CoverwatchError": "errors",
    "ClassifierMonitor": "streaming.classifier",
    "Monitor": "streaming.monitor",
}


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, and `coverwatch --help` should not pay for it.
    if name not in __all__:
        raise AttributeError(f"module 'coverwatch' has no attribute {name!r}")
    return getattr(import_module(f"coverwatch.{_HOMES.get(name, 'schema.messages')}"), name)
