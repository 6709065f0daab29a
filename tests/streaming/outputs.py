"""Synthetic classifiers that are known by their outputs, and a ward to feed them through."""

import numpy as np

from coverwatch import Admission, Discharge, Label, Monitor, Observation
from coverwatch.model.folder import Calibration
from coverwatch.model.outputs import OutputsModel
from coverwatch.schema.tasks import Task
from coverwatch.simulation.timeline import START


def logits(rng, classes, count, skill=2.0):
    values = rng.standard_normal((len(classes), count))
    values[np.arange(len(classes)), classes] += skill
    return values


def model_of(stays_by_class, taxonomy=None, names=None):
    """Calibrated on this many one-hour stays of each class."""
    classes = np.repeat(np.arange(len(stays_by_class)), stays_by_class)
    rng = np.random.default_rng(0)
    rng.shuffle(classes)
    names = names or [f"c{k}" for k in range(len(stays_by_class))]
    calibration = Calibration(-logits(rng, classes, len(names)), classes, np.arange(len(classes)))
    return OutputsModel(
        Task(name="toy", classes=names, taxonomy=taxonomy), "logits", calibration, synthetic=True
    )


class Ward:
    def __init__(self, model, **settings):
        self.now, self.stays, self.alerts = START, 0, []
        self.rng = np.random.default_rng(1)
        self.names = model.task.classes
        self.monitor = Monitor(model, clock=lambda: self.now, on_alert=self.alerts.append, **settings)

    def admit(self, count, skill=2.0, shares=None, labelled=True, discharged=True, **traits):
        """One-hour stays, twenty an hour. Their predictions are returned."""
        predictions = []
        for start in range(0, count, 20):
            classes = self.rng.choice(len(self.names), min(20, count - start), p=shares)
            messages = []
            for k, row in zip(classes, logits(self.rng, classes, len(self.names), skill), strict=True):
                self.stays += 1
                stay = {"stay_id": f"s{self.stays}"}
                outputs = dict(zip(self.names, row.tolist(), strict=True))
                messages += [Admission(**stay, **traits), Observation(**stay, outputs=outputs)]
                messages += [Discharge(**stay)] * discharged + [Label(**stay, label=self.names[k])] * labelled
            result = self.monitor.process(messages)
            assert result.rejected == []
            predictions += result.predictions
            self.now += 3_600
        return predictions

    def wait(self, hours):
        for _ in range(hours):
            self.now += 3_600
            self.monitor.process()

    def raised(self, kind):
        return [alert for alert in self.alerts if alert.kind == kind]

    def coverage(self, name):
        return self.monitor.status().classes[name].coverage
