"""Coverwatch's own JSON messages: checked, and passed on as they are."""

from __future__ import annotations

from typing import Any

import msgspec
from pydantic import ValidationError

from coverwatch.errors import CoverwatchError, explain
from coverwatch.producers.gateway.bodies import documents
from coverwatch.producers.gateway.facts import (
    Code,
    Delivery,
    Place,
    Refusal,
    Remark,
    Skip,
    UnusableError,
    check_time,
)
from coverwatch.schema.catalogue import find_variable
from coverwatch.schema.messages import Admission, Discharge, Input, Label, Observation, check_size

_TYPES: dict[str, type[Input]] = {
    "observation": Observation,
    "admission": Admission,
    "discharge": Discharge,
    "label": Label,
}


def read_native(body: bytes, now: int) -> Delivery:
    delivery = Delivery()
    with delivery.reading(Place()):
        for place, document in documents(body, delivery):
            with delivery.reading(place):
                _take(document, place, delivery, now)
    return delivery


def _take(document: dict[str, Any], place: Place, delivery: Delivery, now: int) -> None:
    kind = _TYPES.get(str(document.get("type", "label" if "label" in document else "observation")))
    if kind is None:
        raise UnusableError(Refusal.MALFORMED, f"type must be one of {', '.join(_TYPES)}")
    try:
        payload = check_size(msgspec.json.encode(document))
        message = kind.model_validate_json(payload)
    except ValidationError as error:
        raise UnusableError(Refusal.MALFORMED, explain(error)) from None
    except CoverwatchError as error:
        raise UnusableError(Refusal.TOO_LARGE, str(error)) from None
    if message.time:
        check_time(message.time.timestamp(), now)
    if isinstance(message, Observation) and message.values:
        unknown = [name for name in message.values if not find_variable(name)]
        delivery.unmapped += [Code("", name) for name in unknown]
        if len(unknown) == len(message.values):
            raise UnusableError(Refusal.MALFORMED, f"no variable is known: {', '.join(unknown[:5])}")
        delivery.remarks += [Remark(place, Skip.UNMAPPED, f"{name!r} is not a variable") for name in unknown]
        delivery.values += len(message.values) - len(unknown)
    if isinstance(message, Observation) and not all(map(find_variable, message.withdrawn)):
        raise UnusableError(Refusal.MALFORMED, "withdrawn names a variable that is not known")
    delivery.messages.append(("labels" if kind is Label else "observations", message.stay_id, payload))
