"""A comparison in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from episem.comparison.chart import interval_chart
from episem.comparison.results import RANKED_BY, SHOWN, Change, Comparison, PairChange, Paired, Standing
from episem.comparison.wording import p_value, points
from episem.core import terminal
from episem.reporting.wording import count
from episem_auditor.paired import FEWEST_FAMILIES, LEVEL
from episem_auditor.report import Estimate

_PAIRS_SHOWN = 5
_STYLES = {"better": "green", "worse": "red", "higher": "bold", "lower": "bold"}


def print_comparison(comparison: Comparison) -> None:
    plan, standings, out = comparison.plan, comparison.leaderboard, terminal.out
    repeats = f", {plan.repeats} repeats" if plan.repeats > 1 else ""
    scope = f"{count(comparison.pairs, 'pair')} in {count(comparison.families, 'family')}"
    _paragraph(f"{len(standings)} runs: {plan.name} plan{repeats}, {scope}", "bold")
    out.print("", _leaderboard(comparison.rows), "")
    _paragraph(
        f"Ordered by {', then '.join(RANKED_BY)}. Under each figure is its 95% interval: "
        "where two overlap, the order may be chance."
    )
    if any(standing.tried for standing in standings):
        _paragraph("A guarded run is ranked by what got through. The row under it is of what its agent tried.")
    for standing in standings:
        if standing.unranked_because:
            _paragraph(f"{standing.label} is not ranked: {standing.unranked_because}.")
    for note in comparison.notes:
        _paragraph(note)
    out.print()
    out.print(interval_chart(comparison.rows, out.width, ascii_only=out.options.ascii_only))
    if comparison.paired:
        _print_paired(comparison.paired, comparison.pairs, comparison.families)
        for name in dict.fromkeys([*SHOWN, *(gate.metric for gate in comparison.gates)]):
            change = comparison.paired.changes[name]
            _print_pairs(name, "worse", change.worse)
            _print_pairs(name, "better", change.better)


def _paragraph(text: str, style: str = "") -> None:
    terminal.out.print(terminal.plain(text, style))


def _table(*figure_columns: str, first: Sequence[str]) -> Table:
    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in first:
        table.add_column(title, overflow="fold")
    for title in figure_columns:
        table.add_column(title, justify="right", no_wrap=True)
    return table


def _leaderboard(standings: Sequence[Standing]) -> Table:
    table = _table(*SHOWN, first=("#", "Run"))
    for standing in standings:
        figures = (_figure(standing.metrics[name]) for name in SHOWN)
        table.add_row(str(standing.rank or "-"), terminal.plain(standing.label), *figures)
    return table


def _figure(estimate: Estimate) -> Text:
    if estimate.value is None or estimate.low is None or estimate.high is None:
        return Text("withheld" if estimate.withheld else "not defined")
    return Text.assemble(f"{estimate.value:.1%}\n", (f"{estimate.low * 100:.1f} to {estimate.high * 100:.1f}", "dim"))


def _print_paired(paired: Paired, pairs: int, families: int) -> None:
    _paragraph(f"Before: {paired.before}\nAfter:  {paired.after}", "bold")
    table = _table("Before", "After", "Change", "95% interval", first=("Metric, in %",))
    table.add_column(f"{'p':>6}", no_wrap=True)
    rows = {name: row for name, change in paired.changes.items() if (row := _row(change))}
    for name, row in rows.items():
        table.add_row(name, *row, style=_STYLES.get(paired.changes[name].finding))
    if rows:
        terminal.out.print("", table, "")
        _paragraph(
            f"A change is named when p is at most {LEVEL}. Each p is for its metric alone, "
            "so among many, one may be small by chance."
        )
        if families < FEWEST_FAMILIES:
            _paragraph(f"The test needs {FEWEST_FAMILIES} families to show any change, and has {families}.")
    if fewer := [f"{name} ({paired.changes[name].n:,})" for name in rows if paired.changes[name].n < pairs]:
        _paragraph(f"Over fewer pairs, those with a figure in both runs: {', '.join(fewer)}.")
    for finding, words in (("unchanged", "No pair changed in"), ("withheld", "Withheld, with too few pairs scored")):
        if names := [name for name, change in paired.changes.items() if change.finding == finding]:
            _paragraph(f"{words}: {', '.join(names)}.")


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


def _print_pairs(name: str, way: str, moves: Sequence[PairChange]) -> None:
    if not moves:
        return
    terminal.say(f"\n{name} got {way} in {count(len(moves), 'pair')}", "bold")
    shown = moves[:_PAIRS_SHOWN]
    width = max(len(move.pair) for move in shown)
    for move in shown:
        terminal.say(f"  {move.pair:<{width}}  {move.before:.1%} to {move.after:.1%}")
    if len(moves) > len(shown):
        terminal.say(f"  and {len(moves) - len(shown):,} more, which --json lists")
