"""What a replay or a comparison came to, in sentences."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from coverwatch.evaluation.course import Figures
from coverwatch.evaluation.periods import FEW_CLASSES
from coverwatch.evaluation.replay import Run
from coverwatch.evaluation.response import Assessed, ClassResponse, Response, Span, alerts_before_shift
from coverwatch.evaluation.summary import worst_subgroups
from coverwatch.schema.phrases import count, listed
from coverwatch.schema.times import HOUR
from coverwatch.simulation.shifts import spell_duration
from coverwatch.web.tables import below_target, percent

_INTERVAL = "95% interval "
_LABEL_ROUNDS = 4


def within(figures: Figures | Span | None, lead: str = "") -> str:
    """Coverage with its interval."""
    if figures is None or figures.coverage_interval is None:
        return "no data"
    low, high = figures.coverage_interval
    return f"{percent(figures.coverage)} ({lead}{low * 100:.1f} to {high * 100:.1f})"


def class_words(name: str | None) -> str:
    return name or "all classes"


def recovery(each: ClassResponse) -> str:
    if not each.fell:
        return "no clear fall"
    if each.hours_to_recovery is None:
        return "low before and after" if each.low_before else "no recovery seen"
    return spell_duration(each.hours_to_recovery * HOUR)


def findings(runs: Sequence[Assessed]) -> list[str]:
    first = runs[0]
    shifts = _beginnings(first.responses)
    if len(runs) > 1:
        rates = [f"{each.name.capitalize()} policy: {_coverage(each.run)}" for each in runs]
        return [*shifts, *rates, *_too_short(runs[-1].run)]
    sentences = []
    for shift, response in zip(shifts, first.responses, strict=True):
        sentences += [f"{shift} {_detection(response)}", *_damage(response, first.periods.by_admission)]
    if (early := alerts_before_shift(first.run)) is not None:
        sentences.append(f"{count(early, 'alert') if early else 'No alert'} fired before any shift began.")
    return [*sentences, f"Over the whole run, {_coverage(first.run)}", *_caveats(first.run)]


def _coverage(run: Run) -> str:
    metrics, classes = run.metrics, len(run.model.task.classes)
    size = f"A set held {metrics.mean_set_size:.2f} of the {classes:,} classes on average."
    seen = {name: figures for name, figures in metrics.classes.items() if figures.hours}
    if not seen:
        return f"no hour has a label, so coverage is unknown. {size}"
    if classes <= FEW_CLASSES:
        rates = listed([f"{percent(f.coverage)} for {name}" for name, f in seen.items()], FEW_CLASSES)
    else:
        overall, macro = percent(metrics.overall.coverage), percent(metrics.macro_coverage)
        rates = f"{overall}, and {macro} as a mean over classes"
    short = [name for name, figures in seen.items() if below_target(figures, run.target)]
    which = f"{len(short):,} classes" if len(short) > 3 else listed(short or ["no class"])
    verdict = (
        f"{which} {'are' if len(short) > 1 else 'is'} clearly below the target of {run.target * 100:.4g}%"
    )
    return f"coverage was {rates}; {verdict}. {size}"


def _beginnings(responses: Sequence[Response]) -> list[str]:
    return [
        f"{f'Shift {n}' if len(responses) > 1 else 'A shift'} began on {each.began:%Y-%m-%d}, "
        f"after {count(each.stays_before, 'stay')}: {'; '.join(each.shifts)}."
        for n, each in enumerate(responses, 1)
    ]


def _detection(response: Response) -> str:
    already = f" Already firing: {listed(response.already_firing)}." if response.already_firing else ""
    if not response.detections:
        return f"No alert followed.{already}"
    first = response.detections[0]
    delay = f"{spell_duration(first.hours * HOUR)} and {count(first.admissions, 'admission')}"
    doubt = f", but {first.class_name} was low before the shift" if response.has_older_cause(first) else ""
    return f"The first alert, {first.kind}, came {delay} later{doubt}.{already}"


def _damage(response: Response, by_admission: bool) -> list[str]:
    sizes = response.set_size_before, response.set_size_after
    price = "" if None in sizes else " The mean set size went from {:.2f} to {:.2f}.".format(*sizes)
    if response.worst_class is None:
        return [price.strip()] if price else []
    name, worst = class_words(response.worst_class), response.classes[response.worst_class]
    lowest = f"At its worst after that, coverage of {name} was {within(worst.worst, _INTERVAL)}"
    if worst.low_before:
        lowest += f", but it was low before the shift too, at {within(worst.before)}"
    if not response.fell:
        return [f"{lowest}, which is no clear fall.{price}"]
    lasting = [
        class_words(k) for k, each in response.classes.items() if each.fell and not each.hours_to_recovery
    ]
    if lasting:
        return [f"{lowest}. No recovery was seen for {listed(lasting)}.{price}"]
    back = "back in stays admitted from" if by_admission else "back"
    return [f"{lowest}. It was {back} {recovery(worst)} after the shift.{price}"]


def _too_short(run: Run) -> list[str]:
    timeline = run.timeline
    span = int(timeline.admitted[-1] - timeline.admitted[0])
    wait = float(np.median(timeline.schedule.labels(timeline.discharged)[0] - timeline.admitted))
    if span >= _LABEL_ROUNDS * wait or not (run.policy.recalibrates and run.metrics.overall.hours):
        return []
    return [
        f"All stays were admitted within {spell_duration(span)}, and a label took {spell_duration(wait)} "
        "from admission, so recalibration had little time. A lower --admissions-per-hour gives it more."
    ]


def _caveats(run: Run) -> list[str]:
    sentences = _too_short(run)
    for worst in worst_subgroups(run.metrics)[:1]:
        sentences.append(
            f"The worst subgroup is {worst.subgroup}, where coverage of {class_words(worst.class_name)} was "
            f"{within(worst, _INTERVAL)} over {count(worst.stays, 'stay')}."
        )
    if not len(run.model.calibration.classes):
        sentences.append(
            "The model came with no calibration, so each class was in every set until enough of its labels "
            "had come. That raises both coverage and set size."
        )
    elif run.policy.recalibrates and (leaning := run.sites_on_shared_calibration):
        classes = listed(list(dict.fromkeys(name for names in leaning.values() for name in names)), 3)
        sites = f"{len(leaning):,} of {len(run.sites):,} sites lean"
        sentences.append(
            f"{sites if len(run.sites) > 1 else 'The site leans'} on shared calibration for {classes}. "
            "With few labelled stays of its own, a site's threshold rests mostly on the model's."
        )
    return sentences
