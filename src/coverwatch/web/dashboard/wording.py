"""How the pages spell things."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from urllib.parse import urlencode

from coverwatch.web.charts import templates as shared
from coverwatch.web.report import ALERT_KINDS
from coverwatch.web.tables import percent
from coverwatch.web.trust import lapse, level_of_incidents, some

TITLES = {
    "coverage_gap": "Coverage is too low",
    "calibration_drift": "The model has drifted",
    "set_size": "The sets have grown",
    "input_drift": "The inputs have changed",
    "feed_silent": "Readings have stopped",
    "labels_stalled": "Labels have stopped",
}

NEXT_STEPS = {
    "coverage_gap": "Do not rely on this class being absent from a set. Look for a change in the patients, "
    "the feed or the labels around the date when it began.",
    "calibration_drift": "Check whether the sets have grown. If so, this site needs a retrained model.",
    "set_size": "Coverage may still hold, but the sets rule out less. Look for inputs that have changed.",
    "input_drift": "Check these variables at their source: a unit, a device or a practice may have changed.",
    "feed_silent": "Check the sender, the gateway and the dead letters.",
    "labels_stalled": "Check whatever sends the labels, and the dead letters.",
}

_UNITS = {"1": "", "[pH]": "", "Cel": "°C", "mm[Hg]": "mmHg", "10*3/uL": "10³/µL", "a": "years"}
_WORDS = {"bp": "BP", "icu": "ICU", "spo2": "SpO₂", "sao2": "SaO₂", "fio2": "FiO₂", "ph": "pH", "i": "I"}
_WORDS |= {"etco2": "EtCO₂", "paco2": "PaCO₂"} | {name: name.upper() for name in ("ast", "bun", "ptt", "wbc")}


def variable(name: str) -> str:
    """
    >>> variable("mean_bp"), variable("ph"), variable("hours_in_icu")
    ('Mean BP', 'pH', 'Hours in ICU')
    """
    first, *rest = name.split("_")
    return " ".join([_WORDS.get(first, first.capitalize()), *(_WORDS.get(word, word) for word in rest)])


def unit(ucum: str) -> str:
    return _UNITS.get(ucum, ucum)


def number(value: float) -> str:
    """
    >>> number(37.25), number(104.0), number(20_400.0)
    ('37.25', '104', '20,400')
    """
    return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.4g}"


def mark(members: Sequence[str], negative: str | None) -> str:
    """The kind of a set, which picks its symbol."""
    if not members:
        return "empty"
    if negative is None:
        return "flag" if len(members) == 1 else "unsure"
    return "flag" if negative not in members else "clear" if len(members) == 1 else "unsure"


def link(path: str, **query: object) -> str:
    """Relative, so that a proxy may add a prefix. Names go in the query, where any text can stand."""
    given = {name: value for name, value in query.items() if value is not None}
    return f"./{path}?{urlencode(given)}" if given else f"./{path}"


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"


templates = shared.overlay()
templates.filters = shared.filters | {
    each.__name__: each for each in (percent, lapse, some, variable, unit, number, mark, moment)
}
templates.filters["grouped"] = "{:,}".format
templates.filters["level"] = lambda kind: level_of_incidents([kind])
templates.globals = {**shared.globals, "link": link, "TITLES": TITLES, "MEANINGS": ALERT_KINDS}
