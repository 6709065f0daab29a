"""Printing for people."""

from __future__ import annotations

import rich.table
from rich.console import Console, JustifyMethod
from rich.segment import Segments

from coverwatch.web.tables import Table

# Site and class names are users' text, so nothing that is printed is read as markup.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

_PIPED_WIDTH = 140
_LONGEST_CELL = 44


def show_table(table: Table) -> None:
    """Print the first rows of a table, if it has any."""
    if not table.rows:
        return
    grid = rich.table.Table(box=None, pad_edge=False, padding=(0, 1))
    for position, name in enumerate(table.header):
        justify: JustifyMethod = "left" if position < table.text_columns else "right"
        grid.add_column(name, justify=justify, max_width=_LONGEST_CELL, overflow="fold")
    for row in table.rows[: table.shown]:
        grid.add_row(*row)
    console.print(f"\n{table.title}", style="bold")
    options = console.options if console.is_terminal else console.options.update_width(_PIPED_WIDTH)
    console.print(Segments(console.render(grid, options)), end="")
    if hidden := len(table.rows[table.shown :]):
        console.print(f"... and {hidden:,} more")
