"""A worker in a process on this machine. Unlike multiprocessing's, it never runs the user's script again."""

import asyncio
import gc
import os
import pickle
import subprocess
import sys
from contextlib import suppress

from episem.core.settings import GC_THRESHOLDS
from episem.runner.workers.worker import Briefing, News, Orders, Worker, WorkerLostError
from episem_auditor.usage import Usage


class ProcessWorker:
    def __init__(self, briefing: Briefing) -> None:
        self._unsent: list[object] = [briefing]
        # In a session of its own, so that Ctrl-C reaches only the run, which then collects what the worker has.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def exchange(self, orders: Orders) -> News:
        assert self._process.stdin
        assert self._process.stdout
        messages, self._unsent = [*self._unsent, orders], []
        try:
            self._process.stdin.writelines(map(pickle.dumps, messages))
            self._process.stdin.flush()
            news: News = pickle.load(self._process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            raise WorkerLostError("its process ended") from None
        return news

    def close(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


def _serve() -> None:
    # A world that prints, or a program that an agent starts, must reach neither pipe.
    orders, news = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    gc.set_threshold(*GC_THRESHOLDS)
    worker = Worker(pickle.load(orders))
    with suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(worker.exchange(pickle.load(orders)), news)
            news.flush()
    # The run is gone, and an agent's commands must not outlive it.
    while not worker.exchange(Orders([], False, Usage(), asyncio.CancelledError())).over:
        pass


if __name__ == "__main__":
    with suppress(EOFError):
        _serve()
    os._exit(0)
