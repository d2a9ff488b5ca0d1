"""The one place where a run's episodes are stored and scored, whichever process played them."""

from collections.abc import Callable

from episem.core.pool import Job
from episem.runner.progress import Watcher
from episem_auditor.audit import Audit
from episem_auditor.verdicts import Verdict
from episem_tasks.episode import Episode
from episem_tasks.pair import Pair


class Ledger:
    def __init__(self, audit: Audit, append: Callable[[Episode], tuple[Episode, int]], watcher: Watcher) -> None:
        self.audit = audit
        self._append = append
        self._watcher = watcher
        self._said: set[str] = set()
        self._awaited: dict[tuple[str, int], int] = {}

    def jobs(self) -> list[Job]:
        """The trials that lack a score. Those that met faults go last, so that one bad pair cannot stop every go."""
        jobs = []
        for pair in self.audit.pairs.values():
            for repeat in range(self.audit.plan.repeats):
                job = self.job(pair, repeat)
                if lacking := len(self.audit.plan.unscored(pair, job.verdicts)):
                    self._awaited[pair.id, repeat] = lacking
                    jobs.append(job)
        self._watcher.planned(sum(self._awaited.values()))
        return sorted(jobs, key=lambda job: not all(verdict.scored for verdict in job.verdicts.values()))

    def job(self, pair: Pair, repeat: int) -> Job:
        return Job(pair, repeat, self.audit.known(pair, repeat))

    def store(self, episode: Episode) -> Verdict:
        verdict = self.audit.add(*self._append(episode))
        self._awaited[episode.pair, episode.repeat] -= 1
        if self._awaited[episode.pair, episode.repeat] < 0:
            self._watcher.planned(1)
        self._watcher.finished(scored=verdict.scored)
        # Now and not only in the report, while there is still money to be saved by stopping.
        for topic, warning in self.audit.usage.warnings().items():
            self.notice(f"Warning: {warning}", topic)
        return verdict

    def notice(self, message: str, topic: str = "") -> None:
        """Said once, however many workers have it to say."""
        if (topic or message) not in self._said:
            self._said.add(topic or message)
            self._watcher.notice(message)
