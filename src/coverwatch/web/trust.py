"""The answer to "can I trust the sets right now?", in the same words on a page and in the terminal.

An open incident decides, since its test allows for being looked at all the time. Recent figures can only
raise a doubt, or leave the question open.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from pydantic import BaseModel

from coverwatch.alerts.coverage import TOLERANCE
from coverwatch.consumers.attachment import Health, Live
from coverwatch.streaming.site import Tally
from coverwatch.streaming.status import CandidateView, Figures, Period, SiteStatus
from coverwatch.web.tables import below_target, percent

Level = Literal["bad", "doubt", "unknown", "good"]
LEVELS: tuple[Level, ...] = ("bad", "doubt", "unknown", "good")

MIN_STAYS = 10
BY_CHANCE = 0.05
"""With many classes, up to this share may look low with nothing wrong."""
BEHIND_RECORDS = 10_000
NOTIFIER_SILENT_SECONDS = 300

_NOTHING = Figures.of(Tally())
_OVERALL: dict[Level, str] = {"bad": "Not", "doubt": "In doubt", "unknown": "Not known yet"}
_CAUTIONS = {
    "calibration_drift": "only recalibration keeps it there",
    "set_size": "the sets have grown and say less",
    "input_drift": "the inputs have changed",
}


class Verdict(BaseModel):
    level: Level
    answer: str
    reason: str = ""


class ClassBrief(BaseModel):
    name: str
    recent: Figures
    verdict: Verdict


class SiteBrief(BaseModel):
    verdict: Verdict
    status: SiteStatus
    recent: Period | None
    classes: list[ClassBrief]
    """The most worrying first."""
    candidate: CandidateView | None

    @property
    def awaits_approval(self) -> bool:
        return self.candidate is not None and self.candidate.stage == "awaiting_approval"


def brief(live: Live, site: str) -> SiteBrief:
    views = live.views
    status, recent = views.status(site), views.recent(site)
    firing = [each.firing for each in status.open_incidents]
    gaps = {each.class_name for each in firing if each.kind == "coverage_gap" and not each.subgroup}
    classes = []
    for name in status.classes:
        figures = recent.classes.get(name, _NOTHING) if recent else _NOTHING
        verdict = (
            Verdict(level="bad", answer="Too low") if name in gaps else _of_class(figures, status.target)
        )
        classes.append(ClassBrief(name=name, recent=figures, verdict=verdict))
    classes.sort(key=lambda each: (min(LEVELS.index(each.verdict.level), 2), -each.recent.stays))
    verdict = _of_site(status, classes)
    if live.stale and verdict.level != "bad":
        verdict = Verdict(
            level="doubt", answer="Not known", reason="Workers are down, so nothing is checked."
        )
    return SiteBrief(
        verdict=verdict, status=status, recent=recent, classes=classes, candidate=views.candidate(site)
    )


def _of_class(figures: Figures, target: float) -> Verdict:
    alpha = 1 - target
    if figures.coverage is None or figures.coverage_interval is None:
        return Verdict(level="unknown", answer="No labels")
    if figures.stays >= MIN_STAYS and below_target(figures, target):
        if figures.coverage < 1 - TOLERANCE * alpha:
            return Verdict(level="doubt", answer="Looks low")
        return Verdict(level="good", answer="Near target")
    if figures.stays < MIN_STAYS or figures.coverage_interval[0] < 1 - 2 * alpha:
        return Verdict(level="unknown", answer="Too few to tell")
    return Verdict(level="good", answer="On target")


def _of_site(status: SiteStatus, classes: Sequence[ClassBrief]) -> Verdict:
    firing = [each.firing for each in status.open_incidents]
    kinds = {each.kind for each in firing}
    low, unsure = ([each.name for each in classes if each.verdict.level == it] for it in ("doubt", "unknown"))
    measured = sum(bool(each.recent.hours) for each in classes)
    gaps = [
        f"{each.class_name} where {each.subgroup}" if each.subgroup else each.class_name or ""
        for each in firing
        if each.kind == "coverage_gap"
    ]
    cautions = " and ".join(words for kind, words in _CAUTIONS.items() if kind in kinds)
    if gaps:
        worst = min(each.coverage or 0 for each in firing if each.kind == "coverage_gap")
        reason = (
            f"Coverage of {some(gaps)} is too low: down to {percent(worst)} in the stays behind the alert."
        )
        return Verdict(level="bad", answer="No", reason=reason)
    if "feed_silent" in kinds:
        return Verdict(level="bad", answer="No", reason="Readings have stopped, so the sets are out of date.")
    if "labels_stalled" in kinds:
        return Verdict(
            level="doubt", answer="Not known", reason="Labels have stopped, so nothing is checked."
        )
    if len(low) > BY_CHANCE * measured:
        reason = f"Coverage of {some(low)} has looked low lately, though not enough for an alert."
        return Verdict(level="doubt", answer="In doubt", reason=reason)
    if cautions and not unsure:
        return Verdict(level="doubt", answer="With care", reason=f"Coverage is on target, but {cautions}.")
    if cautions:
        reason = f"An incident is open, and there are too few labels to check {some(unsure)}."
        return Verdict(level="doubt", answer="With care", reason=reason)
    if not measured:
        return Verdict(level="unknown", answer="Not known yet", reason="No labelled stay has ended yet.")
    if unsure:
        reason = f"No alert is open, but there are too few recent labels to check {some(unsure)}."
        return Verdict(level="unknown", answer="Not known yet", reason=reason)
    reason = "No more classes look low than chance would give." if low else "Every class is on target."
    return Verdict(level="good", answer="Yes", reason=reason)


def level_of_incidents(kinds: Collection[str]) -> Level | None:
    """The level that a site's open incidents give it, whatever its figures are."""
    if "coverage_gap" in kinds or "feed_silent" in kinds:
        return "bad"
    return "doubt" if kinds else None


def overall(levels: Mapping[str, Level | None], briefs: Sequence[SiteBrief]) -> Verdict | None:
    """For all sites, from the incidents of each and the figures of some, the most worrying first."""
    if len(levels) <= 1:
        return briefs[0].verdict if briefs else None
    known = {**levels, **{each.status.site: each.verdict.level for each in briefs}}
    for level, words in _OVERALL.items():
        if sites := [site for site, each in known.items() if each == level]:
            # The figures of the sites on other pages could add to any count but that of "bad".
            more = " or more" if level != "bad" and len(briefs) < len(levels) else ""
            answer = f"{words} at {len(sites):,}{more} of {len(levels):,} sites"
            return Verdict(level=level, answer=answer, reason=f"See {some(sites, 3)}.")
    if len(briefs) < len(levels):
        reason = f"No incident is open at any of the {len(levels):,} sites."
        return Verdict(level="good", answer="Yes, at the sites on this page", reason=reason)
    return Verdict(level="good", answer="Yes", reason=f"All {len(levels)} sites are on target.")


def some(names: Collection[str], shown: int = 2) -> str:
    """
    >>> some(["a"]), some(["a", "b"]), some(["a", "b", "c", "d"])
    ('a', 'a and b', 'a, b and 2 more')
    """
    first = list(names)[:shown]
    return (
        f"{', '.join(first)} and {len(names) - shown:,} more" if len(names) > shown else " and ".join(first)
    )


def faults(health: Health | None, now: int) -> list[str]:
    """What is wrong with the processes, a sentence each."""
    if health is None:
        return []
    progress, found = health.progress, []
    if not progress.partitions:
        found.append("No worker has begun to read yet.")
    elif progress.unattended:
        who = "No worker" if progress.unattended == progress.partitions else "For some partitions, no worker"
        found.append(f"{who} has reported for {lapse(progress.silent_seconds)}, so figures are out of date.")
    elif (behind := sum(progress.lag.values())) >= BEHIND_RECORDS:
        found.append(f"The workers are {behind:,} records behind.")
    for name, each in health.receivers.items():
        if now - each.time > NOTIFIER_SILENT_SECONDS:
            found.append(f"The notifier for {name} has not run for {lapse(now - each.time)}.")
        elif each.error:
            found.append(f"Alerts are not reaching {name}: {each.error}. Waiting: {each.waiting:,}.")
    return found


def lapse(seconds: float) -> str:
    """
    >>> lapse(20), lapse(5_400), lapse(400_000)
    ('under a minute', '90 min', '4 days')
    """
    if seconds < 60:
        return "under a minute"
    if seconds < 7_200:
        return f"{seconds // 60:.0f} min"
    return f"{seconds // 3_600:.0f} h" if seconds < 172_800 else f"{seconds // 86_400:,.0f} days"
