"""What the commands that play episodes share: the event loop, interruption and the exit codes."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from episem.runner.progress import Watcher

INCOMPLETE = 3
INTERRUPTED = 130

Done = TypeVar("Done")


def drive(work: Callable[["Watcher"], Awaitable[Done]]) -> Done:
    import asyncio
    import os
    import signal
    import threading

    from episem.runner.progress import watching

    async def watched() -> Done:
        loop, run = asyncio.get_running_loop(), asyncio.current_task()
        assert run
        # A cancelled CI job or a closed terminal is an interruption too, unless it is being ignored, as under nohup.
        for ending in (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if os.name == "posix"):
            if signal.getsignal(ending) is signal.SIG_DFL and threading.current_thread() is threading.main_thread():
                loop.add_signal_handler(ending, run.cancel)
        with watching(show_progress=True) as watcher:
            return await work(watcher)

    try:
        return asyncio.run(watched())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def interrupted(*, resumable: bool) -> Exception:
    from typer import Exit

    from episem.core import terminal

    terminal.warn("Interrupted. Finished episodes are kept." + " The same command resumes the run." * resumable)
    return Exit(INTERRUPTED)
