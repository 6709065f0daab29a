"""``Monitor``: Coverwatch inside your own Python program."""

from __future__ import annotations

import time as wall
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from numbers import Integral
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from coverwatch.errors import CoverwatchError, explain
from coverwatch.model.explain import Explanation
from coverwatch.model.outputs import AnyModel, load_model
from coverwatch.schema.messages import (
    DEFAULT_SITE,
    Admission,
    Alert,
    Discharge,
    Label,
    Observation,
    Prediction,
    as_id,
)
from coverwatch.schema.times import DAY
from coverwatch.streaming.actions import Actions
from coverwatch.streaming.decoding import Decoder, Message
from coverwatch.streaming.embedded import Embedded
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.predictions import Predictions
from coverwatch.streaming.status import SiteStatus
from coverwatch.streaming.views import Views

Time = datetime | str | None

_CLOCK_RANGE = range(365 * DAY, 10**11)
"""1971 to about 5000. A clock that starts at 0, or counts milliseconds, lies outside."""


@dataclass(frozen=True)
class Result:
    predictions: Predictions
    """Iterate over it for ``Prediction`` objects."""
    alerts: list[Alert]
    rejected: list[tuple[int, str]]
    """The position of each message that was refused, and why."""


class Monitor:
    """Prediction sets for ICU stays, kept honest by their labels. All state is in this object.

    ``model`` is a model folder; without one the shipped sepsis model is used. ``settings`` are the fields
    of ``Policy``, such as ``alpha`` and ``frozen``. ``clock`` gives the present in epoch seconds.
    ``on_alert`` is called with every alert. Use one monitor from one thread at a time.

    >>> monitor = Monitor(alpha=0.1)
    >>> prediction = monitor.observe("stay-1", {"heart_rate": 118, "temperature": 38.9}, hour=1)
    >>> prediction.hour, list(prediction.probabilities)
    (1, ['no_sepsis', 'sepsis'])
    >>> monitor.discharge("stay-1")
    []
    >>> monitor.label("stay-1", "sepsis", onset_hour=4)
    []
    >>> monitor.status().classes["sepsis"].hours
    1
    """

    def __init__(
        self,
        model: AnyModel | Path | str | None = None,
        *,
        clock: Callable[[], float] = wall.time,
        on_alert: Callable[[Alert], object] | None = None,
        **settings: Any,
    ) -> None:
        # Whoever calls observe() wants an answer, so no revision is held back unless they say so.
        self.policy = Policy.of(**{"revise_after_minutes": 0, **settings})
        self.model = model if isinstance(model, AnyModel) else load_model(model)
        self._clock = clock
        self._on_alert = on_alert
        self._engine = Embedded(self.model, self.policy, ThreadPoolExecutor(1))
        self._decoder = Decoder(self.model, self._engine.store)

    def admit(
        self,
        stay_id: str | int,
        time: Time = None,
        *,
        site: str | None = None,
        age: float | None = None,
        sex: str | None = None,
        unit: str | None = None,
    ) -> None:
        """Say when a stay began. Without this, hour 0 is the clock hour of its first observation."""
        self._send(Admission, stay_id=stay_id, time=time, site=site, age=age, sex=sex, unit=unit)

    def observe(
        self,
        stay_id: str | int,
        values: Mapping[str, float | None] | None = None,
        time: Time = None,
        *,
        outputs: Mapping[str, float] | None = None,
        hour: int | None = None,
        site: str | None = None,
    ) -> Prediction | None:
        """The prediction for the hour of these values, or of your own model's outputs.

        It is ``None`` if they change nothing, or belong to an hour that has closed and has its prediction.
        """
        content = {"values": values, "outputs": outputs}
        result = self._send(Observation, stay_id=stay_id, time=time, hour=hour, site=site, **content)
        own = [prediction for prediction in result.predictions if prediction.stay_id == as_id(stay_id)]
        return own[-1] if own else None

    def discharge(self, stay_id: str | int, time: Time = None) -> list[Alert]:
        """Close a stay's last hour. Alerts weigh a stay once it is both labelled and over."""
        return self._send(Discharge, stay_id=stay_id, time=time).alerts

    def label(
        self,
        stay_id: str | int,
        label: str,
        time: Time = None,
        *,
        onset: Time = None,
        onset_hour: int | None = None,
    ) -> list[Alert]:
        """Give or correct a stay's class, and return the alerts that follow from it."""
        fields = {"stay_id": stay_id, "label": label, "time": time, "onset": onset, "onset_hour": onset_hour}
        return self._send(Label, **fields).alerts

    def process(self, messages: Iterable[Message] = ()) -> Result:
        """Take many messages at once, which is much faster. Their labels take effect at the end of the call.

        A message that is refused is listed in the result, and the others go ahead.
        """
        now = int(self._clock())
        if now not in _CLOCK_RANGE:
            raise CoverwatchError(f"the clock gave {now:,}; it must give epoch seconds, from 1971 on")
        numbered = dict(enumerate(messages))
        decoded = self._decoder.convert(numbered, [now] * len(numbered))
        output = self._engine.step(decoded.events, now)
        revisions, alerts = self._engine.tick(now)
        output.predictions.blocks.extend(revisions.blocks)
        if self._on_alert:
            for alert in alerts:
                self._on_alert(alert)
        refused = [(decoded.positions[index], reason) for index, reason in output.rejected]
        return Result(output.predictions, alerts, sorted(decoded.rejected + refused))

    def status(self, site: str = DEFAULT_SITE) -> SiteStatus:
        return self.views.status(site)

    def explain(
        self, stay_id: str | int, hour: int | None = None, class_name: str | None = None
    ) -> Explanation:
        """The prototypes, variables and hours behind a stay's latest prediction, or that of another hour."""
        return self.views.explain(stay_id, hour, class_name)

    @property
    def views(self) -> Views:
        """Everything else that can be read: stays, daily figures, incidents and versions."""
        return self._engine.views

    @property
    def actions(self) -> Actions:
        """Acknowledge an incident, erase a stay, or roll back."""
        return self._engine.actions

    def counters(self) -> dict[str, int]:
        """How many values were dropped, by reason and variable."""
        return self._engine.store.counters()

    def _send(self, kind: type[Message], **fields: Any) -> Result:
        if isinstance(fields["stay_id"], Integral):  # pydantic does not take numpy's.
            fields["stay_id"] = int(fields["stay_id"])
        try:
            message = kind(**fields)
        except ValidationError as error:
            raise CoverwatchError(explain(error)) from None
        result = self.process([message])
        if result.rejected:
            raise CoverwatchError(result.rejected[0][1])
        return result
