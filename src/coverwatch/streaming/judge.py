"""Joins a stay's label to the sets that were issued for it."""

from __future__ import annotations

from typing import Any

import numpy as np

from coverwatch.model.folder import Model
from coverwatch.model.outputs import AnyModel
from coverwatch.model.stays import LabelledStay, embed
from coverwatch.schema.arrays import Floats, Ints
from coverwatch.schema.events import unpack_rows
from coverwatch.schema.tasks import UNJUDGED
from coverwatch.schema.times import HOUR
from coverwatch.streaming.editions import Edition
from coverwatch.streaming.issuer import issued_layout
from coverwatch.streaming.notes import Counts, Lesson, Outcome, Verdict
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.stay import Stay

LESSON_HOURS = 1_000
"""Learning sees at most this many of a stay's first hours, which bounds an outcome's size."""


class Judge:
    def __init__(self, model: AnyModel, policy: Policy, blank: bytes) -> None:
        self._task = model.task
        self._learns = isinstance(model, Model) and not policy.frozen
        self._traits = policy.traits
        self._blank = blank
        self._layout = issued_layout(len(model.task.classes))

    def judge(self, stay: Stay, edition: Edition, now: int) -> Outcome:
        """The outcome of a stay's closed hours, of which there must be some."""
        head = stay.head
        assert head.origin is not None
        # A stay that has expired may be sent again. Going by the clock, its label then outranks what its site
        # has counted, and the lack of one does not.
        head.outcomes = 1 if head.label is None else max(head.outcomes + 1, now)
        head.judged_to, head.judge_now = stay.closed_to, False
        outcome = Outcome(
            site=stay.site,
            stay=stay.key,
            revision=head.outcomes,
            history=head.history,
            time=now if head.label_time is None else max(head.label_time, head.latest_time),
            began=head.origin + head.first_hour * HOUR,
            ended=head.origin + (stay.closed_to + 1) * HOUR,
            complete=not head.open,
            labelled=head.label is not None,
            model=edition.number,
        )
        if head.label is None:
            return outcome

        span = np.arange(head.first_hour, stay.closed_to + 1)
        classes = self._task.hourly_classes(span, head.label, stay.onset_hour)
        outcome.complete |= bool(classes[-1] == UNJUDGED)
        hours, packed = stay.issued(head.first_hour, stay.closed_to)
        issued = np.frombuffer(packed, self._layout)
        outcome.first_version = int(issued["thresholds_version"][0])
        steps = slice(None) if len(hours) == len(span) else np.array(hours) - span[0]
        if (issued["model"] != edition.number).any():
            issued = issued.copy()
            issued["scores"] = edition.baseline.scores(
                self._distances(stay, edition, classes)[steps], [stay.id] * len(hours), hours
            )
        outcome.verdicts = self._verdicts(stay, hours, issued, classes[steps])
        if self._learns and outcome.complete:
            # As in training, an hour without readings teaches nothing.
            taught = np.full_like(classes, UNJUDGED)
            taught[steps] = classes[steps]
            taught = taught[:LESSON_HOURS]
            rows = stay.inputs(head.first_hour, head.first_hour + len(taught) - 1, self._blank)
            outcome.lesson = Lesson(head.first_hour + head.earlier_hours, b"".join(rows), taught.tobytes())
        return outcome

    def _distances(self, stay: Stay, edition: Edition, classes: Ints) -> Floats:
        """Under the present model. Another's scores would mislead the windows; its sets still count."""
        model, head = edition.model, stay.head
        assert isinstance(model, Model)
        values = unpack_rows(stay.inputs(head.first_hour, stay.closed_to, self._blank))
        whole = LabelledStay(values, head.first_hour + head.earlier_hours, classes)
        return (edition.memory or model.memory).read(embed(model.features, model.encoder, [whole])).distances

    def _verdicts(self, stay: Stay, hours: list[int], issued: Any, classes: Ints) -> list[Verdict]:
        subgroups = [np.array([stay.subgroup(trait, hour) for hour in hours]) for trait in self._traits]
        verdicts = []
        present = set(classes.tolist())
        for k in sorted(present - {UNJUDGED}):
            chosen = classes == k
            verdicts.append(_verdict(k, "", issued if len(present) == 1 else issued[chosen]))
            for names in subgroups:
                for name in sorted(set(names[chosen].tolist())):
                    verdicts.append(_verdict(k, name, issued[chosen & (names == name)]))
        return verdicts


def _verdict(k: int, subgroup: str, rows: Any) -> Verdict:
    hours, sets = len(rows), rows["set"]
    misses, frozen_misses = (hours - int(np.count_nonzero(each[:, k])) for each in (sets, rows["frozen_set"]))
    counts = Counts(k, subgroup, hours, misses, frozen_misses, int(np.count_nonzero(sets)))
    return Verdict(counts, rows["scores"][:, k].tobytes(), sum(rows["thresholds_version"].tolist()) / hours)
