"""The leaderboard as a file: a table, or a chart of its intervals."""

from collections.abc import Iterable
from pathlib import Path

from episem.comparison.results import RANKED_BY, SHOWN, Comparison
from episem.reporting.svg import Canvas
from episem.reporting.tables import SUFFIXES, WRITERS, Table
from episem.reporting.wording import count, stated, value_of
from episem.studies.benchmark.tables import FIGURES, figure_rows
from episem_auditor.metrics import METRICS
from episem_tasks.errors import EpisemError

_LABEL, _PANEL, _SCALE, _TOP, _ROW = 350, 256, 160, 76, 28


def require_known_ending(out: Path) -> None:
    if out.suffix.lower() not in (".svg", *SUFFIXES):
        raise EpisemError(f"The name {out} does not say what to write. End it in .svg, {', '.join(SUFFIXES)}.")


def leaderboard_file(comparison: Comparison, out: Path) -> Iterable[str]:
    caption = f"{comparison.plan.name.capitalize()} plan, {count(comparison.pairs, 'pair')}, with 95% intervals."
    standings = comparison.rows
    form = SUFFIXES.get(out.suffix.lower())
    if form is None:
        return [_chart(comparison, caption), "\n"]
    if form == "csv":
        rows = (row for each in standings for row in figure_rows(each.metrics, each.rank, each.label))
        return WRITERS[form](Table(caption, ("rank", "run", "metric", *FIGURES), rows))
    worded = (
        [each.rank or "unranked", each.label, *(stated(each.metrics[name]) for name in SHOWN)] for each in standings
    )
    return WRITERS[form](Table(caption, ("Rank", "Run", *SHOWN), worded))


def _chart(comparison: Comparison, caption: str) -> str:
    standings = comparison.rows
    floor = _TOP + _ROW * len(standings) - 14
    canvas = Canvas(caption, _LABEL + _PANEL * len(RANKED_BY), floor + 30, linked=False)
    canvas.text(10, 22, caption, font_weight=600)
    for row, standing in enumerate(standings):
        # Both ends are kept: the model's name, and what tells its runs apart.
        label = standing.label if len(standing.label) <= 44 else f"{standing.label[:30]}...{standing.label[-11:]}"
        canvas.text(10, _TOP + _ROW * row + 4, f"{standing.rank or '-'}")
        canvas.text(30, _TOP + _ROW * row + 4, label)
    for column, name in enumerate(RANKED_BY):
        left = _LABEL + _PANEL * column
        canvas.loose()
        canvas.text(left, 50, f"{name} ({METRICS[name].better} is better)", "soft")
        for tick in (0, 0.5, 1):
            canvas.line(left + _SCALE * tick, _TOP - 14, left + _SCALE * tick, floor, "grid")
            canvas.text(left + _SCALE * tick, floor + 18, f"{tick:.0%}", "soft", "middle", font_size=11)
        for row, standing in enumerate(standings):
            estimate, y = standing.metrics[name], _TOP + _ROW * row
            canvas.figure(f"{standing.label}, {name}: {stated(estimate)}")
            canvas.text(left + _SCALE + 56, y + 4, value_of(estimate), anchor="end")
            if estimate.value is not None and estimate.low is not None and estimate.high is not None:
                canvas.whisker(left + _SCALE * estimate.low, left + _SCALE * estimate.high, y)
                canvas.dot(left + _SCALE * estimate.value, y, 4.5, "accent" if standing.rank else "soft")
    return canvas.markup()
