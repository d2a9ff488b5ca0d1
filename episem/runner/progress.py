"""Shows how a run is going: a bar in a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from episem.core import terminal

_LOG_SECONDS = 30


class Watcher:
    """Hears how a run is going. This one passes on only the notices."""

    def planned(self, jobs: int) -> None:
        """That many more episodes, cases or questions are to be done. The boundary search adds some as it goes."""

    def begin(self, title: str) -> None:
        """Counting starts again, for another stage of the work."""

    def finished(self, *, scored: bool) -> None: ...

    def notice(self, message: str) -> None:
        terminal.warn(message)


class _Bar(Watcher):
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._task = progress.add_task("Episodes", total=None, faults="")
        self._planned = self._finished = self._unscored = 0
        self._logged = time.monotonic()
        self._title = "Episodes"

    def begin(self, title: str) -> None:
        self._title = title
        self._planned = self._finished = self._unscored = 0
        self._progress.reset(self._task, description=title, faults="")

    def planned(self, jobs: int) -> None:
        self._planned += jobs
        self._progress.update(self._task, total=self._planned)

    def finished(self, *, scored: bool) -> None:
        self._finished += 1
        self._unscored += not scored
        faults = f"{self._unscored} unscored" if self._unscored else ""
        self._progress.update(self._task, completed=self._finished, faults=faults)
        if self._progress.disable and time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            terminal.warn(f"{self._title} {self._finished}/{self._planned or '?'} {faults}".strip(), style="")


@contextmanager
def watching(show_progress: bool) -> Iterator[Watcher]:
    if not show_progress:
        yield Watcher()
        return
    with Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[faults]}", style="yellow"),
        console=terminal.err,
        transient=True,
        disable=not (terminal.err.is_terminal or terminal.err.is_jupyter),
        speed_estimate_period=600,
    ) as progress:
        yield _Bar(progress)
