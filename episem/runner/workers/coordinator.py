"""Deals trials out to workers, stores what they send back, and replaces any that die."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import Protocol

from episem.agents.base import StopRunError
from episem.core.budget import Spend
from episem.core.pool import Job
from episem.runner.episodes import Ledger
from episem.runner.workers.worker import Briefing, News, Orders, WorkerLostError
from episem_tasks.episode import Fault

LOSSES_IN_A_ROW = 3
"""For each worker, with no trial finished in between."""


class Handle(Protocol):
    def exchange(self, orders: Orders) -> News: ...

    def close(self) -> None: ...


class Crew:
    def __init__(
        self,
        hire: Callable[[Briefing], Handle],
        briefing: Briefing,
        ledger: Ledger,
        on_adapt: Callable[[tuple[str, ...]], None],
    ) -> None:
        self._hire = hire
        self._briefing = briefing
        self._ledger = ledger
        self._on_adapt = on_adapt
        self._jobs = deque(ledger.jobs())
        self._spent_before = Spend.of(ledger.audit.usage)
        self._spent: dict[object, Spend] = {}
        self._adaptations = briefing.set_up.adaptations
        self._accepted: dict[str, object] | None = None
        self._losses = 0
        self._stop: BaseException | None = None

    async def run(self, workers: int) -> None:
        concurrency = self._briefing.set_up.options.concurrency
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
            held: dict[tuple[str, int], Job] = {}
            try:
                await self._supervise(concurrency, held)
            except WorkerLostError as lost:
                self._jobs += [self._ledger.job(job.pair, job.repeat) for job in held.values()]
                self._lost(lost)
            except Exception as error:
                self._stop = error

    async def _supervise(self, concurrency: int, held: dict[tuple[str, int], Job]) -> None:
        set_up = self._briefing.set_up
        own = replace(set_up, options=replace(set_up.options, concurrency=concurrency), adaptations=self._adaptations)
        with ThreadPoolExecutor(1) as thread, closing(self._hire(replace(self._briefing, set_up=own))) as worker:
            news, wanted = News(), 1
            while True:
                jobs = [self._jobs.popleft() for _ in range(min(wanted, len(self._jobs)))]
                held |= {(job.pair.id, job.repeat): job for job in jobs}
                others = [spent for spender, spent in self._spent.items() if spender is not worker]
                orders = Orders(jobs, bool(self._jobs), Spend.total(self._spent_before, *others), self._stop)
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
        for episode in news.episodes:
            self._ledger.store(episode)

    def _hear(self, worker: Handle, news: News, held: dict[tuple[str, int], Job]) -> None:
        self._spent[worker] = news.spent
        self._stop = self._stop or news.error
        for message in news.notices:
            self._ledger.notice(message)
        for trial in news.done:
            del held[trial]
            self._losses = 0
        if not set(self._adaptations).issuperset(news.adaptations):
            self._adaptations = tuple(dict.fromkeys(self._adaptations + news.adaptations))
            self._on_adapt(self._adaptations)
        if (endpoint := self._briefing.set_up.settings.endpoint) and news.spent.replies:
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
            self._ledger.notice(f"A worker died ({cause}). Another takes over its unfinished episodes.")
