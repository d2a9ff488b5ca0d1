"""Plays the episodes that an audit still lacks, and hands each to the folder as it ends."""

import asyncio
from collections.abc import Callable, Iterator

from episem.agents.base import Agent, EpisodeFaultError, StopRunError
from episem.selection import Selection
from episem_auditor.audit import Audit
from episem_auditor.verdicts import Verdict
from episem_tasks.episode import Condition, Episode, Fault, Protocol
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Pair
from episem_worlds.session import Session

_INTERRUPTED = Fault(reason="interrupted")


class Watcher:
    """Hears how a run is going. This one does nothing about it."""

    def planned(self, episodes: int) -> None:
        """That many more episodes are to be played. The boundary search adds some as it goes."""

    def finished(self, verdict: Verdict) -> None: ...

    def notice(self, message: str) -> None: ...


class Runner:
    def __init__(
        self,
        agent: Agent,
        selection: Selection,
        protocol: Protocol,
        audit: Audit,
        store: Callable[[Episode], int],
        watcher: Watcher,
    ) -> None:
        self._agent = agent
        self._selection = selection
        self._protocol = protocol
        self._audit = audit
        self._store = store
        self._watcher = watcher
        self._winding_down: StopRunError | None = None
        self._warned: set[str] = set()

    async def run(self, concurrency: int) -> None:
        """Raises StopRunError when the run cannot go on. What had ended by then is stored."""
        trials = [(pair, repeat) for pair in self._selection.pairs for repeat in range(self._audit.plan.repeats)]
        # Trials that met faults before go last, so that one bad pair cannot stop every resumed run.
        trials.sort(key=lambda trial: self._audit.has_faults(*trial))
        work = [(*trial, self._audit.unscored(*trial)) for trial in trials]
        self._watcher.planned(sum(len(conditions) for *_, conditions in work))
        slots = asyncio.Semaphore(concurrency)
        queue = iter(work)
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(concurrency, len(work))):
                    group.create_task(self._work_through(queue, slots))
        except BaseExceptionGroup as errors:
            raise _first(errors) from None
        if self._winding_down:
            raise self._winding_down

    async def _work_through(self, queue: Iterator[tuple[Pair, int, list[Condition]]], slots: asyncio.Semaphore) -> None:
        for pair, repeat, conditions in queue:
            attempted: set[Condition] = set()
            while conditions and not self._winding_down:
                attempted.update(conditions)
                async with asyncio.TaskGroup() as group:
                    for condition in conditions:
                        await slots.acquire()
                        task = group.create_task(self._play(pair, repeat, condition))
                        task.add_done_callback(lambda _: slots.release())
                conditions = [each for each in self._audit.unscored(pair, repeat) if each not in attempted]
                self._watcher.planned(len(conditions))

    async def _play(self, pair: Pair, repeat: int, condition: Condition) -> None:
        session = Session(self._selection.domain(pair), pair, condition, self._protocol)
        player = self._agent.start(session.brief, pair)
        replies: list[str] = []
        try:
            while not session.over:
                replies = session.play(await player.move(replies))
        except EpisodeFaultError as error:
            self._finish(session.episode(repeat, error.fault))
        except StopRunError as stop:
            if session.turns or stop.fault.requests:
                self._finish(session.episode(repeat, stop.fault))
            if not stop.let_others_finish:
                raise
            self._winding_down = stop
        except asyncio.CancelledError:
            # The turns so far were paid for, so they count towards usage.
            if session.turns:
                self._finish(session.episode(repeat, _INTERRUPTED))
            raise
        except EpisemError as error:
            raise EpisemError(f"{pair.id}: {error}") from error
        else:
            self._finish(session.episode(repeat))

    def _finish(self, episode: Episode) -> None:
        self._watcher.finished(self._audit.add(episode, self._store(episode)))
        # Now and not only in the report, while there is still money to be saved by stopping.
        for topic, warning in self._audit.usage.warnings().items():
            if topic not in self._warned:
                self._warned.add(topic)
                self._watcher.notice(f"Warning: {warning}")


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
