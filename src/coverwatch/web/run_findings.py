"""What a replay or a comparison came to, in sentences."""

from __future__ import annotations

from collections.abc import Sequence

from coverwatch.evaluation.course import Figures
from coverwatch.evaluation.periods import FEW_CLASSES
from coverwatch.evaluation.replay import Run
from coverwatch.evaluation.response import Assessed, Response, Span, alerts_before_shift
from coverwatch.schema.times import HOUR
from coverwatch.simulation.shifts import spell_duration
from coverwatch.web.tables import below_target, percent

_INTERVAL = "95% interval "


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def listed(names: Sequence[str], most: int = 4) -> str:
    """The first few, in a phrase.

    >>> listed("a"), listed("abc"), listed("abcdefg")
    ('a', 'a, b and c', 'a, b, c, d and 3 more')
    """
    *first, last = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else names
    return f"{', '.join(first)} and {last}" if first else last


def within(figures: Figures | Span | None, lead: str = "") -> str:
    """Coverage with its interval."""
    if figures is None or figures.coverage_interval is None:
        return "no data"
    low, high = figures.coverage_interval
    return f"{percent(figures.coverage)} ({lead}{low * 100:.1f} to {high * 100:.1f})"


def class_words(name: str | None) -> str:
    return name or "all classes"


def recovery(fell: bool, hours: float | None) -> str:
    return "no clear fall" if not fell else "not recovered" if hours is None else spell_duration(hours * HOUR)


def findings(runs: Sequence[Assessed]) -> list[str]:
    first = runs[0]
    if len(runs) > 1:
        shifts = [f"{_beginning(response)}." for response in first.responses]
        return [*shifts, *(f"{each.name.capitalize()} policy: {_coverage(each.run)}" for each in runs)]
    sentences = []
    for response in first.responses:
        sentences += [f"{_beginning(response)}. {_detection(response)}", *_damage(response)]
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
        rates = listed([f"{percent(f.coverage)} of {name} hours" for name, f in seen.items()], FEW_CLASSES)
    else:
        rates = f"{percent(metrics.overall.coverage)} of hours"
    short = [name for name, figures in seen.items() if below_target(figures, run.target)]
    which = count(len(short), "class") if len(short) > 3 else listed(short or ["no class"])
    return (
        f"the true class was in the set in {rates} (mean over classes {percent(metrics.macro_coverage)}), "
        f"with {which} clearly below the target of {run.target * 100:.4g}%. {size}"
    )


def _beginning(response: Response) -> str:
    return (
        f"Shift on {response.began:%Y-%m-%d}, after {count(response.stays_before, 'stay')}: "
        f"{'; '.join(response.shifts)}"
    )


def _detection(response: Response) -> str:
    already = f" Already firing: {listed(response.already_firing)}." if response.already_firing else ""
    if not response.detections:
        return f"No alert followed.{already}"
    first = response.detections[0]
    delay = f"{spell_duration(first.hours * HOUR)} and {count(first.admissions, 'admission')}"
    return f"The first alert, {first.kind}, came {delay} later.{already}"


def _damage(response: Response) -> list[str]:
    sizes = response.set_size_before, response.set_size_after
    price = "" if None in sizes else " The mean set size went from {:.2f} to {:.2f}.".format(*sizes)
    if response.worst_class is None:
        return [price.strip()] if price else []
    name, worst = class_words(response.worst_class), response.classes[response.worst_class].worst
    lowest = f"At its worst after that, coverage of {name} was {within(worst, _INTERVAL)}"
    if not response.fell:
        return [f"{lowest}, which is no clear fall.{price}"]
    lasting = [
        class_words(k) for k, each in response.classes.items() if each.fell and not each.hours_to_recovery
    ]
    if lasting:
        return [f"{lowest}. No recovery was seen for {listed(lasting)}.{price}"]
    return [f"{lowest}. It was back {recovery(True, response.hours_to_recovery)} after the shift.{price}"]


def _caveats(run: Run) -> list[str]:
    sentences = []
    if worst := run.metrics.worst_subgroup:
        sentences.append(
            f"The worst subgroup is {class_words(worst.class_name)} where {worst.subgroup}: "
            f"{within(worst, _INTERVAL)}, over {count(worst.stays, 'stay')}."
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
