"""``coverwatch explain``"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coverwatch.cli.data import DataOptions, data_options, load_cohort
from coverwatch.cli.operating import attached, json_option, operator_options, say, tabulate
from coverwatch.errors import CoverwatchError

if TYPE_CHECKING:
    from coverwatch.model.explain import Explanation, Trait

_SHOWN = 8


@click.command()
@click.argument("stay_id")
@click.argument("data", required=False, type=click.Path(path_type=Path, exists=True))
@click.option("--hour", type=int, help="The hour of the stay.  [default: its latest]")
@click.option("--class", "class_name", help="The class to explain.  [default: the likeliest positive one]")
@click.option("--model", type=click.Path(path_type=Path), help="With DATA.  [default: shipped sepsis]")
@json_option
@data_options
@operator_options
def explain(
    stay_id: str,
    data: Path | None,
    hour: int | None,
    class_name: str | None,
    model: Path | None,
    as_json: bool,
    reading: DataOptions,
    **service: Any,
) -> None:
    """Show the variables, hours and prototypes behind one prediction.

    The stay is taken from DATA, a folder, archive or file, or else from the running service.
    """
    if data is None:
        if model or reading != DataOptions():
            raise click.UsageError("--model and the options for reading need DATA; a service has its own")
        with attached(service) as live:
            found = live.views.explain(stay_id.strip(), hour, class_name)
    elif any(value is not None for value in service.values()):
        raise click.UsageError("give DATA or the options of a service, not both")
    else:
        found = _recorded(stay_id.strip(), data, reading, model, hour, class_name)
    if as_json:
        click.echo(found.model_dump_json(indent=2))
    else:
        _show(found)


def _recorded(
    stay_id: str,
    data: Path,
    reading: DataOptions,
    folder: Path | None,
    hour: int | None,
    class_name: str | None,
) -> Explanation:
    import numpy as np
    import polars as pl

    from coverwatch.datasets.training import labelled_stays
    from coverwatch.evaluation.replay import check_fit
    from coverwatch.model.explain import explain
    from coverwatch.model.folder import Model

    model = Model.load(folder)
    cohort = load_cohort(data, reading, None)
    cohort = replace(cohort, stays=cohort.stays.with_columns(label=pl.lit(None, pl.String)))
    check_fit(cohort, model)
    if not len(position := np.flatnonzero(cohort.stays["stay_id"] == stay_id)):
        raise CoverwatchError(f"{data} has no stay {stay_id!r}; its first is {cohort.stays['stay_id'][0]!r}")
    ((values, first, _),) = labelled_stays(cohort.take(position), model.task, model.variables)
    last = first + len(values) - 1
    hour = last if hour is None else hour
    if not first <= hour <= last:
        raise CoverwatchError(f"the stay has no hour {hour}; it runs from hour {first} to {last}")
    return explain(model, model.memory, values[: hour - first + 1], first, class_name)


def _show(found: Explanation) -> None:
    name = found.class_name
    say(f"Hour {found.hour}: {name} has probability {found.probabilities[name]:.1%}", "bold")
    if found.issued and found.caveat:
        say(f"The prediction gave {found.issued[name]:.1%}, but {found.caveat}.", "bold")
    say(f"Log-odds {found.log_odds:+.2f}, from {found.baseline:+.2f} at admission with nothing measured.")
    rows = [
        [v.variable, _amount(v.value, v.unit), str(v.hours_ago), f"{v.effect:+.2f}"] for v in found.variables
    ]
    tabulate(
        f"Variables (+ speaks for {name})", ["Variable", "Latest", "Hours ago", "Effect"], rows, 2, _SHOWN
    )
    hours = sorted(found.hours, key=lambda each: -each.weight)
    rows = [[str(each.hour), f"{each.weight:.0%}", f"{each.effect:+.2f}"] for each in hours]
    tabulate("Hours (Grad-CAM)", ["Hour", "Weight", "Effect"], rows, 1, _SHOWN // 2)
    for each in [prototype for prototype in found.prototypes if prototype.class_name == name]:
        title = f"Prototype {each.index} of {name}: {each.attention:.0%} of the attention"
        if not each.traits:
            say(f"\n{title}. It stands for too few training stays to be described.")
            continue
        header = ["Variable", f"Its {each.stays:,} stays (quartiles)", "Usual", "This stay"]
        tabulate(title, header, [_trait(trait) for trait in each.traits], 2, _SHOWN)


def _trait(trait: Trait) -> list[str]:
    typical = f"{_amount(trait.median, trait.unit)} ({trait.low:g} to {trait.high:g})"
    return [
        trait.variable,
        typical,
        f"{trait.usual:g}",
        "" if trait.patient is None else f"{trait.patient:g}",
    ]


def _amount(value: float, unit: str) -> str:
    return f"{value:g}" if unit == "1" else f"{value:g} {unit}"
