"""Joins a stay's label to the sets that were issued for it."""

from __future__ import annotations

import numpy as np

from coverwatch.model.folder import Model
from coverwatch.schema.arrays import Ints
from coverwatch.schema.messages import DEFAULT_SITE
from coverwatch.schema.tasks import UNJUDGED
from coverwatch.schema.times import HOUR
from coverwatch.streaming.baseline import Baseline
from coverwatch.streaming.issuer import issued_layout
from coverwatch.streaming.outcomes import Counts, Lesson, Outcome, Verdict
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.stay import Stay

LESSON_HOURS = 1_000
"""Consolidation sees at most this many of a stay's first hours, which bounds an outcome's size."""


class Judge:
    def __init__(self, model: Model, policy: Policy, baseline: Baseline, blank: bytes) -> None:
        self._task = model.task
        self._learns = not policy.frozen
        self._baseline = baseline
        self._blank = blank
        self._layout = issued_layout(len(model.task.classes))

    def judge(self, stay: Stay, now: int) -> Outcome:
        """The outcome of a stay's closed hours, of which there must be some."""
        head = stay.head
        assert head.origin is not None
        head.outcomes += 1
        head.judged_to, head.judge_now = stay.closed_to, False
        outcome = Outcome(
            site=head.site or DEFAULT_SITE,
            stay=f"{stay.id}@{head.origin}",
            revision=head.outcomes,
            time=now if head.label_time is None else max(head.label_time, head.latest_time),
            began=head.origin + head.first_hour * HOUR,
            ended=head.origin + (stay.closed_to + 1) * HOUR,
            complete=not head.open,
            labelled=head.label is not None,
            verdicts={},
        )
        if head.label is None:
            return outcome

        onset_hour = head.onset_hour if head.onset is None else (head.onset - head.origin) // HOUR
        span = np.arange(head.first_hour, stay.closed_to + 1)
        classes = self._task.hourly_classes(span, head.label, onset_hour)
        outcome.complete |= bool(classes[-1] == UNJUDGED)
        first = np.frombuffer(stay.hours[head.first_hour].issued, self._layout)
        outcome.first_version = int(first["thresholds_version"][0])
        outcome.verdicts = self._verdicts(stay, span, classes)
        if self._learns and outcome.complete:
            taught = classes[:LESSON_HOURS]
            rows = stay.inputs(head.first_hour, head.first_hour + len(taught) - 1, self._blank)
            outcome.lesson = Lesson(head.first_hour + head.earlier_hours, b"".join(rows), taught.tobytes())
        return outcome

    def _verdicts(self, stay: Stay, span: Ints, classes: Ints) -> dict[int, Verdict]:
        hours = [hour for hour in span.tolist() if hour in stay.hours]
        issued = np.frombuffer(b"".join([stay.hours[hour].issued for hour in hours]), self._layout)
        if len(hours) < len(span):
            classes = classes[np.array(hours) - span[0]]
        frozen_sets, _ = self._baseline.sets(issued["scores"], self._baseline.thresholds)
        verdicts = {}
        for k in sorted(set(classes.tolist()) - {UNJUDGED}):
            chosen = classes == k
            rows = issued[chosen]
            counts = Counts(
                hours=len(rows),
                misses=len(rows) - int(np.count_nonzero(rows["set"][:, k])),
                frozen_misses=len(rows) - int(np.count_nonzero(frozen_sets[chosen, k])),
                set_sizes=int(np.count_nonzero(rows["set"])),
            )
            version = int(rows["thresholds_version"].sum()) / len(rows)
            verdicts[k] = Verdict(counts, rows["scores"][:, k].tobytes(), version)
        return verdicts
