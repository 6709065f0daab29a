"""The one exception that users are meant to see."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class CoverwatchError(Exception):
    """Something that the user can put right. The message is one line that names the cause."""


def explain(error: ValidationError) -> str:
    """Say in one line what pydantic refused, without repeating the input: it may be patient data."""
    problems = []
    for problem in error.errors(include_url=False, include_input=False)[:3]:
        place = ".".join(str(part)[:64] for part in problem["loc"])
        cause = problem["msg"].removeprefix("Value error, ")[:300]
        problems.append(f"{place}: {cause}" if place else cause)
    return "; ".join(problems)
