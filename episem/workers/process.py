"""A worker in a process on this machine. Unlike multiprocessing's, it never runs the user's script again."""

import os
import pickle
import subprocess
import sys
from contextlib import suppress

from episem.workers.worker import Briefing, News, Orders, Worker, WorkerLostError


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
    # A world that prints must not write into the news.
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as news, suppress(EOFError):
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        worker = Worker(pickle.load(sys.stdin.buffer))
        while True:
            pickle.dump(worker.exchange(pickle.load(sys.stdin.buffer)), news)
            news.flush()


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        _serve()
    # The run is gone, so there is no one to hand unfinished episodes to.
    os._exit(0)
