"""Messages to events. A record that cannot be used is refused; a value that cannot be used is dropped."""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Discriminator, Tag, TypeAdapter, ValidationError

from coverwatch.errors import CoverwatchError, explain
from coverwatch.model.outputs import AnyModel, OutputsModel
from coverwatch.schema.catalogue import CATALOGUE, drop_impossible, find_variable
from coverwatch.schema.events import (
    Admitted,
    Discharged,
    Event,
    Labelled,
    Reading,
    Topic,
    Withdrawn,
    pack_rows,
)
from coverwatch.schema.messages import Admission, Discharge, Label, Observation, check_size
from coverwatch.schema.times import to_seconds
from coverwatch.state.contract import Store
from coverwatch.streaming.output_rows import pack_outputs

log = logging.getLogger(__name__)

Message = Observation | Admission | Discharge | Label

MAX_REPORTED_NAMES = 100
"""Unknown variable names that get a counter and a log line of their own. The rest share a counter."""


def _type_of(message: Any) -> str:
    return str(message.get("type", "observation")) if isinstance(message, dict) else "observation"


_PARSERS: dict[Topic, TypeAdapter[Any]] = {
    "observations": TypeAdapter(
        Annotated[
            Annotated[Observation, Tag("observation")]
            | Annotated[Admission, Tag("admission")]
            | Annotated[Discharge, Tag("discharge")],
            Discriminator(
                _type_of,
                custom_error_type="type",
                custom_error_message="on this topic, type must be observation, admission or discharge",
            ),
        ]
    ),
    "labels": TypeAdapter(Label),
}


class Decoded(NamedTuple):
    events: list[Event]
    positions: list[int]
    """Where in the input each event came from."""
    rejected: list[tuple[int, str]]


class Decoder:
    def __init__(self, model: AnyModel, store: Store) -> None:
        self._output_kind = model.kind if isinstance(model, OutputsModel) else None
        self._task = model.task
        self._variables = model.variables
        self._columns = {name: column for column, name in enumerate(model.variables)}
        self._store = store
        self._reported: set[str] = set()

    def decode(self, payloads: Sequence[bytes | None], received: Sequence[int], topic: Topic) -> Decoded:
        """Events from JSON. ``received`` is the time of each message that does not give its own."""
        parse = _PARSERS[topic].validate_json
        messages, rejected = {}, []
        for position, payload in enumerate(payloads):
            try:
                messages[position] = parse(check_size(payload))
            except ValidationError as error:
                rejected.append((position, explain(error)))
            except CoverwatchError as error:
                rejected.append((position, str(error)))
        decoded = self.convert(messages, received)
        return decoded._replace(rejected=sorted(rejected + decoded.rejected))

    def convert(self, messages: Mapping[int, Message], received: Sequence[int]) -> Decoded:
        """Events from messages that are already parsed, each under its position."""
        decoded = Decoded([], [], [])
        measured: list[Reading] = []
        rows: list[list[float]] = []
        dropped: list[dict[str, str]] = []
        for position, message in messages.items():
            try:
                if not isinstance(message, Message):
                    raise CoverwatchError("a message must be an Observation, Admission, Discharge or Label")
                time = received[position] if message.time is None else to_seconds(message.time)
                event = self._event(message, time)
                if (
                    isinstance(event, Reading)
                    and isinstance(message, Observation)
                    and message.values is not None
                ):
                    row, reasons = self._row(message.values)
                    measured.append(event)
                    rows.append(row)
                    dropped.append(reasons)
            except CoverwatchError as error:
                decoded.rejected.append((position, str(error)))
            else:
                decoded.events.append(event)
                decoded.positions.append(position)
        if measured:
            self._fill(measured, rows, dropped)
        return decoded

    def _event(self, message: Message, time: int) -> Event:
        match message:
            case Observation() if message.withdrawn:
                return Withdrawn(
                    message.stay_id, message.site, time, message.hour, self._find(message.withdrawn)
                )
            case Observation():
                return Reading(message.stay_id, message.site, time, message.hour, self._outputs(message))
            case Admission():
                traits = self._age(message.age), message.sex, message.unit, message.history
                return Admitted(message.stay_id, message.site, time, *traits)
            case Discharge():
                return Discharged(message.stay_id, message.site, time)
        label = self._task.find_class(message.label)
        onset = None if message.onset is None else to_seconds(message.onset)
        if self._task.needs_onset(label) and onset is None and message.onset_hour is None:
            raise CoverwatchError(f"a {label!r} label needs an onset or an onset_hour")
        return Labelled(message.stay_id, message.site, time, label, onset, message.onset_hour)

    def _outputs(self, observation: Observation) -> bytes:
        """The row of a model that is known by its outputs. CMA's is filled in later, with the whole batch."""
        if observation.outputs is not None and self._output_kind:
            return pack_outputs(observation.outputs, self._task, self._output_kind)
        if observation.outputs is None and not self._output_kind:
            return b""
        takes, sent = ("outputs", "values") if self._output_kind else ("values", "outputs")
        raise CoverwatchError(f"this model takes {takes}, not {sent}")

    def _find(self, names: Sequence[str]) -> list[int]:
        """The columns of those of these variables that the model takes."""
        found = [find_variable(name) for name in names]
        if None in found:
            raise CoverwatchError(f"the variable {names[found.index(None)]!r} is not known")
        return [self._columns[each.name] for each in found if each and each.name in self._columns]

    def _age(self, age: object) -> float | None:
        if isinstance(age, float) and CATALOGUE["age"].low <= age <= CATALOGUE["age"].high:
            return age
        if age is not None and age != "":
            self._store.count({f"{'impossible' if isinstance(age, float) else 'not_a_number'}:age": 1})
        return None

    def _row(self, values: Mapping[str, object]) -> tuple[list[float], dict[str, str]]:
        row = [math.nan] * len(self._variables)
        dropped = {}
        unknown = 0
        columns = self._columns
        for name, value in values.items():
            if type(value) is float and name in columns and math.isnan(row[columns[name]]):  # The usual case.
                row[columns[name]] = value
                continue
            variable = find_variable(name)
            if variable is None:
                dropped[name] = "unknown_variable"
                unknown += 1
            elif value is None or value == "" or (column := self._columns.get(variable.name)) is None:
                continue
            elif not isinstance(value, float):
                dropped[variable.name] = "not_a_number"
            elif math.isnan(row[column]) or row[column] == value:
                row[column] = value
            else:
                raise CoverwatchError(
                    f"{variable.name} is given twice, under two names, with different values"
                )
        if unknown and unknown == len(values):
            raise CoverwatchError(f"no variable is known: {', '.join(map(repr, list(dropped)[:5]))}")
        return row, dropped

    def _fill(self, events: list[Reading], rows: list[list[float]], dropped: list[dict[str, str]]) -> None:
        with np.errstate(over="ignore"):
            values = np.array(rows, np.float32)
        for row, column in np.argwhere(drop_impossible(values, self._variables)).tolist():
            dropped[row][self._variables[column]] = "impossible"
        counts: Counter[str] = Counter()
        for event, packed, reasons in zip(events, pack_rows(values), dropped, strict=True):
            event.values = packed
            if reasons:
                counts.update(self._counter(name, reason) for name, reason in reasons.items())
                event.dropped = reasons
        if counts:
            self._store.count(counts)

    def _counter(self, name: str, reason: str) -> str:
        if reason == "unknown_variable" and name not in self._reported:
            if len(self._reported) >= MAX_REPORTED_NAMES:
                return f"{reason}:*"
            self._reported.add(name)
            log.warning("The variable name %r is not in the catalogue, so its values are not used.", name)
        return f"{reason}:{name}"
