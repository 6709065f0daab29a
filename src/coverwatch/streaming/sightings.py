"""Sums up a stay's first hours for the tests that need no label."""

from __future__ import annotations

import numpy as np

from coverwatch.alerts.input_drift import Signal
from coverwatch.alerts.set_size import vagueness
from coverwatch.model.outputs import AnyModel, OutputsModel
from coverwatch.schema.events import unpack_rows
from coverwatch.schema.times import HOUR
from coverwatch.streaming.baseline import FIRST_HOURS
from coverwatch.streaming.issuer import issued_layout
from coverwatch.streaming.notes import Sighting
from coverwatch.streaming.stay import Stay

MAX_WATCHED_CLASSES = 32
"""With more classes than this, only the likeliest one's probability is watched."""

_Changes = tuple[tuple[str, str], ...]

_OF_INPUTS: _Changes = (("higher", "lower"), ("measured more often", "measured less often"))
_OF_OUTPUTS = tuple((f"higher {when}", f"lower {when}") for when in ("at admission", "some hours in"))
"""The first and the last of the hours. A mean would let opposite changes cancel."""


class Sighter:
    """The signals are each variable's mean and measuring rate, or another model's probabilities."""

    def __init__(self, model: AnyModel, blank: bytes) -> None:
        classes = model.task.classes
        self._blank = blank
        self._layout = issued_layout(len(classes))
        self._sees_inputs = not isinstance(model, OutputsModel)
        # Of two probabilities, one says it all.
        self._classes = slice(len(classes) == 2, None) if len(classes) <= MAX_WATCHED_CLASSES else None
        if self._sees_inputs:
            names, changes = list(model.variables), _OF_INPUTS
        else:
            watched = [f"p_{name}" for name in classes[self._classes]] if self._classes else None
            names, changes = watched or ["the top probability"], _OF_OUTPUTS
        self.signals = [Signal(name, *change) for change in changes for name in names]

    def sight(self, stay: Stay) -> Sighting:
        head = stay.head
        assert head.origin is not None
        head.sighted = True
        last = min(head.first_hour + FIRST_HOURS - 1, stay.closed_to)
        issued = np.frombuffer(stay.issued(head.first_hour, last)[1], self._layout)
        if self._sees_inputs:
            values = unpack_rows(stay.inputs(head.first_hour, last, self._blank))
            measured = values == values
            counts = measured.sum(axis=0, dtype=np.float32)
            means = values.sum(axis=0, where=measured) / np.where(counts, counts, np.nan)
            signals = np.concatenate([means, counts / len(values)])
        else:
            every = issued["probabilities"]
            signals = (every[:, self._classes] if self._classes else every.max(axis=1))[[0, -1]].ravel()
        return Sighting(
            site=stay.site,
            stay=stay.key,
            history=head.history,
            time=head.origin + last * HOUR,
            hours=len(issued),
            set_sizes=int(np.count_nonzero(issued["set"])),
            vagueness=vagueness(issued["set"]),
            signals=signals.astype(np.float32).tobytes(),
        )
