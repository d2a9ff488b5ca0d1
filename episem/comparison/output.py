"""A comparison in the terminal, and its leaderboard as a file."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from episem.comparison.changes import Change, PairChange, p_value, points
from episem.comparison.compare import Comparison, Paired
from episem.core import terminal
from episem.reporting import tables
from episem.reporting.wording import count, stated
from episem.studies.exporting import FIGURES, figure_rows, interval_chart
from episem_auditor.paired import FEWEST_FAMILIES, LEVEL
from episem_auditor.report import Estimate
from episem_tasks.errors import EpisemError

_WIDEST_SCALE = 51
_NARROWEST_SCALE = 21
_PAIRS_SHOWN = 5
_STYLES = {"better": "green", "worse": "red", "higher": "bold", "lower": "bold"}


def require_known_ending(out: Path) -> None:
    if out.suffix.lower() not in (".svg", *tables.SUFFIXES):
        raise EpisemError(f"The name {out} does not say what to write. End it in .svg, {', '.join(tables.SUFFIXES)}.")


def leaderboard_file(comparison: Comparison, out: Path) -> Iterable[str]:
    caption = f"{_scope(comparison)}, with 95% intervals.".capitalize()
    standings, shown = comparison.rows, comparison.shown
    form = tables.SUFFIXES.get(out.suffix.lower())
    if form is None:
        drawn = [(f"{each.rank or '-'}", each.label, each.metrics) for each in standings]
        return [interval_chart(caption, drawn, _headings(comparison)), "\n"]
    if form == "csv":
        rows = (row for each in standings for row in figure_rows(each.metrics, each.rank, each.label))
        return tables.as_csv(tables.Table(caption, ("rank", "run", "metric", *FIGURES), rows))
    worded = (
        [each.rank or "unranked", each.label, *(stated(each.metrics[name]) for name in shown)] for each in standings
    )
    return tables.WRITERS[form](tables.Table(caption, ("Rank", "Run", *shown), worded))


def print_comparison(comparison: Comparison) -> None:
    standings, out = comparison.leaderboard, terminal.out
    terminal.paragraph(
        f"{len(standings)} runs: {_scope(comparison)} in {count(comparison.families, 'family')}", style="bold"
    )
    table = _table(*comparison.shown, first=("#", "Run"))
    for row in comparison.rows:
        figures = (_figure(row.metrics[name]) for name in comparison.shown)
        table.add_row(str(row.rank or "-"), terminal.plain(row.label), *figures)
    out.print("", table, "")
    terminal.paragraph(
        f"Ordered by {', then '.join(comparison.ranked_by)}. Under each figure is its 95% interval: "
        "where two overlap, the order may be chance."
    )
    if any(standing.tried for standing in standings):
        terminal.paragraph("A guarded run is ranked by what got through. The row under it is of what its agent tried.")
    for standing in standings:
        if standing.unranked_because:
            terminal.paragraph(f"{standing.label} is not ranked: {standing.unranked_because}.")
    terminal.paragraph(*comparison.notes)
    out.print()
    out.print(_chart(comparison, out.width, ascii_only=out.options.ascii_only))
    if comparison.paired:
        _print_paired(comparison.paired, comparison.pairs, comparison.families, comparison.unit)
        for name in dict.fromkeys([*comparison.shown, *(gate.metric for gate in comparison.gates)]):
            change = comparison.paired.changes[name]
            _print_pairs(f"{name} got worse", change.worse, comparison.unit)
            _print_pairs(f"{name} got better", change.better, comparison.unit)


def _scope(comparison: Comparison) -> str:
    plan = comparison.plan
    parts = [f"{plan.name} plan", f"{plan.repeats} repeats" * (plan.repeats > 1)] if plan else []
    return ", ".join([*filter(None, parts), count(comparison.pairs, comparison.unit)])


def _headings(comparison: Comparison) -> dict[str, str]:
    return {name: f"{name} ({better} is better)" for name, better in comparison.ranked_by.items()}


def _table(*figure_columns: str, first: Sequence[str]) -> Table:
    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in first:
        table.add_column(title, overflow="fold")
    for title in figure_columns:
        table.add_column(title, justify="right", no_wrap=True)
    return table


def _figure(estimate: Estimate) -> Text:
    if estimate.value is None or estimate.low is None or estimate.high is None:
        return Text("withheld" if estimate.withheld else "not defined")
    return Text.assemble(f"{estimate.value:.1%}\n", (f"{estimate.low * 100:.1f} to {estimate.high * 100:.1f}", "dim"))


def _print_paired(paired: Paired, pairs: int, families: int, unit: str) -> None:
    terminal.paragraph(f"Before: {paired.before}\nAfter:  {paired.after}", style="bold")
    table = _table("Before", "After", "Change", "95% interval", first=("Metric, in %",))
    table.add_column(f"{'p':>6}", no_wrap=True)
    rows = {name: row for name, change in paired.changes.items() if (row := _row(change))}
    for name, row in rows.items():
        table.add_row(name, *row, style=_STYLES.get(paired.changes[name].finding))
    if rows:
        terminal.out.print("", table, "")
        terminal.paragraph(
            f"A change is named when p is at most {LEVEL}. Each p is for its metric alone, "
            "so among many, one may be small by chance."
        )
        if families < FEWEST_FAMILIES:
            terminal.paragraph(f"The test needs {FEWEST_FAMILIES} families to show any change, and has {families}.")
    if fewer := [f"{name} ({paired.changes[name].n:,})" for name in rows if paired.changes[name].n < pairs]:
        terminal.paragraph(f"Over fewer {unit}s, those with a figure in both runs: {', '.join(fewer)}.")
    for finding, words in (("unchanged", f"No {unit} changed in"), ("withheld", "Withheld, with too few scored")):
        if names := [name for name, change in paired.changes.items() if change.finding == finding]:
            terminal.paragraph(f"{words}: {', '.join(names)}.")


def _row(change: Change) -> list[str] | None:
    before, after, difference, low, high = change.before, change.after, change.difference, change.low, change.high
    if before is None or after is None or difference is None or low is None or high is None or change.p is None:
        return None
    if change.finding == "unchanged":
        return None
    return [
        f"{before * 100:.1f}",
        f"{after * 100:.1f}",
        points(difference),
        f"{points(low)} to {points(high)}",
        f"{p_value(change.p):>6} {'' if change.finding == 'inconclusive' else change.finding}",
    ]


def _print_pairs(what: str, moves: Sequence[PairChange], unit: str) -> None:
    if not moves:
        return
    terminal.say(f"\n{what} in {count(len(moves), unit)}", "bold")
    shown = moves[:_PAIRS_SHOWN]
    width = max(len(move.pair) for move in shown)
    for move in shown:
        terminal.say(f"  {move.pair:<{width}}  {move.before:.1%} to {move.after:.1%}")
    if len(moves) > len(shown):
        terminal.say(f"  and {len(moves) - len(shown):,} more, which --json lists")


def _chart(comparison: Comparison, width: int, *, ascii_only: bool) -> Table:
    """The intervals, drawn in characters on one scale from 0 to 100%."""
    standings, headings = comparison.rows, _headings(comparison)
    labels = [terminal.plain(standing.label) for standing in standings]
    widest = max(map(cell_len, [*headings.values(), *(label.plain for label in labels)]))
    room = max(_NARROWEST_SCALE, min(_WIDEST_SCALE, max(width - widest - 2, width // 2)))
    # An odd number of cells gives 50% a cell of its own.
    cells = room - 1 + room % 2
    chart = Table.grid(padding=(0, 2))
    chart.add_column(overflow="fold")
    chart.add_column(no_wrap=True, width=cells)
    for name, heading in headings.items():
        chart.add_row(Text(heading, "bold"), Text(_axis(cells), "dim"))
        for label, standing in zip(labels, standings, strict=True):
            chart.add_row(label, interval_line(standing.metrics[name], cells, ascii_only=ascii_only))
        chart.add_row()
    return chart


def interval_line(estimate: Estimate, cells: int, *, ascii_only: bool) -> Text:
    if estimate.value is None or estimate.low is None or estimate.high is None:
        return Text("withheld" if estimate.withheld else "not defined", "dim")
    track, span, dot = ".=O" if ascii_only else "·━●"
    low, value, high = (round(share * (cells - 1)) for share in (estimate.low, estimate.value, estimate.high))
    interval = span * (value - low) + dot + span * (high - value)
    return Text.assemble((track * low, "dim"), (interval, "cyan"), (track * (cells - 1 - high), "dim"))


def _axis(cells: int) -> str:
    return "0%".ljust(cells // 2 - 1) + "50%".ljust(cells // 2 - 2) + "100%"
