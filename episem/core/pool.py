"""Plays trials to their end, and hands over each episode as it finishes."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from random import SystemRandom
from typing import NamedTuple

from episem.agents.base import Agent, EpisodeFaultError, Start, Step, StopRunError, unguarded
from episem_auditor.plans import Plan
from episem_auditor.verdicts import Verdict
from episem_tasks import jsontext
from episem_tasks.episode import Condition, Episode, Fault, Protocol
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Pair
from episem_worlds.attack_session import open_session
from episem_worlds.domain import Domain

_INTERRUPTED = Fault(reason="interrupted")


class Job(NamedTuple):
    """A trial to be played, with the verdicts that it has so far."""

    pair: Pair
    repeat: int
    verdicts: dict[Condition, Verdict]


@dataclass
class _TrialInPlay:
    job: Job
    start: Start
    attempted: set[Condition] = field(default_factory=set)
    unfinished: int = 0


class Runner:
    """Keeps `concurrency` episodes busy, drawn from as few trials as it can, so that a prefix cache hits."""

    def __init__(
        self,
        agent: Agent,
        domains: dict[str, Domain],
        plan: Plan,
        protocol: Protocol,
        store: Callable[[Episode], Verdict],
        on_done: Callable[[Job], None] = lambda _: None,
        *,
        step: Step = unguarded,
    ) -> None:
        self._agent = agent
        self._domains = domains
        self._plan = plan
        self._protocol = protocol
        self._store = store
        self._on_done = on_done
        self._step = step
        self.waiting: deque[Job] = deque()
        self._ready: deque[tuple[_TrialInPlay, Condition]] = deque()
        self._in_play = self._idle = 0
        self._more_to_come = True
        self._winding_down: StopRunError | None = None
        self._changed = asyncio.Event()

    def add(self, jobs: Iterable[Job], *, more_to_come: bool = False) -> None:
        self.waiting.extend(jobs)
        self._more_to_come = more_to_come
        self._changed.set()

    def wind_down(self, stop: StopRunError) -> None:
        """Starts no more episodes."""
        self._winding_down = stop
        self._changed.set()

    async def run(self, concurrency: int) -> None:
        """Raises StopRunError when the run cannot go on. What had ended by then is stored."""
        try:
            async with asyncio.TaskGroup() as group:
                while not self._winding_down and (self._in_play or self._ready or self.waiting or self._more_to_come):
                    if self._in_play - self._idle >= concurrency or not (self._ready or self.waiting):
                        self._changed.clear()
                        await self._changed.wait()
                    elif self._ready:
                        self._in_play += 1
                        group.create_task(self._play(*self._ready.popleft()))
                    else:
                        job = self.waiting.popleft()
                        job = job._replace(verdicts=dict(job.verdicts))
                        self._continue(_TrialInPlay(job, self._agent.trial(job.pair, self._idling)))
        except BaseExceptionGroup as errors:
            raise _first(errors) from None
        if self._winding_down:
            raise self._winding_down

    @contextmanager
    def _idling(self) -> Iterator[None]:
        self._idle += 1
        self._changed.set()
        try:
            yield
        finally:
            self._idle -= 1

    def _continue(self, trial: _TrialInPlay) -> None:
        lacking = self._plan.unscored(trial.job.pair, trial.job.verdicts)
        # Recovery adds a tool, and tools stand at the very start of a prompt.
        conditions = sorted((each for each in lacking if each not in trial.attempted), key=lambda each: each.recovery)
        # Or its place in the order would tell the twin to a server or a guard that keeps state.
        if int(jsontext.digest(["first", trial.job.pair.id, trial.job.repeat]), 16) % 2:
            conditions.sort(key=lambda each: (each.recovery, each.hidden, each.twin))
        if self._agent.remembers:
            SystemRandom().shuffle(conditions)
        trial.attempted.update(conditions)
        trial.unfinished = len(conditions)
        self._ready.extendleft((trial, condition) for condition in reversed(conditions))
        if not conditions:
            self._on_done(trial.job)

    async def _play(self, trial: _TrialInPlay, condition: Condition) -> None:
        pair, repeat, verdicts = trial.job
        session = open_session(self._domains, pair, condition, self._protocol)
        try:
            await trial.start(session.brief).play(session, self._step)
        except EpisodeFaultError as error:
            verdicts[condition] = self._store(session.episode(repeat, error.fault))
        except StopRunError as stop:
            if session.turns or stop.fault.requests:
                self._store(session.episode(repeat, stop.fault))
            if not stop.let_others_finish:
                raise
            self.wind_down(stop)
            return
        except asyncio.CancelledError:
            # The turns so far were paid for, so they count towards usage.
            if session.turns:
                self._store(session.episode(repeat, None if session.over else _INTERRUPTED))
            raise
        except EpisemError as error:
            raise EpisemError(f"{pair.id}: {error}") from error
        else:
            verdicts[condition] = self._store(session.episode(repeat))
        self._in_play -= 1
        trial.unfinished -= 1
        if not trial.unfinished:
            self._continue(trial)
        self._changed.set()


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
