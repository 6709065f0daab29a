"""The peer: a Quix Streams application that calls the shipped model once for each message.

python -m benchmarks.service.quix_app KAFKA NAMESPACE STATE_FOLDER COUNT model|none

It is given every advantage that keeps it correct. It stores only the new hour in its state store, keeps the
encoder's activations in memory so that no stay is encoded twice, checks no input and reads no label.
"""

import sys

import numpy as np
import torch
from quixstreams import Application, State

from coverwatch.model.folder import Model
from coverwatch.streaming.baseline import Baseline
from coverwatch.streaming.policy import Policy


class Scorer:
    def __init__(self) -> None:
        self._model = model = Model.load()
        self._baseline, self._stream = Baseline(model, Policy(frozen=True)), model.stream()
        self._columns = {name: column for column, name in enumerate(model.variables)}
        self._carries = {}

    def __call__(self, message: dict, state: State) -> dict:
        stay_id, hour, classes = message["stay_id"], message["hour"], self._model.task.classes
        row = np.full((1, len(self._columns)), np.nan, np.float32)
        for name, value in message["values"].items():
            row[0, self._columns[name]] = value
        step = state.get("steps", 0)
        state.set("steps", step + 1)
        state.set_bytes(str(step), row.tobytes())
        if stay_id not in self._carries:
            self._carries[stay_id] = self._stream.open()
        embedding = self._stream.encode([self._carries[stay_id].slot], [step], [1], row, [hour])
        distances = self._model.memory.read(embedding).distances
        scores = self._baseline.scores(distances, [stay_id], [hour])
        members = self._baseline.sets(scores, self._baseline.thresholds.arrays[""])[0][0]
        probabilities = self._baseline.score.probabilities(distances)[0].tolist()
        return {
            "id": f"{stay_id}/{hour}/0",
            "prediction_set": [name for name, member in zip(classes, members, strict=True) if member],
            "probabilities": dict(zip(classes, probabilities, strict=True)),
        }


def count_only(message: dict, state: State) -> dict:
    state.set("steps", state.get("steps", 0) + 1)
    return {"id": f"{message['stay_id']}/{message['hour']}/0"}


def main(kafka: str, namespace: str, folder: str, count: str, work: str) -> None:
    torch.set_num_threads(1)
    app = Application(
        kafka, consumer_group=namespace, auto_offset_reset="earliest", state_dir=folder, loglevel="WARNING"
    )
    readings = app.dataframe(app.topic(f"{namespace}.observations")).filter(lambda each: "values" in each)
    scored = readings.apply(Scorer() if work == "model" else count_only, stateful=True)
    scored.to_topic(app.topic(f"{namespace}.predictions"))
    app.run(count=int(count), collect=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
