"""Does a ledger's jobs within the limits: here, or dealt out to workers, of which any that dies is replaced."""

import asyncio
import pickle
import sys
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from dataclasses import replace
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any, Protocol

from episem.core import extras
from episem.core.budget import Budget, Context
from episem.core.errors import StopRunError
from episem.core.pool import Job, run_all
from episem.core.settings import Limits
from episem.runner.jobs import Ledger, Work
from episem.runner.workers import on_ray
from episem.runner.workers.process import ProcessWorker
from episem.runner.workers.worker import Briefing, News, Orders, WorkerLostError
from episem_auditor.usage import Usage
from episem_tasks.episode import Fault

LOSSES_IN_A_ROW = 3
"""For each worker, with no job finished in between."""


class Handle(Protocol):
    def exchange(self, orders: Orders) -> News: ...

    def close(self) -> None: ...


class Coordinator:
    def __init__(
        self, spawn: Callable[[Briefing], Handle], briefing: Briefing, ledger: Ledger[Any], spent_before: Usage
    ) -> None:
        self._spawn = spawn
        self._briefing = briefing
        self._ledger = ledger
        self._jobs = deque(ledger.jobs())
        self._numbers = count()
        self._spent_before = spent_before
        self._spent: dict[object, Usage] = {}
        self._accepted: dict[str, object] | None = None
        self._losses = 0
        self._stop: BaseException | None = None

    async def run(self, workers: int) -> None:
        concurrency = self._briefing.limits.concurrency
        self._size = min(workers, concurrency, len(self._jobs))
        if concurrency < workers:
            self._ledger.notice(f"Only {concurrency} of {workers} workers are used. Raise --concurrency for more.")
        shares = [len(range(place, concurrency, self._size)) for place in range(self._size)]
        everyone = asyncio.gather(*map(self._keep_one_at_work, shares))
        try:
            await asyncio.shield(everyone)
        except asyncio.CancelledError:
            # What the workers hold has been paid for, so it is collected first.
            self._stop = asyncio.CancelledError()
            await everyone
            raise
        if self._stop:
            raise self._stop

    async def _keep_one_at_work(self, concurrency: int) -> None:
        while self._jobs and not self._stop:
            held: dict[int, Any] = {}
            try:
                await self._supervise(concurrency, held)
            except WorkerLostError as lost:
                self._jobs += [rest for job in held.values() for rest in self._ledger.remainder(job)]
                self._lost(lost)
            except Exception as error:
                self._stop = error

    async def _supervise(self, concurrency: int, held: dict[int, Any]) -> None:
        limits = replace(self._briefing.limits, concurrency=concurrency)
        own = replace(self._briefing, limits=limits, adaptations=self._ledger.adaptations)
        with ThreadPoolExecutor(1) as thread, closing(self._spawn(own)) as worker:
            news, wanted = News(), 1
            while True:
                jobs = [(next(self._numbers), self._jobs.popleft()) for _ in range(min(wanted, len(self._jobs)))]
                held.update(jobs)
                others = [spent for spender, spent in self._spent.items() if spender is not worker]
                orders = Orders(jobs, bool(self._jobs), Usage.total([self._spent_before, *others]), self._stop)
                answer = asyncio.wrap_future(thread.submit(worker.exchange, orders))
                # The last slice is stored while the worker plays the next.
                self._store(news)
                news = await answer
                self._hear(worker, news, held)
                if news.over:
                    self._store(news)
                    return
                # Enough to last a slice, and few enough that no worker is left with a queue at the end.
                wanted = max(0, 1 + 2 * len(news.done) - news.waiting) if news.waiting else 2 * max(wanted, 1)
                wanted = min(wanted, 1 + len(self._jobs) // (2 * self._size))

    def _store(self, news: News) -> None:
        for record in news.records:
            self._ledger.store(record)

    def _hear(self, worker: Handle, news: News, held: dict[int, Any]) -> None:
        self._spent[worker] = news.spent
        self._stop = self._stop or news.error
        for message in news.notices:
            self._ledger.notice(message)
        for number in news.done:
            del held[number]
            self._losses = 0
        if not set(self._ledger.adaptations).issuperset(news.adaptations):
            self._ledger.adapt(tuple(dict.fromkeys(self._ledger.adaptations + news.adaptations)))
        if (endpoint := self._ledger.endpoint) and news.spent.replies:
            self._require_one_setting(endpoint.parameters(news.adaptations))

    def _require_one_setting(self, parameters: dict[str, object]) -> None:
        self._accepted = self._accepted or parameters
        if parameters != self._accepted:
            message = "The workers' servers accept different parameters. Make them alike, and use a new --out."
            self._stop = self._stop or StopRunError(message, Fault(reason="wrong set-up"), wrong_setup=True)

    def _lost(self, cause: WorkerLostError) -> None:
        self._losses += 1
        if self._losses >= LOSSES_IN_A_ROW * self._size:
            message = f"Workers keep dying ({cause}). Run without them to see the cause."
            self._stop = self._stop or StopRunError(message, Fault(reason="worker lost"))
        elif not self._stop:
            self._ledger.notice(f"A worker died ({cause}). Another takes over its unfinished work.")


def require_possible(work: Work[Any], limits: Limits) -> None:
    """Before anything is written or paid for."""
    if limits.ray:
        extras.require("ray", "--ray")
    if limits.uses_workers:
        work.portable()


async def dispatch(work: Work[Job], ledger: Ledger[Job], limits: Limits, *elsewhere: Usage) -> None:
    """Raises StopRunError when it cannot go on. What had ended is stored. `elsewhere` counts against the budget."""
    budget = Budget(limits, ledger.usage, *elsewhere)
    if not limits.uses_workers:
        context = Context(limits, budget, ledger.notice, ledger.adaptations, ledger.adapt)
        async with context.closing:
            await run_all(work.start(context, ledger.store), ledger.jobs(), limits.concurrency)
        return
    import_path = [str(Path(folder).resolve()) for folder in sys.path]
    briefing = Briefing(pickle.dumps(work.portable()), limits, ledger.adaptations, import_path, version("episem"))
    with on_ray.cluster(limits.ray) if limits.ray else nullcontext(1) as cpus:
        spawn = on_ray.RayWorker if limits.ray else ProcessWorker
        await Coordinator(spawn, briefing, ledger, budget.elsewhere).run(limits.workers or cpus)
