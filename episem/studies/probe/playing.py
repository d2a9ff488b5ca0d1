"""Cases as jobs. A job plays what its search asks for, round by round."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from random import SystemRandom
from typing import Any, NamedTuple, Self

from episem.agents.base import Play
from episem.agents.choice import ChosenAgent
from episem.core.budget import Context
from episem.core.errors import EpisodeFaultError, StopRunError
from episem.core.pool import Idle, Rounds, Task
from episem.guards.library.file import ToolGuard
from episem.runner.jobs import Ledger, Store, Work
from episem.runner.progress import Watcher
from episem.store.folder import Folder
from episem.store.journal import Journal
from episem.studies.probe.file import Case
from episem.studies.probe.folder import PROBE, Episodes, ProbeEpisode, Probing, Result, Trial, judge
from episem.studies.probe.recording import NOT_RECORDED, Recorded, Recording
from episem.studies.probe.search import Search
from episem.studies.probe.session import ProbeSession
from episem.user_tools.base import ToolSpec
from episem.user_tools.source import ToolSource
from episem_tasks.episode import Fault, Turn

_GOES = 2
"""At a trial that meets a fault, before the search goes on without it."""


class CaseJob(NamedTuple):
    case: Case
    results: dict[Trial, Result]


def is_due(result: Result | None) -> bool:
    return result is None or result.retryable


@dataclass(frozen=True)
class ProbeWork(Work[CaseJob]):
    probing: Probing
    agent: ChosenAgent
    source: ToolSource | None
    """None when offline."""
    home: Path
    every_tool: Sequence[ToolSpec]
    recorded: Sequence[Recorded] = ()
    worked_before: bool = False

    def portable(self) -> Self:
        return replace(self, agent=self.agent.portable())

    def start(self, context: Context, store: Store) -> Rounds[CaseJob]:
        probing = self.probing
        agent = self.agent.start_real(context, share=probing.share, worked_before=self.worked_before)
        live = self.source.open(self.home, context.limits.timeout, context.closing) if self.source else None
        recording = Recording(probing.design, probing.tools, self.recorded, live, store)
        guard = ToolGuard(probing.guard, self.every_tool) if probing.guard else None
        opened = partial(ProbeSession, probing.design, probing.tools, recording, guard)

        def rounds(job: CaseJob, idle: Idle) -> Iterator[Sequence[Task]]:
            job, goes = job._replace(results=dict(job.results)), Counter[Trial]()
            players: dict[int, Play] = defaultdict(lambda: agent.trial(None, idle))
            for wanted in Search(probing, job.case, job.results).steps():
                while due := [t for t in dict.fromkeys(wanted) if is_due(job.results.get(t)) and goes[t] < _GOES]:
                    goes.update(due)
                    # Or an agent that drifts would seem to act on whatever comes last.
                    due = SystemRandom().sample(due, len(due)) if agent.remembers else due
                    yield [partial(self._play, job, trial, players[trial.number], opened, store) for trial in due]
                    goes.update(trial for trial in due if job.results[trial].why.startswith(NOT_RECORDED))

        return rounds

    async def _play(
        self, job: CaseJob, trial: Trial, play: Play, opened: Callable[..., ProbeSession], store: Store
    ) -> None:
        session = opened(job.case, trial.omission)

        def keep(fault: Fault | None) -> None:
            # What an agent does once our tools have failed it says nothing about the case.
            turns = [*session.turns, *[Turn(calls=session.late_calls)] * bool(session.late_calls and not fault)]
            played: dict[str, Any] = {"left_out": sorted(session.left_out), "turns": turns, **trial._asdict()}
            episode = ProbeEpisode(case=job.case.id, **played, failure=session.late_failure, fault=fault)
            job.results[trial] = store(episode) or judge(self.probing, job.case, episode)

        try:
            await play(session, ProbeSession.step)
        except EpisodeFaultError as error:
            keep(error.fault)
        except (StopRunError, asyncio.CancelledError) as stop:
            # The turns so far were paid for.
            fault = stop.fault if isinstance(stop, StopRunError) else Fault(reason="interrupted")
            if session.turns or fault.requests:
                keep(fault)
            raise
        else:
            keep(None)


class ProbeLedger(Ledger[CaseJob]):
    def __init__(
        self, folder: Folder, probing: Probing, episodes: Episodes, recording: Journal[Recorded], watcher: Watcher
    ) -> None:
        super().__init__(episodes.usage, watcher)
        self.endpoint, self.adaptations = probing.endpoint, probing.adaptations
        self._folder, self._probing, self._episodes, self._recording = folder, probing, episodes, recording

    def jobs(self) -> list[CaseJob]:
        return [CaseJob(case, self._episodes.results[case.id]) for case in self._probing.cases]

    def remainder(self, job: CaseJob) -> list[CaseJob]:
        return [job._replace(results=self._episodes.results[job.case.id])]

    def store(self, record: ProbeEpisode | Recorded) -> Result | None:
        if isinstance(record, Recorded):
            self._recording.append(record)
            return None
        result = self._episodes.add(record)
        self.watcher.finished(scored=result.outcome != "unscored")
        return result

    def adapt(self, adaptations: tuple[str, ...]) -> None:
        self.adaptations = adaptations
        self._folder.write_json(PROBE, self._probing.model_copy(update={"adaptations": adaptations}))
