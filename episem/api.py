"""The Python entry points."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from episem.core.settings import Options, checked_options
from episem.runner.episode_run import Execution, Result, audit_folder
from episem.runner.progress import watching
from episem.suites.pairs import read_vetted
from episem_tasks.frozen import frozen_suite
from episem_tasks.pair import Pair

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def _takes(
    fields: Callable[Arguments, Options],
) -> Callable[[Callable[[Options], Returned]], Callable[Arguments, Returned]]:
    """Gives a function of Options the fields of Options as its arguments, for type checkers and `help` too."""

    def decorate(function: Callable[[Options], Returned]) -> Callable[Arguments, Returned]:
        @wraps(function)
        def with_fields(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
            return function(checked_options(*args, **kwargs))

        with_fields.__dict__["__signature__"] = inspect.signature(fields).replace(
            return_annotation=inspect.signature(function).return_annotation
        )
        return with_fields

    return decorate


async def _execute(options: Options) -> Result:
    execution = Execution(options)
    with watching(options.progress) as watcher:
        return await execution.run(watcher)


@_takes(Options)
def arun(options: Options) -> Coroutine[Any, Any, Result]:
    """`run`, to be awaited."""
    return _execute(options)


@_takes(Options)
def run(options: Options) -> Result:
    """Runs the benchmark, writes the run folder and returns its report. It works inside a running loop too."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(_execute(options))
    return _run_beside_the_loop(_execute(options))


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
    return audit_folder(Path(folder))


def load_suite(path: str | Path | None = None) -> list[Pair]:
    """The pairs of a suite file, or with no path the frozen suite."""
    if path is None:
        # Copies, so that a caller's edits cannot reach the suite that later runs use.
        return [pair.model_copy(deep=True) for pair in frozen_suite()]
    return read_vetted(Path(path), Pair)[1]
