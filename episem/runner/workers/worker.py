"""One worker. It plays only while it is being asked for news, so it spends nothing once the run is gone."""

import asyncio
import pickle
import sys
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from episem.core.budget import Budget, Context
from episem.core.errors import StopRunError
from episem.core.pool import Pool
from episem.core.settings import Limits
from episem.runner.jobs import Work
from episem_auditor.usage import Usage
from episem_tasks.errors import EpisemError

SLICE_SECONDS = 0.1


class WorkerLostError(Exception):
    """Its process has died, with whatever it had not yet handed over."""


@dataclass(frozen=True)
class Briefing:
    work: bytes
    """Pickled apart: a user's class cannot be loaded until `import_path` is in force."""
    limits: Limits
    adaptations: tuple[str, ...]
    import_path: list[str]
    version: str


@dataclass(frozen=True)
class Orders:
    jobs: list[tuple[int, Any]]
    """Each with the number by which the news will say that it is done."""
    more_to_come: bool
    spent_elsewhere: Usage
    stop: BaseException | None


@dataclass
class News:
    records: list[Any] = field(default_factory=list)
    done: list[int] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    adaptations: tuple[str, ...] = ()
    spent: Usage = field(default_factory=Usage)
    """Since the worker began."""
    waiting: int = 0
    over: bool = False
    error: StopRunError | EpisemError | None = None


class Worker:
    def __init__(self, briefing: Briefing) -> None:
        self._briefing = briefing
        self._loop = asyncio.new_event_loop()
        self._budget = Budget(briefing.limits)
        self._news = News(adaptations=briefing.adaptations)
        self._stack = AsyncExitStack()
        self._playing: asyncio.Task[None] | None = None

    def exchange(self, orders: Orders) -> News:
        try:
            self._loop.run_until_complete(self._play_a_slice(orders))
        except (StopRunError, EpisemError) as error:
            self._news.error, self._news.over = error, True
        news, self._news = self._news, News(adaptations=self._news.adaptations)
        news.spent = self._budget.own
        return news

    async def _play_a_slice(self, orders: Orders) -> None:
        playing = self._playing = self._playing or await self._begin()
        self._budget.elsewhere = orders.spent_elsewhere
        self._pool.add(orders.jobs, more_to_come=orders.more_to_come)
        if isinstance(orders.stop, StopRunError) and orders.stop.let_others_finish:
            self._pool.wind_down(orders.stop)
        elif orders.stop and not playing.cancelling():
            playing.cancel()
        await asyncio.wait([playing], timeout=SLICE_SECONDS)
        self._news.waiting, self._news.over = len(self._pool.waiting), playing.done()
        if playing.done():
            await self._stack.aclose()
            with suppress(asyncio.CancelledError):
                playing.result()

    async def _begin(self) -> asyncio.Task[None]:
        briefing = self._briefing
        if version("episem") != briefing.version:
            raise EpisemError(f"A worker has episem {version('episem')}. Install {briefing.version} on every node.")
        sys.path += [folder for folder in briefing.import_path if folder not in sys.path]
        try:
            work: Work[Any] = pickle.loads(briefing.work)
        except (ImportError, AttributeError) as error:
            raise EpisemError(
                f"A worker cannot load your code ({error}). Every node needs it, in the same place."
            ) from None
        context = Context(
            briefing.limits,
            self._budget,
            lambda message: self._news.notices.append(message),
            briefing.adaptations,
            lambda adaptations: setattr(self._news, "adaptations", adaptations),
        )
        rounds = await self._stack.enter_async_context(
            work.opened(context, lambda each: self._news.records.append(each))
        )
        self._pool: Pool[tuple[int, Any]] = Pool(
            lambda job, idle: rounds(job[1], idle), lambda job: self._news.done.append(job[0])
        )
        return asyncio.create_task(self._pool.run(briefing.limits.concurrency))
