"""The settings that decide what the engine does."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_settings import NoDecode

from coverwatch.conformal.pools import Method
from coverwatch.conformal.scores import Score, ScoreName
from coverwatch.conformal.split import fewest_stays
from coverwatch.errors import CoverwatchError, explain
from coverwatch.schema.subgroups import Trait
from coverwatch.schema.tasks import Task

if TYPE_CHECKING:  # Importing a model means importing torch, which the gateway can do without.
    from coverwatch.model.outputs import AnyModel


def _split(names: object) -> object:
    return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else names


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    alpha: float = Field(default=0.1, gt=0, lt=1)
    """The share of each class's hours that the sets may miss."""
    preset: Literal["default", "paper"] = "default"
    """``paper`` is the CMA paper's equations 4 to 8 as written, to compare against."""
    frozen: bool = False
    """No learning and no recalibration. Alerts stay on."""
    score: ScoreName | None = None
    temperature: float | None = Field(default=None, ge=0.001, le=1_000)
    raps_penalty: float | None = Field(default=None, ge=0, le=1_000)
    raps_free_ranks: int | None = Field(default=None, ge=0)
    """These four are the model's own unless they are given."""
    calibrator: Method | None = None
    """Left out, it is ``dgcp`` for a task with a taxonomy, and ``class`` for any other."""
    min_class_stays: int = Field(default=10, ge=1)
    """DGCP's m: the stays that a class, or a subgroup, needs for a threshold of its own."""
    calibrate_by: Trait | None = None
    """Give each subgroup of this trait its own thresholds."""
    subgroups: Annotated[tuple[Trait, ...], NoDecode, BeforeValidator(_split)] = ()
    """The traits whose subgroups get coverage alerts of their own."""
    window_stays: int = Field(default=300, ge=1, le=100_000)
    """The length of each class's calibration window."""
    false_alert_stays: int = Field(default=10_000, ge=1)
    """The false-alert budget of a site: at most one in this many labelled stays, on average."""
    feed_silent_hours: float = Field(default=2, ge=0.05, le=720)
    """How long a site with open stays may go without a reading."""
    labels_stalled_days: float = Field(default=10, gt=0, le=3_650)
    """How long a site may go without a label, its first included."""
    refresh: Literal["auto", "approve", "off"] = "auto"
    """Whether a fine-tuned encoder that wins is promoted at once, waits for approval, or is never trained."""
    approval_sites: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)] = ()
    """Sites where it waits for approval, though ``refresh`` is ``auto``."""
    lesson_days: float = Field(default=365, gt=0, le=3_650)
    """The longest that a labelled stay's readings are kept to learn from."""
    revise_after_minutes: float = Field(default=5, ge=0, le=60)
    """The least time between two revisions of one hour's prediction."""
    quiet_hours: float = Field(default=24, ge=1, le=8_760)
    """After this long without a message, a stay's last hour closes as if the patient had left."""
    label_wait_days: float = Field(default=90, gt=0, le=3_650)
    """How long a stay is kept for its label."""
    correction_days: float = Field(default=30, gt=0, le=3_650)
    """How long a labelled stay is kept for a correction."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.as_paper and (self.score or self.calibrator):
            raise ValueError("the paper preset has its own score and calibrator")
        if self.calibrate_by and not self.recalibrates:
            raise ValueError("calibrate_by learns from the site's labels, so it cannot be frozen")
        least = max(self.min_class_stays, fewest_stays(max(self.alpha, 1e-9)))
        if self.recalibrates and self.window_stays < least:
            raise ValueError(f"window_stays is too short: this alpha and min_class_stays need {least:,}")
        return self

    @classmethod
    def of(cls, **settings: Any) -> Self:
        """A policy from settings that a user gave. ``None`` leaves the default."""
        try:
            return cls(**{name: value for name, value in settings.items() if value is not None})
        except ValidationError as error:
            raise CoverwatchError(explain(error)) from None

    @property
    def as_paper(self) -> bool:
        return self.preset == "paper"

    @property
    def recalibrates(self) -> bool:
        return not (self.frozen or self.as_paper)

    @property
    def refreshes(self) -> bool:
        return self.recalibrates and self.refresh != "off"

    @property
    def traits(self) -> list[Trait]:
        """Those by which coverage is counted."""
        return sorted({*self.subgroups, *([self.calibrate_by] if self.calibrate_by else [])})

    def needs_approval(self, site: str) -> bool:
        return self.refresh == "approve" or site in self.approval_sites

    def method_for(self, task: Task) -> Method:
        return "marginal" if self.as_paper else self.calibrator or ("dgcp" if task.taxonomy else "class")

    def score_for(self, model: AnyModel) -> Score:
        given = {"name": self.score, "temperature": self.temperature}
        given |= {"penalty": self.raps_penalty, "free_ranks": self.raps_free_ranks}
        own: Score = getattr(model, "score", Score())
        return own.model_copy(update={name: value for name, value in given.items() if value is not None})
