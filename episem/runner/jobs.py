"""What a study hands the runner: work that can do a job in any process, and a ledger that stays with the folder."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Generic, Self

from episem.core.budget import Context
from episem.core.pool import Job, Rounds
from episem.models.endpoint import Endpoint
from episem.runner.progress import Watcher
from episem.store.journal import Keyed, KeyedJournal
from episem_auditor.usage import Usage

Store = Callable[[Any], Any]
"""Takes a finished record. In the main process it gives back whatever the ledger made of it, and in a worker None."""


class Work(ABC, Generic[Job]):
    @abstractmethod
    def opened(self, context: Context, store: Store) -> AbstractAsyncContextManager[Rounds[Job]]:
        """Starts the agents, guards and clients that jobs need, once for each process."""

    def portable(self) -> Self:
        """A copy that can be pickled for a worker. Raises EpisemError if there is none."""
        return self


class Ledger(ABC, Generic[Job]):
    endpoint: Endpoint | None = None
    """Of the model under test, whose server may force `adaptations`."""
    adaptations: tuple[str, ...] = ()

    def __init__(self, usage: Usage, watcher: Watcher) -> None:
        self.usage = usage
        self.watcher = watcher
        self._said: set[str] = set()

    @abstractmethod
    def jobs(self) -> list[Job]:
        """Those still to do. Any that met faults go last, so that one bad job cannot stop every go."""

    @abstractmethod
    def remainder(self, job: Job) -> list[Job]:
        """What is left of a job whose worker died."""

    @abstractmethod
    def store(self, record: Any) -> Any: ...

    def adapt(self, adaptations: tuple[str, ...]) -> None:
        self.adaptations = adaptations

    def notice(self, message: str, topic: str = "") -> None:
        """Said once, however many workers have it to say."""
        if (topic or message) not in self._said:
            self._said.add(topic or message)
            self.watcher.notice(message)


class KeyedLedger(Ledger[tuple[str, Job]]):
    """For jobs that give one record each."""

    def __init__(self, journal: KeyedJournal[Any], jobs: Mapping[str, Job], watcher: Watcher) -> None:
        super().__init__(journal.usage, watcher)
        self._journal = journal
        self._jobs = jobs

    def jobs(self) -> list[tuple[str, Job]]:
        left = [rest for job in self._jobs.items() for rest in self.remainder(job)]
        if done := len(self._jobs) - len(left):
            self.notice(f"Resuming in {self._journal.path.parent}: {done:,} of {len(self._jobs):,} are done.")
        self.watcher.planned(len(left))
        return sorted(left, key=lambda job: job[0] in self._journal.latest)

    def remainder(self, job: tuple[str, Job]) -> list[tuple[str, Job]]:
        return [] if self._journal.is_done(job[0]) else [job]

    def store(self, record: Keyed) -> None:
        self._journal.add(record)
        self.watcher.finished(scored=record.is_final)
