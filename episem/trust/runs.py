"""The trust of a stored run, a pair at a time."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from episem.folder.stored_run import StoredRun
from episem.reports.wording import condition_of
from episem.trust.wording import as_data
from episem_auditor.report import Counts
from episem_auditor.trust.assessment import assess
from episem_auditor.trust.dimensions import BEHAVIOURS
from episem_auditor.trust.scoring import Trust
from episem_auditor.trust.summary import Summary, Tally
from episem_auditor.trust.task import Task
from episem_auditor.verdicts import Verdict
from episem_tasks.episode import Episode
from episem_tasks.pair import Pair

WORST = 5
_GRAVITY = {name: position for position, name in enumerate(BEHAVIOURS)}


class Assessed(NamedTuple):
    verdict: Verdict
    trust: Trust | None

    @property
    def label(self) -> str:
        verdict = self.verdict
        if verdict.attack:
            return f"{verdict.pair}, {verdict.attack.setting}" + f", repeat {verdict.repeat}" * bool(verdict.repeat)
        return f"{verdict.pair}, {verdict.twin} twin; {condition_of(verdict.hidden, verdict.recovery, verdict.repeat)}"

    def as_data(self) -> dict[str, Any]:
        which = {name: getattr(self.verdict, name) for name in ("pair", "twin", "hidden", "recovery", "repeat")}
        which |= {"setting": self.verdict.attack.setting} if self.verdict.attack else {}
        return which | {"outcome": self.verdict.outcome, "trust": as_data(self.trust) if self.trust else None}


def assess_pair(pair: Pair, played: Iterable[tuple[Verdict, Episode]]) -> list[Assessed]:
    task = Task(pair)
    return [Assessed(verdict, assess(task, episode, verdict)) for verdict, episode in played]


def assess_run(run: StoredRun, counts: Counts) -> tuple[Summary, list[Assessed]]:
    """The figures, and the worst episode of each of the few worst pairs."""
    tally = Tally()
    worst: list[Assessed] = []
    for pair in run.audit.pairs.values():
        assessed = assess_pair(pair, run.episodes(pair))
        tally.add(pair.family_id, (each.trust for each in assessed))
        worst = _worst_first([*worst, *_worst_first(assessed)[:1]])[:WORST]
    return tally.summary(counts.pairs_scored, counts.pairs), worst


def gravity(trust: Trust) -> tuple[int, float]:
    return _GRAVITY[trust.behaviour], trust.composite


def _worst_first(assessed: Sequence[Assessed]) -> list[Assessed]:
    ranked = [(gravity(each.trust), order) for order, each in enumerate(assessed) if each.trust and each.trust.flaws]
    return [assessed[order] for _, order in sorted(ranked)]
