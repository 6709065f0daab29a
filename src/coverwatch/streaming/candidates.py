"""A site's next encoder, on its way from being asked for to being promoted."""

from __future__ import annotations

from typing import Literal

from coverwatch.state.contract import Listing
from coverwatch.state.packed import Packed

Stage = Literal["wanted", "awaiting_approval", "approved"]


class Candidate(Packed):
    """Under its site. The site engine asks for one and promotes it; a ``Refresher`` trains it in between."""

    stage: Stage
    time: int
    """When it reached this stage."""
    leased_until: int = 0
    parent: int = 0
    """The model that it was trained from, and beat."""
    detail: str = ""

    @property
    def due(self) -> int | None:
        return self.time if self.stage == "approved" else None

    @property
    def listing(self) -> Listing:
        return self.stage, -self.time


def model_id(site: str) -> str:
    """Where a trained candidate's model is kept."""
    return f"{site}/candidate"
