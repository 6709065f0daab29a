"""A synthetic ward's messages, and what the embedded engine makes of them with nothing going wrong."""

import pytest

from coverwatch.evaluation.replay import replay
from coverwatch.model.folder import Model
from coverwatch.schema.events import to_payload
from coverwatch.simulation.timeline import Schedule, Timeline
from coverwatch.simulation.ward import synthetic_ward
from coverwatch.streaming.policy import Policy


class Ward:
    def __init__(self, stays):
        model = Model.load()
        self.timeline = Timeline(synthetic_ward(stays), model.variables, Schedule())
        self.payloads = [
            to_payload(event, model.variables) for _, events in self.timeline for event in events
        ]
        run = replay(self.timeline, model, Policy(frozen=True))
        [(self.site, self.status)] = run.sites.items()
        self.expected = {f"{row['stay_id']}/{row['hour']}/0": row for row in run.predictions.to_dicts()}

    def send(self, deployment, part=0, of=1):
        """Send one of several consecutive parts of the stream."""
        count = len(self.payloads)
        for topic, key, value in self.payloads[count * part // of : count * (part + 1) // of]:
            deployment.send(topic, value, key.encode())
        deployment.producer.flush()

    def check(self, deployment):
        """No prediction is lost or different, and every label is counted once."""
        deployment.drain()
        issued = deployment.messages("predictions")
        assert issued.keys() == self.expected.keys()
        for id_, row in self.expected.items():
            assert issued[id_]["probabilities"]["sepsis"] == pytest.approx(row["p_sepsis"], abs=1e-4)
        differing = sum(
            issued[id_]["prediction_set"] != row["prediction_set"] for id_, row in self.expected.items()
        )
        assert differing <= 1  # A score can round to the other side of a threshold in another batch.
        self.check_labels(deployment)
        assert deployment.messages("dead-letters") == {}

    def check_labels(self, deployment):
        status = deployment.status(self.site)
        assert status.labelled_stays == self.status.labelled_stays == len(self.timeline.cohort)
        for name, expected in self.status.classes.items():
            counted = status.classes[name]
            assert (counted.stays, counted.hours) == (expected.stays, expected.hours)
            assert counted.coverage == pytest.approx(expected.coverage, abs=1.5 / expected.hours)
