"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from coverwatch.errors import CoverwatchError
from coverwatch.schema.times import parse_duration

Command = TypeVar("Command", bound=Callable[..., Any])


def duration(text: str) -> int:
    """A click type: seconds, from text such as ``24h``."""
    try:
        return parse_duration(text)
    except CoverwatchError as error:
        raise click.BadParameter(str(error)) from None


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """One decorator for several options. Each is ``None`` unless it was given."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


def _share(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


speed_option = click.option(
    "--speed",
    type=click.FloatRange(0, min_open=True),
    help="With --kafka: simulated hours a second.  [default: as fast as possible]",
)

shared_policy_options = together(
    click.option(
        "--model", type=click.Path(path_type=Path), help="A model folder.  [default: shipped sepsis]"
    ),
    click.option(
        "--alpha", type=float, help="Share of each class's hours that may be missed.  [default: 0.1]"
    ),
    click.option(
        "--score",
        type=_choice("distance", "lac", "aps", "raps"),
        help="How badly a class fits.  [default: the model's own]",
    ),
    click.option("--temperature", type=float, help="Divides the logits.  [default: the model's own]"),
    click.option(
        "--calibrator",
        type=_choice("marginal", "class", "dgcp"),
        help="What shares a threshold.  [default: dgcp with a taxonomy, else class]",
    ),
    click.option(
        "--min-class-stays",
        type=int,
        help="The stays that a class or subgroup needs for its own threshold.  [default: 10]",
    ),
    click.option(
        "--calibrate-by",
        type=_choice("unit", "sex", "age", "hours"),
        help="Give each subgroup of this trait its own thresholds.",
    ),
    click.option(
        "--subgroups",
        metavar="TRAIT,...",
        help="Traits whose subgroups get their own coverage alerts: unit, sex, age, hours.",
    ),
    click.option(
        "--false-alert-stays",
        type=int,
        help="Allow a site one false alert in this many labelled stays.  [default: 10000]",
    ),
    click.option(
        "--refresh",
        type=_choice("auto", "approve", "off"),
        help="Promote a better fine-tuned encoder, wait for approval, or train none.  [default: auto]",
    ),
)

policy_options = together(
    shared_policy_options,
    click.option(
        "--frozen", is_flag=True, default=None, help="No learning or recalibration; alerts stay on."
    ),
    click.option(
        "--preset",
        type=_choice("default", "paper"),
        help="'paper' runs the CMA paper's equations 4 to 8 as written, for comparison.",
    ),
)

scenario_options = together(
    click.option("--shift", multiple=True, metavar="'KIND ...'", help="A shift, as listed below. Repeat it."),
    click.option(
        "--scenario",
        type=click.Path(path_type=Path, exists=True, dir_okay=False),
        help="A TOML file of shifts, and of the next six options.",
    ),
    click.option("--admissions-per-hour", type=float, help="[default: 10]"),
    click.option("--label-delay", type=duration, help="From discharge to label.  [default: 24h]"),
    click.option("--label-batch", type=duration, help="Send labels together, this far apart, such as 7d."),
    click.option(
        "--label-loss", type=_share, metavar="SHARE", help="Lose this share of labels, such as 30%."
    ),
    click.option(
        "--shuffle/--no-shuffle",
        default=None,
        help="Admit stays in random order.  [default: under a shift, or with over two hospitals]",
    ),
    click.option("--seed", type=click.IntRange(0), help="For everything that is random.  [default: 0]"),
)

SHIFTS_HELP = """\b
Shifts:
  switch region from=Midwest to=South   also hospital, teaching, unit, sex, and age (to=80+)
  prevalence sepsis to=20%              of stays
  bias heart_rate by=15                 in the variable's own unit
  noise spo2 sd=3
  wrong_unit glucose as=mmol/L
  missing lactate,wbc
  rarer keep=25%                        of lab results, or of the variables named
  outage at=5d until=5d12h
  label_noise share=10%                 these three may name a class
  label_delay by=14d
  label_loss sepsis share=50%

Each also takes at=, until= and, to come on gradually, over=: a time such as 10d, or a share of the stream
such as 40%.
"""
