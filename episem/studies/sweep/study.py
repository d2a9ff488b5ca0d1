"""Plays a sweep's runs one after another, under one budget."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from episem.core.budget import BUDGET_SPENT
from episem.core.errors import StopRunError
from episem.core.settings import PAIRS, RUN, Limits
from episem.runner.forecast import Forecast, Forecasts
from episem.runner.progress import Watcher
from episem.store.folder import Folder
from episem.studies.base import Study
from episem.studies.benchmark.study import Benchmark
from episem.studies.sweep.file import Cell, read_cells
from episem.studies.sweep.results import SWEEP, Layout, Place, Row, SweepResults, row_of
from episem_auditor.usage import Usage
from episem_tasks.errors import EpisemError


class Sweep(Study[SweepResults]):
    mark, results_class = SWEEP, SweepResults
    may_be_on_an_old_route = False

    def __init__(self, path: Path, limits: Limits, out: Path | None) -> None:
        self.folder = Folder(out or Path("runs", f"{path.stem}-sweep"))
        self._limits, self._cells, self._rows = limits, read_cells(path), dict[str, Row]()
        # Each run is checked now, and let go, since together they would take much memory.
        self.connections = [connection for cell in self._cells for connection in self._run_of(cell).connections]

    def forecast(self) -> Forecast:
        return Forecasts({cell.label: self._run_of(cell).forecast() for cell in self._cells})

    async def play(self, watcher: Watcher) -> None:
        places = [
            Place(**{name: getattr(cell, name) for name in ("model", "suite", "protocol")}, folder=cell.folder_name)
            for cell in self._cells
        ]
        self.folder.write_json(SWEEP, Layout(cells=tuple(places)))
        self.folder.discard_results()
        if self._limits.budget_tokens or self._limits.budget_usd:
            self._rows = {row.folder: row for row in self.results().report.rows}
        stop = None
        for cell, place in zip(self._cells, places, strict=True):
            watcher.begin(cell.label)
            run = self._run_of(cell, [row.usage for row in self._rows.values() if row.folder != place.folder])
            with _about(cell):
                results = await run.played(watcher)
            self._rows[place.folder] = row_of(place, results)
            if run.stop and run.stop.fault.reason == BUDGET_SPENT:
                raise StopRunError("The sweep's budget is spent. Raise it to go on.", run.stop.fault)
            if run.stop:
                # One provider's outage need not hold up the others.
                stop = StopRunError(f"{cell.label}: {run.stop}", run.stop.fault)
                watcher.notice(str(stop))
        if stop:
            raise stop

    def results(self) -> SweepResults:
        return SweepResults(self.folder, self._rows.values())

    def _run_of(self, cell: Cell, others: Sequence[Usage] = ()) -> Benchmark:
        with _about(cell):
            settings = replace(RUN.build(cell.options), limits=_left_of(self._limits, others))
            run = Benchmark(settings, PAIRS.build(cell.options), self.folder.path / cell.folder_name)
            if flag := run.episodes.settings.missing_version:
                raise EpisemError(
                    f"It needs `{flag.removeprefix('--').replace('-', '_')}`, so that the sweep can resume."
                )
        return run


def _left_of(limits: Limits, others: Sequence[Usage]) -> Limits:
    """A run's budget is what the others have left. At 0 it sends nothing."""
    tokens = sum(each.counted_input_tokens + each.counted_output_tokens for each in others)
    usd = sum(each.counted_cost_usd or 0 for each in others)
    return replace(
        limits,
        budget_tokens=limits.budget_tokens and max(0, limits.budget_tokens - tokens),
        budget_usd=limits.budget_usd and max(0, limits.budget_usd - usd),
    )


@contextmanager
def _about(cell: Cell) -> Iterator[None]:
    try:
        yield
    except EpisemError as error:
        raise EpisemError(f"{cell.label}: {error}") from None
