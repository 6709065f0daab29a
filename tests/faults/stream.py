"""A synthetic stream for the fault suite, and what the engine makes of it when nothing goes wrong."""

import json
import random
import time
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl

from coverwatch.evaluation.demo import calibrated_on_ward
from coverwatch.model.folder import Model
from coverwatch.schema.events import to_payload
from coverwatch.simulation.schedule import Schedule
from coverwatch.simulation.timeline import Timeline
from coverwatch.simulation.ward import synthetic_ward
from coverwatch.streaming.decoding import Decoder
from coverwatch.streaming.embedded import Embedded

REVISED_SHARE = 0.1


class Record(NamedTuple):
    topic: str
    key: str
    value: bytes | None

    @property
    def body(self):
        return json.loads(self.value)

    def changed(self, minutes, **fields):
        time = datetime.fromisoformat(self.body["time"]) + timedelta(minutes=minutes)
        return self._replace(value=json.dumps(self.body | fields | {"time": time.isoformat()}).encode())


class Stream:
    """Sepsis is masked from the first stay on, so each site has an incident in any order of its stays."""

    def __init__(self, folder, stays, sites, seed):
        self.seed, self.model_folder = seed, folder / "model"
        self.model = model = calibrated_on_ward(Model.load(), seed)
        model.save(self.model_folder)
        cohort = synthetic_ward(stays, seed, shift_at=0)
        table = cohort.stays.with_columns(site=pl.format("site-{}", pl.int_range(pl.len()) % sites))
        self.sites = sorted(set(table["site"]))
        self.truth = {row["stay_id"]: row for row in table.to_dicts()}
        self.records, rng = [], random.Random(seed)
        for _, events in Timeline(replace(cohort, stays=table), model.variables, Schedule(seed=seed)):
            for event in events:
                self.records.append(record := Record(*to_payload(event, model.variables)))
                if "values" in record.body and rng.random() < REVISED_SHARE:
                    self.records.append(record.changed(30, values={"heart_rate": rng.randint(60, 140)}))


@dataclass
class FaultFree:
    predictions: dict
    alerts: list
    statuses: dict
    refused: int


def run_fault_free(stream, records, policy):
    """The same records in the same order, through the embedded engine."""
    engine, now = Embedded(stream.model, policy), int(time.time())
    decoder, predictions, alerts, refused = Decoder(stream.model, engine.store), {}, [], 0
    for start in range(0, len(records), 500):
        for topic in "observations", "labels":
            values = [each.value for each in records[start : start + 500] if each.topic == topic]
            decoded = decoder.decode(values, [now] * len(values), topic)
            output = engine.step(decoded.events, now)
            refused += len(decoded.rejected) + len(output.rejected)
            for _, value in output.predictions.messages():
                prediction = json.loads(value)
                predictions[prediction["id"]] = prediction
        alerts += [alert.model_dump() for alert in engine.tick(now)[1]]
    return FaultFree(predictions, alerts, {site: engine.views.status(site) for site in stream.sites}, refused)
