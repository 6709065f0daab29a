"""A synthetic ward's messages."""

from coverwatch.model.folder import Model
from coverwatch.schema.events import to_payload
from coverwatch.simulation.timeline import Schedule, Timeline
from coverwatch.simulation.ward import SITE, synthetic_ward


class Ward:
    site = SITE

    def __init__(self, stays):
        self.stays, variables = stays, Model.load().variables
        self.timeline = Timeline(synthetic_ward(stays), variables, Schedule())
        self.payloads = [to_payload(event, variables) for _, events in self.timeline for event in events]

    def send(self, deployment, part=0, of=1):
        """Send one of several consecutive parts of the stream."""
        count = len(self.payloads)
        for topic, key, value in self.payloads[count * part // of : count * (part + 1) // of]:
            deployment.send(topic, value, key.encode())
        deployment.producer.flush()
