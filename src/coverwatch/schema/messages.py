"""The JSON messages on Coverwatch's topics, at schema version 1."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from coverwatch.errors import CoverwatchError
from coverwatch.schema.times import MAX_HOUR

DEFAULT_SITE = "default"
MAX_MESSAGE_BYTES = 65_536


def _recent(time: datetime) -> datetime:
    # A small number reads as epoch seconds, and is far more likely to be an hour in the wrong field.
    if time.year < 1971:
        raise ValueError("a time must be after 1970")
    return time


def _spell_sex(text: object) -> object:
    if not isinstance(text, str):
        return text
    folded = text.strip().casefold()
    return {"f": "female", "m": "male", "o": "other", "u": "unknown", "": None}.get(folded, folded)


Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=128)]
Time = Annotated[AwareDatetime, AfterValidator(_recent)]
Sex = Annotated[Literal["female", "male", "other", "unknown"] | None, BeforeValidator(_spell_sex)]
# What is no number passes here, so that it costs its own value and not the whole record.
Value = Annotated[float | object, Field(union_mode="left_to_right")]


class Input(BaseModel):
    """What every incoming message has. A field that is not known is an error, since it may be a typo."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    v: Literal[1] = 1
    stay_id: Name
    site: Name | None = None
    time: Time | None = None
    """When it happened. Left out, it is when the message was sent."""


class Observation(Input):
    type: Literal["observation"] = "observation"
    hour: int | None = Field(default=None, ge=-MAX_HOUR, le=MAX_HOUR)
    """Whole hours since admission. Left out, it follows from ``time``."""
    values: dict[Name, Value] = Field(max_length=2_000)


class Admission(Input):
    type: Literal["admission"] = "admission"
    age: Value = None
    sex: Sex = None


class Discharge(Input):
    type: Literal["discharge"] = "discharge"


class Label(Input):
    type: Literal["label"] = "label"
    label: Name
    onset: Time | None = None
    onset_hour: int | None = Field(default=None, ge=-MAX_HOUR, le=2 * MAX_HOUR)

    @model_validator(mode="after")
    def _one_onset(self) -> Self:
        if self.onset is not None and self.onset_hour is not None:
            raise ValueError("give onset or onset_hour, not both")
        return self


class Output(BaseModel):
    model_config = ConfigDict(frozen=True)

    v: Literal[1] = 1
    id: str
    """The same for a message and for any resend of it."""


class Prototype(BaseModel):
    index: int
    attention: float


Guarantee = Literal["class", "marginal", "too_few_labels"]


class Prediction(Output):
    stay_id: str
    site: str
    hour: int
    revision: int
    time: datetime
    prediction_set: list[str]
    probabilities: dict[str, float]
    poor_fit: bool
    """No class met its threshold."""
    guarantee: Guarantee
    prototypes: dict[str, Prototype]
    """For each class in the set, the prototype that drew the most attention."""
    model_version: str
    memory_version: int
    thresholds_version: int
    dropped: dict[str, str]
    """Values that were sent and not used, each with the reason."""


class Alert(Output):
    incident: str
    kind: Literal["coverage_gap"]
    status: Literal["firing", "resolved"]
    site: str
    class_name: str
    time: datetime
    message: str
    since: datetime
    stays: int
    hours: int
    coverage: float
    coverage_interval: tuple[float, float]
    target: float


class DeadLetter(Output):
    topic: str
    partition: int
    offset: int
    time: datetime
    reason: str
    key_base64: str | None
    value_base64: str | None
    truncated: bool = False
    """The record was too large to be copied whole. It is still in its topic, at this offset."""


def check_size(payload: bytes | None) -> bytes:
    if not payload:
        raise CoverwatchError("the record has no value")
    if len(payload) > MAX_MESSAGE_BYTES:
        raise CoverwatchError(f"the record has {len(payload):,} bytes; the limit is {MAX_MESSAGE_BYTES:,}")
    return payload
