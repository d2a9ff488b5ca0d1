"""Tables of figures for a terminal."""

from collections.abc import Mapping

from rich import box
from rich.table import Table
from rich.text import Text

from episem.core import terminal
from episem.reporting.wording import interval_of, value_of
from episem_auditor.report import Estimate


def figures_table(subject: str, *figures: str) -> Table:
    table = Table(box=box.HORIZONTALS, pad_edge=False, collapse_padding=True)
    table.add_column(subject, overflow="fold")
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def print_metrics(subject: str, estimates: Mapping[str, Estimate], words: Mapping[str, str]) -> None:
    """Words that start in lower case go on from the row above."""
    table = figures_table(subject, "Share", "95% interval")
    for name, estimate in estimates.items():
        if estimate.n or estimate.withheld:
            described = Text.assemble("  " * words[name][0].islower() + words[name], (f" ({name})", "dim"))
            table.add_row(described, value_of(estimate), interval_of(estimate))
    terminal.out.print(table)
