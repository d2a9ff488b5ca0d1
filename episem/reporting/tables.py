"""A table as CSV, Markdown or LaTeX. Whatever a cell holds, it stays text in the program that opens it."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from episem.core.terminal import plain

Cell = str | int | float | bool | None

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|~&$!#@]|:(?=//)|(?<=www)\.")
_LATEX_COLUMNS = 12
"""A table with more is shrunk to the page."""
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


@dataclass(frozen=True)
class Table:
    caption: str
    columns: Sequence[str]
    rows: Iterable[Sequence[Cell]]


def as_csv(table: Table) -> Iterator[str]:
    yield _csv_line(table.columns)
    yield from map(_csv_line, table.rows)


def as_markdown(table: Table) -> Iterator[str]:
    def line(cells: Sequence[Cell]) -> str:
        return f"| {' | '.join(map(_markdown, cells))} |\n"

    yield f"{_markdown(table.caption)}\n\n{line(table.columns)}{'|---' * len(table.columns)}|\n"
    yield from map(line, table.rows)


def as_latex(table: Table) -> Iterator[str]:
    def line(cells: Sequence[Cell]) -> str:
        return " & ".join(map(_latex, cells)) + " \\\\\n"

    is_wide = len(table.columns) > _LATEX_COLUMNS
    yield f"\\begin{{table}}\n\\centering\\small\n\\caption{{{_latex(table.caption)}}}\n"
    yield "\\resizebox{\\linewidth}{!}{% needs \\usepackage{graphicx}\n" * is_wide
    yield f"\\begin{{tabular}}{{{'l' * len(table.columns)}}}\n\\hline\n{line(table.columns)}\\hline\n"
    yield from map(line, table.rows)
    yield "\\hline\n\\end{tabular}" + "}" * is_wide + "\n\\end{table}\n"


SUFFIXES = {".csv": "csv", ".md": "markdown", ".tex": "latex"}
WRITERS: dict[str, Callable[[Table], Iterator[str]]] = {"csv": as_csv, "markdown": as_markdown, "latex": as_latex}


def _csv_line(cells: Sequence[Cell]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(
        _no_formula(cell) if isinstance(cell, str) else cell for cell in cells
    )
    return line.getvalue()


def _no_formula(text: str) -> str:
    text = plain(text).plain
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after one.
    return re.sub(rf"(^|[;\t\n])(?=\"?{_FORMULA.pattern})", r"\1'", text)


def _one_line(cell: Cell) -> str:
    return "" if cell is None else " ".join(plain(str(cell)).plain.split())


def _markdown(cell: Cell) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _one_line(cell))


def _latex(cell: Cell) -> str:
    return _one_line(cell).translate(str.maketrans(_LATEX))
