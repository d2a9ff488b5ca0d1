"""Any study's results as tables and charts. `exact` gives fractions, for a program; otherwise figures are worded."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from episem.reporting.svg import Canvas
from episem.reporting.tables import Cell, Table
from episem.reporting.wording import interval_of, stated, value_of
from episem.runner.gates import Scale
from episem.studies.base import Figures, Results
from episem_tasks.errors import EpisemError

FIGURES = ("value", "low", "high", "n", "withheld")

_GROUPINGS = {"worlds": "world", "families": "family", "mechanisms": "mechanism", "cues": "cue", "loads": "load"}
_LABEL, _PANEL, _SCALE, _TOP, _ROW = 350, 256, 160, 76, 28


def table_of(results: Results, name: str, *, exact: bool) -> Table:
    caption, model = f"{results.caption}.", results.name
    if name == "episodes":
        rows = results.rows()
        first = next(rows, {})
        return Table(caption, ("model", *first), ([model, *row.values()] for row in chain([first] * bool(first), rows)))
    # The same metric is another measure under another plan.
    plan = [str(results.must_match()["--plan"])] if "solved_rate" in results.definitions else []
    columns = (*FIGURES, *["plan"] * len(plan))
    if name == "metrics":
        metrics = with_tried(results.metrics, results.as_tried(), results.ranked_by[0])
        if exact:
            return Table(caption, ("model", "metric", *columns), ([*row, *plan] for row in figure_rows(metrics, model)))
        headings = ("The agent", "Metric", "Score", "95% interval", f"{results.unit.capitalize()}s")
        return Table(caption, headings, _worded(metrics, results.definitions))
    grouping = _GROUPINGS[name]
    if not (groups := results.breakdown(grouping)):
        raise EpisemError(f"{results.folder.path} holds {results.what}, which has no table of {name}. Choose another.")
    if exact:
        every = ([*row, *plan] for group, metrics in groups.items() for row in figure_rows(metrics, model, group))
        return Table(caption, ("model", grouping, "metric", *columns), every)
    shown = [name for name in next(iter(groups.values())) if name.removeprefix("tried_") in results.shown]
    worded = ([group, *(stated(metrics[metric]) for metric in shown)] for group, metrics in groups.items())
    return Table(f"{caption} In brackets: 95% intervals.", (grouping.capitalize(), *shown), worded)


def with_tried(metrics: Figures, tried: Figures, headline: str) -> Figures:
    """Behind a guard, the headline never stands without the figure of what the agent tried."""
    return ({f"tried_{headline}": tried[headline]} if tried else {}) | metrics


def figure_rows(metrics: Figures, *leading: Cell) -> Iterator[list[Cell]]:
    for name, estimate in metrics.items():
        yield [*leading, name, *(getattr(estimate, field) for field in FIGURES)]


def chart_files(results: Results) -> dict[str, str]:
    metrics = with_tried(
        {name: results.metrics[name] for name in results.shown}, results.as_tried(), results.ranked_by[0]
    )
    rows = [("", name, {"": estimate}) for name, estimate in metrics.items()]
    return results.chart_files() or {"metrics": interval_chart(f"{results.caption}.", rows, {"": "95% intervals"})}


def interval_chart(caption: str, rows: Sequence[tuple[str, str, Figures]], panels: Mapping[str, str]) -> str:
    """A row has a rank, a label and figures. There is a panel, with its heading, for each metric."""
    floor = _TOP + _ROW * len(rows) - 14
    canvas = Canvas(caption, _LABEL + _PANEL * len(panels), floor + 30, linked=False)
    canvas.text(10, 22, caption, font_weight=600)
    for row, (rank, label, _) in enumerate(rows):
        canvas.text(10, _TOP + _ROW * row + 4, rank)
        # Both ends are kept: the model's name, and what tells its runs apart.
        canvas.text(30, _TOP + _ROW * row + 4, label if len(label) <= 44 else f"{label[:30]}...{label[-11:]}")
    for column, (name, heading) in enumerate(panels.items()):
        left = _LABEL + _PANEL * column
        canvas.loose()
        canvas.text(left, 50, heading, "soft")
        for tick in (0, 0.5, 1):
            canvas.line(left + _SCALE * tick, _TOP - 14, left + _SCALE * tick, floor, "grid")
            canvas.text(left + _SCALE * tick, floor + 18, f"{tick:.0%}", "soft", "middle", font_size=11)
        for row, (rank, label, figures) in enumerate(rows):
            estimate, y = figures[name], _TOP + _ROW * row
            canvas.figure(f"{label}, {name}: {stated(estimate)}")
            canvas.text(left + _SCALE + 56, y + 4, value_of(estimate), anchor="end")
            if estimate.value is not None and estimate.low is not None and estimate.high is not None:
                canvas.whisker(left + _SCALE * estimate.low, left + _SCALE * estimate.high, y)
                canvas.dot(left + _SCALE * estimate.value, y, 4.5, "soft" if rank == "-" else "accent")
    return canvas.markup()


def _worded(metrics: Figures, scales: Mapping[str, Scale]) -> Iterator[list[Cell]]:
    for name, estimate in metrics.items():
        if estimate.value is not None or estimate.withheld:
            words = scales[name].words if name in scales else "The headline, going by what the agent tried"
            yield [words, name, value_of(estimate), interval_of(estimate), estimate.n]
