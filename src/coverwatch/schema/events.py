"""Events: messages once checked, in the compact form that the engine takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
import numpy as np

from coverwatch.schema.arrays import Floats
from coverwatch.schema.catalogue import CATALOGUE
from coverwatch.schema.times import to_datetime

Topic = Literal["observations", "labels"]


class _Event(msgspec.Struct, gc=False):
    stay_id: str
    site: str | None
    time: int


class Reading(_Event):
    hour: int | None
    values: bytes
    """One float32 for each of the model's variables; NaN where there is no value."""
    dropped: Mapping[str, str] | None = None


class Withdrawn(_Event):
    """Takes back part of the reading that had this time."""

    hour: int | None
    columns: list[int]


class Admitted(_Event):
    age: float | None = None
    sex: str | None = None
    unit: str | None = None
    history: bool = False


class Discharged(_Event):
    pass


class Labelled(_Event):
    label: str
    onset: int | None = None
    onset_hour: int | None = None


Event = Reading | Withdrawn | Admitted | Discharged | Labelled


def pack_rows(matrix: np.ndarray[Any, Any]) -> list[bytes]:
    """Each row of an array as bytes of its own."""
    if not len(matrix):
        return []
    cells = np.ascontiguousarray(matrix).reshape(len(matrix), -1).view(np.uint8)
    rows: list[bytes] = cells.view(f"V{cells.shape[1]}").ravel().tolist()
    return rows


def unpack_rows(rows: Sequence[bytes]) -> Floats:
    """The float32 matrix whose rows these are."""
    return np.frombuffer(bytearray().join(rows), np.float32).reshape(len(rows), -1)


def named(values: bytes, variables: Sequence[str]) -> list[tuple[str, float]]:
    """The variables that a row has a value for, each with that value."""
    numbers = memoryview(values).cast("f").tolist()
    return [pair for pair in zip(variables, numbers, strict=True) if pair[1] == pair[1]]


def to_payload(event: Event, variables: Sequence[str]) -> tuple[Topic, str, bytes]:
    """The topic, key and JSON of the message that decodes to this event."""
    body: dict[str, Any] = {"stay_id": event.stay_id, "site": event.site, "time": to_datetime(event.time)}
    topic: Topic = "observations"
    match event:
        case Reading() if variables[0] in CATALOGUE:
            body.update(hour=event.hour, values=dict(named(event.values, variables)))
        case Reading():  # A model's outputs, named like p_sepsis.
            classes = [name.partition("_")[2] for name in variables]
            body.update(hour=event.hour, outputs=dict(named(event.values, classes)))
        case Withdrawn():
            body.update(hour=event.hour, withdrawn=[variables[column] for column in event.columns])
        case Admitted():
            body.update(type="admission", age=event.age, sex=event.sex, unit=event.unit)
            body.update(history=event.history)
        case Discharged():
            body.update(type="discharge")
        case Labelled():
            topic = "labels"
            onset = None if event.onset is None else to_datetime(event.onset)
            body.update(label=event.label, onset=onset, onset_hour=event.onset_hour)
    return topic, event.stay_id, msgspec.json.encode(body)
