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
    FiniteFloat,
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
    values: dict[Name, Value] | None = Field(default=None, max_length=2_000)
    outputs: dict[Name, FiniteFloat] | None = None
    """In place of ``values``: what a model of your own gave for each class."""
    withdrawn: list[Name] = Field(default_factory=list, max_length=2_000)
    """In place of both: variables whose reading at this ``time`` was entered in error."""

    @model_validator(mode="after")
    def _one_content(self) -> Self:
        if self.withdrawn:
            if self.values or self.outputs or self.time is None:
                raise ValueError("a withdrawal needs the time of the reading, and no values or outputs")
        elif (self.values is None) == (self.outputs is None):
            raise ValueError("an observation needs either values or outputs")
        return self


class Admission(Input):
    type: Literal["admission"] = "admission"
    age: Value = None
    sex: Sex = None
    unit: Name | None = None
    history: bool = False
    """A past stay. It warms the site's calibration, and gives no predictions, coverage counts or alerts."""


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


def as_id(stay_id: str | int) -> str:
    """A stay's id as a message would hold it."""
    return str(stay_id).strip()


def id_suffix(generation: int) -> str:
    return f"@{generation}" if generation else ""


class Output(BaseModel):
    model_config = ConfigDict(frozen=True)

    v: Literal[1] = 1
    id: str
    """The same for a message and for any resend of it, and never for two that differ."""
    generation: int = 0
    """Rises when the service's state has gone back, as after a restore, and so messages are issued anew."""

    def of_generation(self, generation: int) -> Self:
        return self.model_copy(update={"id": self.id + id_suffix(generation), "generation": generation})


class Prototype(BaseModel):
    index: int
    attention: float


Guarantee = Literal["class", "group", "marginal", "too_few_labels"]
"""Over what coverage is promised, strongest first."""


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
    """The weakest of any class, since any may be the true one."""
    guarantees: dict[str, Guarantee] = {}
    """Where the classes differ: that of each class in the set."""
    shared_calibration: bool
    """Some threshold rests more on the model's calibration stays than on the site's own."""
    prototypes: dict[str, Prototype]
    """For each class in the set, the prototype that drew the most attention."""
    model_version: str
    memory_version: int
    thresholds_version: int
    dropped: dict[str, str]
    """Values that were sent and not used, each with the reason."""


AlertKind = Literal[
    "coverage_gap", "calibration_drift", "set_size", "input_drift", "feed_silent", "labels_stalled"
]


class Alert(Output):
    """The fields after ``stays`` are the evidence, and each kind fills only its own."""

    incident: str
    kind: AlertKind
    status: Literal["firing", "resolved"]
    site: str
    class_name: str | None = None
    subgroup: str | None = None
    time: datetime
    message: str
    since: datetime
    stays: int
    hours: int | None = None
    coverage: float | None = None
    coverage_interval: tuple[float, float] | None = None
    target: float | None = None
    set_size: float | None = None
    usual_set_size: float | None = None
    variables: dict[str, list[str]] | None = None
    """What happened to each, such as ``higher`` or ``measured less often``."""


class DeadLetter(Output):
    topic: str
    partition: int
    offset: int
    time: datetime
    sent: datetime | None = None
    """The record's own Kafka timestamp."""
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
