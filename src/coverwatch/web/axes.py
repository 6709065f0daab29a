"""Where an axis gets its ticks."""

from __future__ import annotations

import math
from datetime import UTC, datetime

from coverwatch.schema.times import DAY, HOUR, to_datetime, to_seconds

_STEPS = (HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 4 * DAY, 7 * DAY, 14 * DAY)
_MONTH = 30.4 * DAY


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * digit for digit in (1, 2, 5, 10) if power * digit >= least * (1 - 1e-9))


def value_ticks(low: float, high: float) -> list[float]:
    """Round numbers, of which the first and the last enclose the range.

    >>> value_ticks(0.62, 1), value_ticks(0, 236)
    ([0.6, 0.7, 0.8, 0.9, 1.0], [0.0, 50.0, 100.0, 150.0, 200.0, 250.0])
    """
    step = _round_step((high - low) / 5 or 1)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    return [round(n * step, 9) for n in range(first, last + 1)]


def time_ticks(start: datetime, end: datetime, most: int) -> list[tuple[datetime, str]]:
    """Round times of the UTC calendar, each with its label.

    >>> start, end = datetime(2000, 11, 20, tzinfo=UTC), datetime(2001, 2, 9, tzinfo=UTC)
    >>> [label for _, label in time_ticks(start, end, 4)]
    ['Dec 2000', 'Jan 2001', 'Feb 2001']
    """
    first, last = to_seconds(start), to_seconds(end)
    least = (last - first) / most
    if step := next((step for step in _STEPS if step >= least), None):
        times = map(to_datetime, range(first + -first % min(step, DAY), last + 1, step))
        return [(time, f"{time:%H:%M}" if time.hour else f"{time.day} {time:%b}") for time in times]
    months = next((n for n in (1, 2, 3, 6, 12) if n * _MONTH >= least), 0)
    months = months or 12 * round(_round_step(least / _MONTH / 12))
    counts = range(start.year * 12 // months * months, (end.year + 1) * 12, months)
    firsts = (datetime(count // 12, count % 12 + 1, 1, tzinfo=UTC) for count in counts)
    return [
        (time, f"{time:%b %Y}" if months < 12 else f"{time:%Y}") for time in firsts if start <= time <= end
    ]
