"""The one pool. It keeps a number of tasks busy, drawn from as few jobs as it can, so that a prefix cache hits."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Generic, TypeVar

from episem.core.errors import StopRunError

Job = TypeVar("Job")
Task = Callable[[], Awaitable[object]]
Idle = Callable[[], AbstractContextManager[None]]
"""Entered by a task that only waits for another's request, so that a further one may start meanwhile."""
Rounds = Callable[[Job, Idle], Iterator[Sequence[Task]]]
"""A job's tasks. The next round is asked for once those of the last are done, so it can depend on them."""

_CROWD = 64
"""Idle tasks hold memory. With more of them than this, a job that has a task in play waits for it."""


@dataclass(eq=False)
class _InPlay(Generic[Job]):
    job: Job
    rounds: Iterator[Sequence[Task]]
    ready: deque[Task] = field(default_factory=deque)
    started: int = 0


class Pool(Generic[Job]):
    def __init__(self, rounds: Rounds[Job], on_done: Callable[[Job], None] = lambda _: None) -> None:
        self._rounds = rounds
        self._on_done = on_done
        self.waiting: deque[Job] = deque()
        self._ready: deque[_InPlay[Job]] = deque()
        self._in_play = self._idle = 0
        self._more_to_come = True
        self._winding_down: StopRunError | None = None
        self._changed = asyncio.Event()

    def add(self, jobs: Iterable[Job], *, more_to_come: bool = False) -> None:
        self.waiting.extend(jobs)
        self._more_to_come = more_to_come
        self._changed.set()

    def wind_down(self, stop: StopRunError) -> None:
        """Starts no more tasks."""
        self._winding_down = stop
        self._changed.set()

    async def run(self, concurrency: int) -> None:
        """The first error cancels the other tasks, unless it lets them finish, and is raised as itself."""
        try:
            async with asyncio.TaskGroup() as group:
                while not self._winding_down and (self._in_play or self._ready or self.waiting or self._more_to_come):
                    has_room = self._in_play - self._idle < concurrency
                    if has_room and (playing := self._next_in_line(concurrency)):
                        self._in_play += 1
                        playing.started += 1
                        group.create_task(self._play(playing, playing.ready.popleft()))
                        if not playing.ready:
                            self._ready.remove(playing)
                    elif has_room and self.waiting:
                        job = self.waiting.popleft()
                        self._next_round(_InPlay(job, self._rounds(job, self._idling)))
                    else:
                        self._changed.clear()
                        await self._changed.wait()
        except BaseExceptionGroup as errors:
            raise _first(errors) from None
        if self._winding_down:
            raise self._winding_down

    def _next_in_line(self, concurrency: int) -> _InPlay[Job] | None:
        if self._idle < _CROWD:
            return next(iter(self._ready), None)
        playing = min(self._ready, key=attrgetter("started"), default=None)
        may_add = not self.waiting and self._idle < max(4 * _CROWD, concurrency)
        return playing if playing and (may_add or not playing.started) else None

    @contextmanager
    def _idling(self) -> Iterator[None]:
        self._idle += 1
        self._changed.set()
        try:
            yield
        finally:
            self._idle -= 1

    def _next_round(self, playing: _InPlay[Job]) -> None:
        playing.ready += next(playing.rounds, ())
        if playing.ready:
            self._ready.appendleft(playing)
        else:
            self._on_done(playing.job)

    async def _play(self, playing: _InPlay[Job], task: Task) -> None:
        try:
            await task()
        except StopRunError as stop:
            if not stop.let_others_finish:
                raise
            self.wind_down(stop)
            return
        self._in_play -= 1
        playing.started -= 1
        if not (playing.started or playing.ready):
            self._next_round(playing)
        self._changed.set()


def one_task(do: Callable[[Job], Awaitable[object]]) -> Rounds[Job]:
    return lambda job, _: iter([[partial(do, job)]])


async def run_all(rounds: Rounds[Job], jobs: Iterable[Job], concurrency: int) -> None:
    pool = Pool(rounds)
    pool.add(jobs)
    await pool.run(concurrency)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
