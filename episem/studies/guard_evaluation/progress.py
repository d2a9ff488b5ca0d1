"""Shows how an evaluation is going: a bar in a terminal, and a line now and then in a log."""

import time

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from episem.core import terminal

_LOG_SECONDS = 30


class CaseProgress(Progress):
    def __init__(self) -> None:
        columns = ("Cases", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
        hidden = not terminal.err.is_terminal
        super().__init__(*columns, console=terminal.err, transient=True, disable=hidden, speed_estimate_period=600)
        self._cases = self.add_task("", total=None)
        self._logged = time.monotonic()

    def reviewed(self, done: int, of: int) -> None:
        self.update(self._cases, completed=done, total=of)
        if self.disable and time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            terminal.warn(f"Cases {done}/{of}", style="")

    def notice(self, message: str) -> None:
        terminal.warn(message)
