"""The settings that decide what the engine does."""

from __future__ import annotations

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from coverwatch.errors import CoverwatchError, explain


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    alpha: float = Field(default=0.1, gt=0, lt=1)
    """The share of each class's hours that the sets may miss."""
    preset: Literal["default", "paper"] = "default"
    """``paper`` is the CMA paper's equations 4 to 8 as written, to compare against."""
    frozen: bool = False
    """No learning and no recalibration. Alerts stay on."""
    window_stays: int = Field(default=300, ge=1, le=100_000)
    """The length of each class's calibration window."""
    false_alert_stays: int = Field(default=10_000, ge=1)
    """The false-alert budget of a site: at most one in this many labelled stays, on average."""
    revise_after_minutes: float = Field(default=5, ge=0, le=60)
    """The least time between two revisions of one hour's prediction."""
    quiet_hours: float = Field(default=24, ge=1, le=8_760)
    """After this long without a message, a stay's last hour closes as if the patient had left."""
    label_wait_days: float = Field(default=90, gt=0, le=3_650)
    """How long a stay is kept for its label."""
    correction_days: float = Field(default=30, gt=0, le=3_650)
    """How long a labelled stay is kept for a correction."""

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
