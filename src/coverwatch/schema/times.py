"""Time inside the engine: whole seconds since the epoch."""

from __future__ import annotations

import re
from datetime import UTC, datetime

from coverwatch.errors import CoverwatchError

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

MAX_HOUR = 2 * 365 * 24
"""The last hour that a stay can have."""

MAX_CLOCK_SKEW = 2 * HOUR
"""An event may be this far ahead of the clock: enough for a device that missed a clock change."""

_UNITS = {"s": 1, "m": MINUTE, "min": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_PART = rf"(\d+(?:\.\d+)?)\s*({'|'.join(sorted(_UNITS, key=len, reverse=True))})\s*"


def to_seconds(time: datetime) -> int:
    return int(time.timestamp())


def to_datetime(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def parse_duration(text: str) -> int:
    """Seconds in a duration as people type it.

    >>> parse_duration("24h"), parse_duration("1d 30min"), parse_duration("0")
    (86400, 88200, 0)
    """
    typed = text.strip().lower()
    if typed != "0" and not re.fullmatch(f"(?:{_PART})+", typed):
        raise CoverwatchError(f"{text!r} is not a duration; write one like 90min, 24h or 3d")
    return round(sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, typed)))
