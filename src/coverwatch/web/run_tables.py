"""The tables of a replay or a comparison."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from coverwatch.evaluation.periods import FEW_CLASSES, MIN_STAYS
from coverwatch.evaluation.replay import Run
from coverwatch.evaluation.response import Assessed, Response, alerts_before_shift
from coverwatch.evaluation.summary import SUBGROUP_STAYS, worst_subgroups
from coverwatch.schema.phrases import count, listed
from coverwatch.schema.times import HOUR
from coverwatch.simulation.shifts import spell_duration
from coverwatch.web.run_findings import class_words, recovery, within
from coverwatch.web.tables import FIGURES, Table, below_target, figure_cells, percent

Rows = Iterable[Sequence[str]]


def _stacked(
    runs: Sequence[Assessed],
    title: str,
    header: Sequence[str],
    rows: Callable[[Assessed], Rows],
    note: str,
    words: int = 1,
) -> Table:
    """The same table for each run, one row of each in turn."""
    several = len(runs) > 1
    ranked = [(n, [*[each.name] * several, *row]) for each in runs for n, row in enumerate(rows(each))]
    cells = [row for _, row in sorted(ranked, key=lambda pair: pair[0])]
    return Table(title, [*["Policy"] * several, *header], cells, note, words + several)


def side_by_side(runs: Sequence[Assessed]) -> Table:
    columns = [dict(_measures(each)) for each in runs]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    note = "In brackets, the 95% interval. Larger sets cover more and say less, so read the two together."
    return Table("Side by side", ["", *(each.name for each in runs)], rows, note, shown=len(rows))


def _measures(each: Assessed) -> Iterator[tuple[str, str]]:
    run, metrics = each.run, each.run.metrics
    if len(metrics.classes) <= FEW_CLASSES:
        yield from ((f"Coverage of {name}", within(figures)) for name, figures in metrics.classes.items())
    else:
        yield "Coverage over all hours", within(metrics.overall)
        yield (
            "Classes below target",
            f"{sum(below_target(f, run.target) for f in metrics.classes.values()):,}",
        )
    yield "Mean coverage over classes", percent(metrics.macro_coverage)
    yield "Mean set size", f"{metrics.mean_set_size:.2f}"
    yield "Empty sets", percent(metrics.empty_share)
    yield "Incidents", f"{sum(alert.status == 'firing' for alert in run.alerts):,}"
    if (early := alerts_before_shift(run)) is not None:
        yield "Alerts before any shift", f"{early:,}"
    for n, response in enumerate(each.responses, 1):
        shift = f"shift {n}" if len(each.responses) > 1 else "the shift"
        yield f"First alert after {shift}", _first_alert(response)
        worst = "" if response.worst_class is None else f", {class_words(response.worst_class)}"
        yield f"Worst coverage after {shift}", percent(response.worst_coverage) + worst
        sizes = response.set_size_before, response.set_size_after
        yield f"Set size before and after {shift}", " to ".join(f"{n:.2f}" for n in sizes if n is not None)
        yield f"Time to recover from {shift}", _recovery(response)


def _recovery(response: Response) -> str:
    if response.worst_class is None:
        return "no data"
    lasting = (each for each in response.classes.values() if each.fell and not each.hours_to_recovery)
    return recovery(next(lasting, response.classes[response.worst_class]))


def _first_alert(response: Response) -> str:
    for first in response.detections:
        doubt = " (low before)" if response.has_older_cause(first) else ""
        return f"{spell_duration(first.hours * HOUR)}, {first.kind}{doubt}"
    return "none new" if response.already_firing else "none"


def shift_tables(runs: Sequence[Assessed]) -> list[Table]:
    def table(n: int) -> Table:
        def rows(each: Assessed) -> Rows:
            for name, c in each.responses[n].classes.items():
                rates = map(within, (c.before, c.after, c.worst))
                yield class_words(name), *rates, recovery(c)

        note = (
            f"In brackets, the 95% interval. A period holds at least {MIN_STAYS} stays of its class, "
            "if there are that many. The worst of many periods is low partly by chance."
        )
        title = f"Coverage before and after {f'shift {n + 1}' if len(runs[0].responses) > 1 else 'the shift'}"
        return _stacked(
            runs, title, ["Class", "Before", "After", "Worst period", "Time to recover"], rows, note
        )

    return [table(n) for n in range(len(runs[0].responses))]


def subgroup_table(runs: Sequence[Assessed]) -> Table:
    def rows(each: Assessed) -> Rows:
        for cell in worst_subgroups(each.run.metrics):
            yield cell.subgroup, class_words(cell.class_name), *figure_cells(cell, each.run.target)

    note = (
        "The target is promised for each class, not for each subgroup; --calibrate-by gives subgroups "
        f"their own thresholds. 'hours' counts from admission. Those under {SUBGROUP_STAYS} stays come last."
    )
    return _stacked(
        runs, "Coverage by subgroup, the worst first", ["Subgroup", "Class", *FIGURES], rows, note, 2
    )


def set_size_table(runs: Sequence[Assessed]) -> Table:
    def rows(each: Assessed) -> Rows:
        classes = len(each.run.model.task.classes)
        for stratum, figures in each.run.metrics.set_sizes.items():
            least, _, most = stratum.rstrip("+").partition("-")
            sizes = dict.fromkeys([least, str(min(int(most or classes), classes))])
            yield " to ".join(sizes), *figure_cells(figures, each.run.target)

    note = "Small sets are the confident ones. The target is not promised for each size."
    return _stacked(runs, "Coverage by set size", ["Classes in the set", *FIGURES], rows, note)


def overall_table(runs: Sequence[Assessed]) -> Table:
    def rows(each: Assessed) -> Rows:
        metrics = each.run.metrics
        bounds = " to ".join(map(percent, metrics.macro_coverage_interval or ()))
        macro = f"{percent(metrics.macro_coverage)} ({bounds.replace('%', '')})" if bounds else "no data"
        shares = map(percent, (metrics.singleton_share, metrics.empty_share))
        yield within(metrics.overall), macro, f"{metrics.mean_set_size:.2f}", *shares

    header = ["Coverage", "Macro coverage", "Mean set size", "Sets of one class", "Empty sets"]
    note = "Macro coverage is the mean over the classes, so that a rare class counts as much as a common one."
    return _stacked(runs, "All classes together", header, rows, note, 0)


def site_table(runs: Sequence[Assessed]) -> Table:
    def rows(each: Assessed) -> Rows:
        run, leaning = each.run, each.run.sites_on_shared_calibration
        fired = Counter(alert.site for alert in run.alerts if alert.status == "firing")
        for name in sorted(run.sites, key=lambda name: -run.sites[name].labelled_stays):
            figures = run.metrics.subgroups.get(f"site={name}")
            shared = listed(leaning.get(name, ["none"]), 2)
            yield name, shared, f"{run.sites[name].labelled_stays:,}", within(figures), f"{fired[name]:,}"

    header = ["Site", "Classes on shared calibration", "Labelled stays", "Coverage", "Incidents"]
    note = (
        "On shared calibration, a threshold rests more on the model's calibration stays than on the site's."
    )
    return _stacked(runs, "Sites, the largest first", header, rows, note, 2)


def unused_table(run: Run) -> Table:
    timeline, cohort = run.timeline, run.timeline.cohort

    def counted(counts: Counter[str]) -> str:
        return ", ".join(f"{name} ({number:,})" for name, number in counts.most_common())

    rows = {
        "Stays that the shifts had no use for": count(timeline.left_out, "stay") if timeline.left_out else "",
        "Stays without a label": count(n, "stay") if (n := cohort.stays["label"].null_count()) else "",
        "Variables that the model takes and the data lacks": ", ".join(run.missing_variables),
        "Unknown columns": ", ".join(cohort.unknown),
        "Impossible values in the data": counted(cohort.dropped),
        "Injected values dropped as impossible": counted(timeline.impossible),
        "Refused events": counted(run.rejected),
    }
    cells = [[what, detail] for what, detail in rows.items() if detail]
    return Table("What was not used", ["What", "Detail"], cells, " ".join(cohort.notes), text_columns=2)
