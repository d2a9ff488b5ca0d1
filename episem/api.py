"""The Python entry points."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from episem.core.settings import PAIRS, RUN
from episem.runner.progress import watching
from episem.studies import open_results
from episem.studies.benchmark.results import BenchmarkResults
from episem.studies.benchmark.study import Benchmark
from episem.studies.routes import by_its_recorded_route
from episem.suites.pairs import read_vetted
from episem_auditor.report import Report
from episem_tasks.errors import EpisemError, suggest
from episem_tasks.frozen import DEFAULT, SUITES, frozen_suite
from episem_tasks.pair import Pair

Function = TypeVar("Function", bound=Callable[..., Any])

_KEYWORDS = {name: place for name, place in (RUN.places() | PAIRS.places()).items() if name != "model"}


class Result(Report):
    """A report, with the folder that it came from."""

    folder: Path
    stopped: str = ""
    """Why the run ended early, if it did."""


def _result_of(results: BenchmarkResults) -> Result:
    return Result(**dict(results.report), folder=results.folder.path, stopped=results.stopped)


def _with_every_keyword(function: Function) -> Function:
    """Spells `**options` out, for `help` and for editors."""
    signature = inspect.signature(function)
    spelt = [
        inspect.Parameter(
            keyword, inspect.Parameter.KEYWORD_ONLY, default=getattr(record(), name), annotation=each.type
        )
        for keyword, (record, name) in _KEYWORDS.items()
        for each in fields(record)
        if each.name == name
    ]
    function.__dict__["__signature__"] = signature.replace(
        parameters=[*list(signature.parameters.values())[:-1], *spelt]
    )
    return function


@_with_every_keyword
def arun(
    model: str = "", *, out: str | Path | None = None, progress: bool = False, **options: Any
) -> Coroutine[Any, Any, Result]:
    """`run`, to be awaited."""
    for name in options.keys() - _KEYWORDS.keys():
        raise EpisemError(f"Wrong option: there is no {name!r}. {suggest(name, [*_KEYWORDS, 'out', 'progress'])}")
    if not isinstance(out, str | Path | None):
        raise EpisemError("Wrong option: 'out' must be a path.")
    settings, choice = RUN.build(options | {"model": model}), PAIRS.build(options)

    async def play() -> Result:
        study = by_its_recorded_route(lambda: Benchmark(settings, choice, out))
        with watching(progress) as watcher:
            return _result_of(await study.run(watcher))

    return play()


@_with_every_keyword
def run(model: str = "", *, out: str | Path | None = None, progress: bool = False, **options: Any) -> Result:
    """Runs the benchmark, writes the run folder and returns its report. It works inside a running loop too."""
    work = arun(model, out=out, progress=progress, **options)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(work)
    return _run_beside_the_loop(work)


def _run_beside_the_loop(work: Coroutine[Any, Any, Result]) -> Result:
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)
    try:
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(loop.run_until_complete, task).result()
            finally:
                # An interrupted notebook cell must not leave a paid run going.
                loop.call_soon_threadsafe(task.cancel)
                thread.submit(loop.run_until_complete, loop.shutdown_asyncgens())
    finally:
        loop.close()


def audit(folder: str | Path) -> Result:
    """Scores a run folder again, offline, and rewrites its verdicts and report."""
    results = open_results(Path(folder))
    if not isinstance(results, BenchmarkResults):
        raise EpisemError(f"{folder} holds {results.what}. The command `episem audit` scores every kind of folder.")
    return _result_of(results.save())


def load_suite(path: str | Path | None = None) -> list[Pair]:
    """The pairs of a suite file, or of the frozen suite "v1" (the default) or "v2"."""
    if path is None or path in SUITES:
        # Copies, so that a caller's edits cannot reach the suite that later runs use.
        return [pair.model_copy(deep=True) for pair in frozen_suite(str(path or DEFAULT))]
    return read_vetted(Path(path), Pair)[1]
