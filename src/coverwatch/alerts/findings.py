"""Findings: what a detector says when its condition begins or ends. The site makes alerts of them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from coverwatch.schema.messages import AlertKind
from coverwatch.schema.phrases import count
from coverwatch.schema.times import to_datetime


@dataclass(frozen=True)
class Finding:
    kind: AlertKind
    firing: bool
    clause: str
    """What happened, worded to follow "At this site, "."""
    since: int
    stays: int
    class_name: str | None = None
    subgroup: str | None = None
    evidence: dict[str, Any] = field(default_factory=dict)
    """Further fields of the alert."""


def over(stays: int, since: int) -> str:
    return f"over {count(stays, 'stay')} since {to_datetime(since):%Y-%m-%d}"
