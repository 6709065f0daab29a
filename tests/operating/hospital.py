"""A service's state in a real Redis, made by the engine without Kafka. The benchmark uses it too."""

import time

import numpy as np

from coverwatch.alerts.findings import Finding
from coverwatch.conformal.coverage import Coverage
from coverwatch.consumers.attachment import Attachment
from coverwatch.consumers.registry import Registry
from coverwatch.model.outputs import OutputsModel
from coverwatch.model.storage import Calibration
from coverwatch.schema.messages import Admission, Discharge, Label, Observation
from coverwatch.schema.tasks import Task
from coverwatch.schema.times import DAY, HOUR
from coverwatch.state.redis_settings import RedisSettings
from coverwatch.state.redis_store import RedisStore
from coverwatch.streaming.decoding import Decoder
from coverwatch.streaming.incidents import KEEP_HISTORY, Incidents
from coverwatch.streaming.policy import Policy
from coverwatch.streaming.site import Day, Site, Tally
from coverwatch.streaming.sites import SiteEngine
from coverwatch.streaming.stays import StayEngine

HOSTILE = "<img src=x onerror=alert(1)> <!channel> & \"a\"/'b'\n\x1b[2J../é"
"""A name that must stay text."""


def outputs_model(classes=("well", "ill"), negative="well", **more):
    """At alpha 0.1, its sets hold the classes that are given a probability above 0.37."""
    truth = np.repeat(np.arange(len(classes)), 40)
    own = np.tile(np.linspace(0.32, 0.99, 40), len(classes))[:, None]
    shares = np.where(truth[:, None] == np.arange(len(classes)), own, (1 - own) / (len(classes) - 1))
    calibration = Calibration(-np.log(shares).astype(np.float32), truth, np.arange(len(truth)))
    return OutputsModel(
        Task(name="test", classes=classes, negative=negative, **more), "probabilities", calibration
    )


class Hospital:
    def __init__(self, redis, namespace, model=None, **policy):
        self.settings = RedisSettings(redis=redis.url, namespace=namespace)
        self.options = ["--redis", redis.url, "--namespace", namespace]
        self.client = self.settings.connect_redis()
        self.model, self.policy, self.now = model or outputs_model(), Policy(**policy), int(time.time())
        self.registry = Registry(self.client, namespace)
        self.registry.record(self.model, self.policy)
        self.report(0)
        self.store = RedisStore(self.client, namespace)
        self.stays, self.sites = (
            each(self.model, self.policy, self.store) for each in (StayEngine, SiteEngine)
        )

    def report(self, lag):
        self.registry.report({(f"{self.settings.namespace}.observations", 0): lag})

    def attach(self):
        return Attachment(self.settings)

    def send(self, messages):
        def change():
            decoded = Decoder(self.model, self.store).convert(
                dict(enumerate(messages)), [self.now] * len(messages)
            )
            assert not decoded.rejected
            self.step(decoded.events)

        self.store.edit(change)

    def step(self, events):
        output = self.stays.step(events, self.now)
        assert not output.rejected
        self.sites.step(output.notes, self.now)

    def stay(self, stay_id, site, hours=3, label=None, ago=0, **content):
        """A stay's messages. Without a label, it is still open."""
        began = self.now - ago - hours * HOUR
        content = content or {"values": {"heart_rate": 95, "temperature": 37.5}}
        messages = [Admission(stay_id=stay_id, site=site, time=began, age=71, sex="f")]
        messages += [
            Observation(stay_id=stay_id, time=began + hour * HOUR, **content) for hour in range(hours)
        ]
        if label:
            messages += [Discharge(stay_id=stay_id, time=self.now - ago), Label(stay_id=stay_id, label=label)]
        return messages

    def open_site(self, site):
        first, *others = self.model.task.classes
        sure = (
            {"outputs": {first: 1, **dict.fromkeys(others, 0)}}
            if isinstance(self.model, OutputsModel)
            else {}
        )
        self.send(self.stay(f"first at {site}"[:128], site, **sure))

    def find(self, site, kind="coverage_gap", firing=True, class_name="ill"):
        """Record a finding as a detector would, and return its alert."""
        sites = self.store.table("site", Site.load)
        if not sites.peek([site]):
            self.open_site(site)

        def change():
            found = sites.get([site])
            self.now += 1
            evidence = {"hours": 300, "coverage": 0.7, "coverage_interval": (0.6, 0.78), "target": 0.9}
            finding = Finding(
                kind, firing, "something changed", self.now - DAY, 30, class_name, None, evidence
            )
            sites.put(found)
            return Incidents(self.store).record(found[site], finding, self.now - HOUR, self.now)

        return self.store.edit(change)

    def write_days(self, site, days):
        """``days`` maps how many days ago to the stays and the missed stays, of 10 hours each, by class."""
        made = {}
        for ago, classes in days.items():
            day = Day(
                site, self.now // DAY - ago, self.now + KEEP_HISTORY, stays=10, hours=100, set_sizes=140
            )
            for k, (stays, missed) in classes.items():
                sums = stays, 10 * stays, 10 * missed, 100 * stays, 100 * missed, 100 * missed
                day.classes[k] = Tally(Coverage(*sums), Coverage(*sums), 14 * stays)
            made[f"{site}/{day.day}"] = day
        self.store.edit(lambda: self.store.table("day", Day.load).put(made))
