"""``coverwatch evaluate``: fixed thresholds on a table of outputs, and how the sets did."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coverwatch.cli.calibrate import (
    TABLE,
    describe_guarantees,
    describe_score,
    load_scores,
    method_options,
    with_taxonomy,
)
from coverwatch.errors import CoverwatchError

if TYPE_CHECKING:
    from coverwatch.conformal.metrics import Figures, Metrics

_CALIBRATORS = ["marginal", "class", "dgcp", "dgcp_paper", "clustered", "top_k", "calibrated_top_k"]
_MOST_ROWS = 12


@click.command()
@click.argument("scores", type=TABLE)
@click.option("--model", type=click.Path(path_type=Path), help="A folder from coverwatch calibrate.")
@click.option("--calibration", type=TABLE, help="In place of --model: a table to calibrate on.")
@click.option(
    "--out", type=click.Path(path_type=Path, dir_okay=False), help="Write the sets: .parquet or .csv."
)
@click.option("--overwrite", is_flag=True, help="Replace a file that is already there.")
@click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
@click.option(
    "--calibrator",
    type=click.Choice(_CALIBRATORS, case_sensitive=False),
    help="[default: class; dgcp with a taxonomy]",
)
@click.option(
    "--min-class-stays",
    "m",
    type=click.IntRange(1),
    default=10,
    show_default=True,
    help="The stays that a class needs for its own threshold under dgcp, or in a subgroup.",
)
@click.option(
    "--calibrate-by",
    "by",
    type=click.Choice(["site", "unit", "sex", "age", "hours"], case_sensitive=False),
    help="With --calibration: each subgroup of this trait gets its own thresholds.",
)
@method_options
def evaluate(
    scores: Path,
    model: Path | None,
    calibration: Path | None,
    out: Path | None,
    overwrite: bool,
    as_json: bool,
    task: str | None,
    taxonomy: str | None,
    **method: Any,
) -> None:
    """Give each row of SCORES its prediction set, and measure the sets against its labels."""
    if bool(model) == bool(calibration):
        raise click.UsageError("give either --model or --calibration")
    if model and (task or method["by"]):
        raise click.UsageError("--task and --calibrate-by go with --calibration, not with --model")
    if out and out.suffix.lower() not in (".parquet", ".csv"):
        raise click.UsageError("--out must end in .parquet or .csv")
    if out and out.exists():
        if any(table and out.samefile(table) for table in (scores, calibration)):
            raise CoverwatchError(f"{out} is an input; choose another --out")
        if not overwrite:
            raise CoverwatchError(f"{out} is already there; choose another --out, or give --overwrite")

    from coverwatch.evaluation.batch import Reference, write_sets
    from coverwatch.model.external import OutputsModel
    from coverwatch.schema.tasks import find_task

    if model:
        reference = Reference.of_model(OutputsModel.load(model))
    else:
        assert calibration is not None
        reference = Reference.of_table(load_scores(calibration, find_task(task) if task else None))
    table = load_scores(scores, reference.task)
    if shared := reference.stays_shared_with(table):
        click.echo(
            f"Stay ids in both tables: {shared:,}. If they are the same stays, coverage is flattered",
            err=True,
        )
    groups = with_taxonomy(reference.task, taxonomy).taxonomy
    predictor, sets = reference.predict(table, groups, insist=bool(taxonomy), **method)
    if out:
        write_sets(out, table, sets)
    metrics = sets.measure(table.labels, stays=table.stays, traits=table.traits)
    if as_json:
        click.echo(metrics.model_dump_json(indent=2))
        return
    click.echo(f"Score: {describe_score(predictor.score)}")
    click.echo(describe_guarantees(predictor.thresholds.guarantees))
    if method["by"] and (short := (~sets.within_subgroup).sum()):
        click.echo(f"Predictions whose subgroup has too few stays of some class: {short:,}")
    _print(metrics, sets.poor_fit.mean())


def _print(metrics: Metrics, poor_fit: float) -> None:
    click.echo(
        f"Sets: {metrics.predictions:,}, of mean size {metrics.mean_set_size:.2f}; "
        f"{metrics.singleton_share:.1%} have one class, {poor_fit:.1%} fitted no class well"
    )
    if not metrics.overall.hours:
        return
    sizes = {f"size {name}": figures for name, figures in metrics.set_sizes.items()}
    sections = [{"all": metrics.overall}, _shown(metrics.classes), sizes, _shown(dict(metrics.subgroups))]
    width = max(len(name) for section in sections for name in section)
    click.echo(f"\n{'':{width}}      Stays       Rows   Size  Coverage (95% interval)")
    for section in sections:
        for name, each in section.items():
            size = "" if each.mean_set_size is None else f"{each.mean_set_size:.2f}"
            click.echo(f"{name:{width}} {each.stays:10,} {each.hours:10,} {size:>6}  {_coverage(each)}")
    if max(len(metrics.classes), len(metrics.subgroups)) > _MOST_ROWS:
        click.echo(
            f"Of more than {_MOST_ROWS} classes or subgroups the least covered are shown; --json has all"
        )
    click.echo(f"\nMacro coverage: {metrics.macro_coverage:.1%}")
    if worst := metrics.worst_subgroup:
        where = f"{worst.class_name or 'all classes'} where {worst.subgroup}"
        click.echo(f"Worst subgroup: {where}, {_coverage(worst)} over {worst.stays:,} stays")


def _shown(section: dict[str, Figures]) -> dict[str, Figures]:
    if len(section) <= _MOST_ROWS:
        return section
    return dict(
        sorted(section.items(), key=lambda item: (item[1].coverage_interval or (1, 1))[1])[:_MOST_ROWS]
    )


def _coverage(figures: Figures) -> str:
    if figures.coverage_interval is None:
        return "no data yet"
    low, high = figures.coverage_interval
    return f"{figures.coverage:.1%} ({low:.1%} to {high:.1%})"
