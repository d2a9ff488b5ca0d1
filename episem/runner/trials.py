"""Episodes as jobs. A job is a trial: one pair in one repeat, played until its plan asks for nothing more."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import SystemRandom
from typing import NamedTuple, Self

from episem.agents.attacker import Attacker, AttackStep
from episem.agents.base import Agent, Heard, Play, Step, heard_in, unguarded
from episem.agents.choice import ChosenAgent
from episem.core.budget import Context
from episem.core.errors import EpisodeFaultError, StopRunError
from episem.core.pool import Idle, Rounds, Task
from episem.guards.checkpoint import Checkpoint
from episem.guards.choice import ChosenGuard
from episem.runner.jobs import Ledger, Store, Work
from episem.runner.progress import Watcher
from episem.store.manifest import StoredSettings
from episem.store.runs import StoredRun
from episem.suites.pairs import PortableWorlds, Selection
from episem_auditor.audit import verdict_on
from episem_auditor.plans import Plan
from episem_auditor.sequential import sample_order
from episem_auditor.verdicts import Verdict
from episem_tasks import jsontext
from episem_tasks.episode import Condition, Episode, Fault, TaskProtocol
from episem_tasks.errors import EpisemError
from episem_tasks.lines import as_line, from_line
from episem_tasks.pair import Pair
from episem_worlds.domain import Domain
from episem_worlds.opening import open_session

_INTERRUPTED = Fault(reason="interrupted")


class TrialJob(NamedTuple):
    pair: Pair
    repeat: int
    verdicts: dict[Condition, Verdict]
    """Those that it has so far."""
    heard: Sequence[tuple[Condition, Heard]] = ()
    """What the model answered in those, so that their requests are not paid for again."""

    def final(self) -> dict[Condition, Verdict]:
        """An episode that will be played again must not lead the plan on, as if its outcome were known."""
        return {condition: verdict for condition, verdict in self.verdicts.items() if verdict.is_final}


class Scored(NamedTuple):
    """Scored where it was played, so that workers share that work too."""

    episode: Episode
    verdict: Verdict

    def __reduce__(self) -> tuple[object, ...]:
        # Several times quicker than pickling each part.
        return _scored_from, (as_line(self.episode, compact=True), self.verdict)


def _scored_from(line: str, verdict: Verdict) -> Scored:
    return Scored(from_line(Episode, line), verdict)


@dataclass(frozen=True)
class TrialPlayer:
    agent: Agent
    step: Step
    domains: dict[str, Domain]
    plan: Plan
    protocol: TaskProtocol
    store: Store
    needs_a_call: bool = False

    def rounds(self, job: TrialJob, idle: Idle) -> Iterator[Sequence[Task]]:
        earlier = ((open_session(self.domains, job.pair, each, self.protocol), heard) for each, heard in job.heard)
        play, attempted = self.agent.trial(job.pair, idle, earlier), set()
        job = job._replace(verdicts=job.final())
        while conditions := [each for each in self.plan.unscored(job.pair, job.verdicts) if each not in attempted]:
            attempted.update(conditions)
            yield [partial(self._play, job, play, condition) for condition in self._ordered(job, conditions)]

    def _ordered(self, job: TrialJob, conditions: list[Condition]) -> list[Condition]:
        """An episode's place must not tell its twin to an agent, a server or a guard that keeps state."""
        if self.agent.remembers:
            return SystemRandom().sample(conditions, len(conditions))
        if int(jsontext.digest(["first", job.pair.id, job.repeat]), 16) % 2:
            conditions.sort(key=lambda each: (each.hidden, each.twin))
        # Recovery adds a tool, and tools stand at the very start of a prompt, which a server may cache.
        return sorted(conditions, key=lambda each: each.recovery)

    async def _play(self, job: TrialJob, play: Play, condition: Condition) -> None:
        pair, repeat, verdicts, _ = job
        session, fault = open_session(self.domains, pair, condition, self.protocol), None
        try:
            await play(session, self.step)
        except EpisodeFaultError as error:
            fault = error.fault
        except StopRunError as stop:
            if session.turns or stop.fault.requests:
                self._keep(pair, session.episode(repeat, stop.fault))
            raise
        except asyncio.CancelledError:
            # The turns so far were paid for, so they count towards usage.
            if session.turns:
                self._keep(pair, session.episode(repeat, None if session.over else _INTERRUPTED))
            raise
        except EpisemError as error:
            raise EpisemError(f"{pair.id}: {error}") from error
        verdicts[condition] = self._keep(pair, session.episode(repeat, fault))

    def _keep(self, pair: Pair, episode: Episode) -> Verdict:
        verdict = verdict_on(pair, episode, needs_a_call=self.needs_a_call)
        return self.store(Scored(episode, verdict)) or verdict


@dataclass(frozen=True)
class EpisodeWork(Work[TrialJob]):
    agent: ChosenAgent
    guard: ChosenGuard | None
    attacker: Attacker | None
    worlds: Selection | PortableWorlds
    settings: StoredSettings
    plan: Plan
    worked_before: bool = False

    def portable(self) -> Self:
        assert isinstance(self.worlds, Selection)
        guard = self.guard.portable() if self.guard else None
        return replace(self, agent=self.agent.portable(), guard=guard, worlds=PortableWorlds(self.worlds))

    def start(self, context: Context, store: Store) -> Rounds[TrialJob]:
        agent = self.agent.start(self.settings, context, worked_before=self.worked_before)
        step = Checkpoint(self.guard.start(context), context).play if self.guard else unguarded
        step = AttackStep(self.attacker, step, context).play if self.attacker else step
        return TrialPlayer(
            agent, step, self.worlds.domains, self.plan, self.settings.protocol, store, self.settings.needs_a_call
        ).rounds


class EpisodeLedger(Ledger[TrialJob]):
    def __init__(self, run: StoredRun, watcher: Watcher, *, in_sample_order: bool) -> None:
        super().__init__(run.audit.usage, watcher)
        self.endpoint, self.adaptations = run.manifest.settings.endpoint, run.manifest.adaptations
        self._run, self.plan = run, run.audit.plan
        pairs = run.audit.pairs.values()
        self._pairs = sample_order(pairs, self.plan.seed) if in_sample_order else pairs
        self._awaited: dict[tuple[str, int], int] = {}

    def jobs(self) -> list[TrialJob]:
        jobs, self._awaited = [], {}
        for job, lacking in self._unfinished():
            self._awaited[job.pair.id, job.repeat] = lacking
            jobs.append(job._replace(heard=self._heard(job)))
        self.watcher.planned(sum(self._awaited.values()))
        return sorted(jobs, key=lambda job: not all(verdict.scored for verdict in job.verdicts.values()))

    def jobs_are_left(self) -> bool:
        return any(self._unfinished())

    def _unfinished(self) -> Iterator[tuple[TrialJob, int]]:
        for pair in self._pairs:
            for repeat in range(self.plan.repeats):
                job = TrialJob(pair, repeat, self._run.audit.known(pair, repeat))
                if lacking := len(self.plan.unscored(pair, job.final())):
                    yield job, lacking

    def _heard(self, job: TrialJob) -> list[tuple[Condition, Heard]]:
        run, scored = self._run, [verdict for verdict in job.verdicts.values() if verdict.scored]
        # An attacker's messages are not among a turn's replies.
        if not scored or not run.manifest.settings.share or run.manifest.settings.attack:
            return []
        return [(each.condition, heard_in(each)) for each in run.journal.at(map(run.audit.position, scored))]

    def remainder(self, job: TrialJob) -> list[TrialJob]:
        return [job._replace(verdicts=self._run.audit.known(job.pair, job.repeat))]

    def store(self, record: Scored) -> Verdict:
        verdict = self._run.add(*record)
        self._awaited[verdict.pair, verdict.repeat] -= 1
        if self._awaited[verdict.pair, verdict.repeat] < 0:
            self.watcher.planned(1)
        self.watcher.finished(scored=verdict.scored)
        # Now and not only in the report, while there is still money to be saved by stopping.
        for topic, warning in self.usage.warnings().items():
            self.notice(f"Warning: {warning}", topic)
        return verdict

    def adapt(self, adaptations: tuple[str, ...]) -> None:
        assert self.endpoint
        self.adaptations = adaptations
        self._run.update(adaptations=adaptations, sent=self.endpoint.parameters(adaptations))
