"""The real classifier outputs under COVERWATCH_DATA, for the benchmarks of sets."""

import os
from pathlib import Path

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

FOLDER = Path(os.environ["COVERWATCH_DATA"]) / "scores"


def logits_and_labels(name):
    return np.load(FOLDER / name / "scores.npy"), np.load(FOLDER / name / "targets.npy").ravel().astype(int)


def mean_and_spread(values, scale=1, digits=1):
    return f"{scale * np.mean(values):.{digits}f} ± {scale * np.std(values, ddof=1):.{digits}f}"


def show(title, header, rows):
    """Print a Markdown table."""
    table = Table(*header, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*map(str, row))
    print(title)
    Console(width=200, markup=False).print(table)
