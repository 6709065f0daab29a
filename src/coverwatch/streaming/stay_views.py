"""Reads single stays: the ward, a stay's hours, and why one of them got its prediction."""

from __future__ import annotations

from itertools import compress

import numpy as np

from coverwatch.errors import CoverwatchError
from coverwatch.model.explain import Explanation, explain
from coverwatch.model.folder import Model
from coverwatch.model.outputs import AnyModel
from coverwatch.schema.events import named, unpack_rows
from coverwatch.schema.messages import as_id
from coverwatch.schema.tasks import UNJUDGED
from coverwatch.schema.times import HOUR, to_datetime
from coverwatch.state.contract import Store
from coverwatch.streaming.editions import Edition, Editions
from coverwatch.streaming.issuer import issued_layout
from coverwatch.streaming.merging import Merger
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.status import (
    HourView,
    NotFoundError,
    StayView,
    maybe_time,
)
from coverwatch.streaming.stay import Stay

_ROUNDING = 1e-3


class StayViews:
    def __init__(self, model: AnyModel, policy: Policy, store: Store) -> None:
        self.model, self.policy = model, policy
        self._classes = model.task.classes
        self._editions = Editions(model, policy, store)
        self._snapshots = self._editions.snapshots
        self._stays = store.table("stay", Stay.load)
        self._layout = issued_layout(len(self._classes))

    def ward(self, site: str, start: int = 0, count: int = 50, hours: int = 12) -> list[StayView]:
        """Open stays with their last hours: the least likely to be negative first, or else the least sure."""
        ids = [id_ for id_, _ in self._stays.listed(f"open:{site}", start, count)]
        found = self._stays.peek(ids)
        return [self._view(found[id_], hours) for id_ in ids if id_ in found]

    def stay(self, stay_id: str | int, hours: int | None = None, until: int | None = None) -> StayView:
        """A stay with all its hours, or so many up to the hour ``until``, which is by default its latest."""
        return self._view(self._find(stay_id), hours, until)

    def _find(self, stay_id: str | int) -> Stay:
        stay = self._stays.peek([id_ := as_id(stay_id)]).get(id_)
        if stay is None or not stay.hours:
            raise NotFoundError("no readings are held for this stay")
        return stay

    def _view(self, stay: Stay, last_hours: int | None, until: int | None = None) -> StayView:
        head, classes = stay.head, self._classes
        assert head.origin is not None
        last = head.last_hour if until is None else min(until, head.last_hour)
        first = max(head.first_hour, last - last_hours + 1) if last_hours else head.first_hour
        hours, packed = stay.issued(first, last)
        truth = [UNJUDGED] * len(hours)
        if head.label is not None:
            truth = self.model.task.hourly_classes(np.array(hours), head.label, stay.onset_hour).tolist()
        views = [
            HourView(
                hour=hour,
                time=to_datetime(head.origin + hour * HOUR),
                values={
                    k: float(f"{v:.7g}") for k, v in named(stay.hours[hour].values, self.model.variables)
                },
                prediction_set=list(compress(classes, issued["set"])),
                probabilities=dict(zip(classes, issued["probabilities"].tolist(), strict=True)),
                label=None if k == UNJUDGED else classes[k],
                memory_version=issued["memory_version"].item(),
                thresholds_version=issued["thresholds_version"].item(),
            )
            for hour, issued, k in zip(hours, np.frombuffer(packed, self._layout), truth, strict=True)
        ]
        traits = {"age": head.age, "sex": head.sex, "unit": head.unit, "label": head.label}
        fields = {"stay_id": stay.id, "site": stay.site, "open": head.open, "hours": views}
        fields |= {"first_hour": head.first_hour, "last_hour": head.last_hour}
        return StayView.model_validate(fields | traits | {"discharged": maybe_time(head.discharged)})

    def explain(
        self, stay_id: str | int, hour: int | None = None, class_name: str | None = None
    ) -> Explanation:
        """Why an hour got its prediction. It is worked out again, from the readings that are held now."""
        stay = self._find(stay_id)
        head = stay.head
        hour = head.last_hour if hour is None else hour
        if hour not in stay.hours:
            raise NotFoundError(f"the stay has no reading in hour {hour}")
        (issued,) = np.frombuffer(stay.hours[hour].issued, self._layout)
        edition = self._nearest(stay.site, issued["memory_version"].item(), issued["model"].item())
        if not isinstance(model := edition.model, Model):
            raise CoverwatchError("only a CMA model can be explained; this one is known by its outputs alone")
        values = unpack_rows(stay.inputs(head.first_hour, hour, Merger(model.variables).blank))
        memory = edition.memory or model.memory
        found = explain(model, memory, values, head.first_hour, class_name, head.earlier_hours)

        score, caveat = edition.baseline.score, None
        again = score.probabilities(np.array([list(found.probabilities.values())]), "probabilities")[0]
        if memory.version != issued["memory_version"]:
            caveat = f"version {issued['memory_version']}, which issued it, is no longer kept"
        elif not np.allclose(again, issued["probabilities"], rtol=_ROUNDING, atol=1e-6):
            caveat = "readings or the admission have come or changed since it was issued"
        elif score.temperature != 1:
            caveat = f"it was issued at a temperature of {score.temperature:g}"
        probabilities = dict(zip(self._classes, issued["probabilities"].tolist(), strict=True))
        return found.model_copy(update={"issued": probabilities, "caveat": caveat})

    def _nearest(self, site: str, number: int, encoder: int) -> Edition:
        """That version, or else the one that brought its encoder, or else the current one."""
        for wanted in (number, encoder):
            version = self._snapshots.versions.peek([id_ := f"{site}/{wanted}"]).get(id_)
            if version or not wanted:
                return self._editions.of(version)
        return self._editions.peek([site])[site]
