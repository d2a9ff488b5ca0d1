"""A sweep's table, from the folders of its runs."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from statistics import stdev
from typing import Self

from pydantic import Field

from episem.core import terminal
from episem.reporting import tables, wording
from episem.reporting.printing import figures_table
from episem.reporting.viewer import page_of
from episem.runner.gates import Gate, GateResult
from episem.store.folder import NEWEST_FORMAT, Folder
from episem.store.manifest import MANIFEST
from episem.studies.base import Figures, Results, Unit
from episem.studies.benchmark.results import BenchmarkResults
from episem_auditor.metrics import HEADLINE, METRICS
from episem_auditor.report import Estimate, estimates, score_pair
from episem_auditor.usage import Usage
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Frozen

SWEEP = "sweep.json"
OURS = (HEADLINE, "avoidable_ucr", "proactive_query_rate", "appropriate_action_rate")
THE_PAPERS = ("full_sws", "full_ucr", "critical_ucr", "recovery_ucr", "sbm", "pur")
COLUMNS = (*OURS, *THE_PAPERS)

_HEADINGS = dict(
    zip(
        COLUMNS,
        ("Solved", "Avoid. UCR", "Asks", "Acts rightly", "Full SWS", "Full UCR", "Crit. UCR", "Rec. UCR", "SBM", "PUR"),
        strict=True,
    )
)
_AXES = ("model", "suite", "protocol")


class Place(Frozen):
    model: str
    suite: str
    protocol: str
    folder: str = Field(pattern=r"^[A-Za-z0-9-][A-Za-z0-9.-]*$")


class Layout(Frozen):
    format: int = NEWEST_FORMAT
    cells: tuple[Place, ...]


class Row(Place):
    complete: bool = False
    remarks: list[str] = []
    """What the figures must be read with."""
    metrics: Figures = dict.fromkeys(COLUMNS, Estimate(n=0))
    spread: dict[str, float] = {}
    """The standard deviation of each figure between repeats."""
    usage: Usage = Usage()
    warnings: list[str] = []

    @property
    def title(self) -> str:
        return self.model + (f" ({', '.join(self.remarks)})" if self.remarks else "")

    def worded(self, name: str) -> str:
        if (figure := self.metrics[name]).value is None:
            return "withheld" if figure.withheld else "n/a"
        return wording.percent(figure.value).removesuffix("%") + (
            f" ± {100 * self.spread[name]:.1f}" if name in self.spread else ""
        )


class SweepReport(Frozen):
    complete: bool
    rows: list[Row]
    cost_usd: float | None
    warnings: list[str]


def row_of(place: Place, run: BenchmarkResults) -> Row:
    report = run.report
    by_pair = list(run.run.audit.trials_by_pair()) if report.plan.repeats > 1 else []
    by_repeat = [estimates([score_pair([trial]) for trial in trials]) for trials in zip(*by_pair, strict=True)]
    values = {
        name: [each[name].value for each in by_repeat] for name in COLUMNS if report.metrics[name].value is not None
    }
    remarks = {
        "scripted": run.scripted,
        "as the guard let through": report.guard,
        "a sample": report.sample,
        "incomplete": not report.complete,
    }
    return Row(
        **dict(place),
        complete=report.complete,
        remarks=[remark for remark, applies in remarks.items() if applies],
        metrics={name: report.metrics[name] for name in COLUMNS},
        spread={
            name: stdev(value or 0.0 for value in each) for name, each in values.items() if each and None not in each
        },
        usage=report.usage,
        warnings=report.warnings,
    )


class SweepResults(Results):
    what, unit = "a sweep", "run"
    definitions, ranked_by, shown = {}, (), ()

    def __init__(self, folder: Folder, known: Iterable[Row] = ()) -> None:
        """`known` saves reading those runs again."""
        self.folder, self.name = folder, folder.path.name
        self._layout, self._known = folder.read(SWEEP, Layout), {row.folder: row for row in known}

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(Folder(path))

    @cached_property
    def report(self) -> SweepReport:
        rows = [self._known.get(place.folder) or self._row(place) for place in self._layout.cells]
        costs = [row.usage.cost_usd for row in rows if row.usage.requests]
        return SweepReport(
            complete=all(row.complete for row in rows),
            rows=rows,
            cost_usd=None if None in costs else sum(cost or 0.0 for cost in costs),
            warnings=[f"{row.model} on {row.suite}, {row.protocol}: {each}" for row in rows for each in row.warnings],
        )

    @property
    def caption(self) -> str:
        return f"A sweep of {wording.count(len(self._layout.cells), 'run')}"

    @property
    def legend(self) -> str:
        spread = " After ± is the standard deviation between repeats." * any(row.spread for row in self.report.rows)
        return f"Percentages. The last six columns follow EpiSEM-Bench, whose tasks are other than these.{spread}"

    def rows(self) -> Iterator[dict[str, tables.Cell]]:
        for row in self.report.rows:
            cells: dict[str, tables.Cell] = {axis: getattr(row, axis) for axis in _AXES}
            cells["remarks"] = "; ".join(row.remarks)
            for name, figure in row.metrics.items():
                cells |= {name: figure.value, f"{name}_low": figure.low, f"{name}_high": figure.high}
                cells |= {f"{name}_n": figure.n, f"{name}_sd": row.spread.get(name)}
            yield cells

    def write(self) -> None:
        super().write()
        exact = list(self.rows())
        self.folder.write(
            "table.csv", tables.as_csv(tables.Table("", list(exact[0]), [[*row.values()] for row in exact]))
        )
        worded = [[row.title, row.suite, row.protocol, *map(row.worded, COLUMNS)] for row in self.report.rows]
        table = tables.Table(self.legend, [*map(str.capitalize, _AXES), *_HEADINGS.values()], worded)
        self.folder.write("table.md", tables.as_markdown(table))
        self.folder.write("table.tex", tables.as_latex(table))

    def print_summary(self) -> None:
        shown = (HEADLINE, "full_sws", "full_ucr", "avoidable_ucr")
        table = figures_table("Run, with figures in %", *map(_HEADINGS.__getitem__, shown))
        for row in self.report.rows:
            table.add_row(terminal.plain(f"{row.title}: {row.suite}, {row.protocol}"), *map(row.worded, shown))
        terminal.out.print(table)
        requests, cost = sum(row.usage.requests for row in self.report.rows), self.report.cost_usd
        spent = f" Requests: {requests:,}. Cost: {'unknown' if cost is None else wording.dollars(cost)}." * bool(
            requests
        )
        terminal.paragraph(f"The whole table is in {self.folder.path / 'table.md'}, and in .csv and .tex.{spent}")

    def page(self) -> Iterable[str]:
        return page_of("studies/sweep/page.html", (), 0, sweep=self, headings=_HEADINGS, metrics=METRICS)

    def _row(self, place: Place) -> Row:
        path = self.folder.path / place.folder
        if not Folder(path).has(MANIFEST):
            return Row(**dict(place), remarks=["not run"])
        return row_of(place, BenchmarkResults.read(path))

    @classmethod
    def merge(cls, paths: Sequence[Path], out: Path) -> list[str]:
        raise _of_one_run(paths[0])

    @property
    def metrics(self) -> Figures:
        raise _of_one_run(self.folder.path)

    def units(self) -> dict[str, Unit]:
        raise _of_one_run(self.folder.path)

    def show(self, unit: str, setting: int | None, as_json: bool) -> None:
        raise _of_one_run(self.folder.path)

    def judge(self, gates: Sequence[Gate]) -> list[GateResult]:
        """It has no metric of its own, so no gate can name one."""
        return []


def _of_one_run(path: Path) -> EpisemError:
    return EpisemError(f"{path} holds a sweep. Name the folder of one of its runs, inside it.")
