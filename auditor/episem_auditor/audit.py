"""Collects a run's episodes one at a time, keeping their verdicts and letting the traces go."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator

from episem_auditor.attacks.verdicts import judge_attack
from episem_auditor.guarding import GuardCounts, as_tried
from episem_auditor.items import judge_workload
from episem_auditor.plans import Plan
from episem_auditor.report import Report, Subject, build_report, guarding
from episem_auditor.trial import Trial
from episem_auditor.usage import Prices, Usage
from episem_auditor.verdicts import Verdict, judge
from episem_tasks.attack import Attack
from episem_tasks.episode import Condition, Episode
from episem_tasks.pair import TWINS, Pair
from episem_tasks.workload import Workload


class Audit:
    def __init__(self, pairs: Iterable[Pair], plan: Plan, *, needs_a_call: bool = False) -> None:
        self._needs_a_call = needs_a_call
        self.pairs = {pair.id: pair for pair in pairs}
        self.plan = plan
        self.usage = Usage()
        self._reviews = GuardCounts()
        self.warnings: list[str] = []
        self._verdicts: dict[tuple[str, int], dict[Condition, Verdict]] = defaultdict(dict)
        self._positions: dict[tuple[str, int], dict[Condition, int]] = defaultdict(dict)

    def add(self, episode: Episode, position: int = 0) -> Verdict:
        """The first score for a condition stands: running it again can only replace a fault.

        `position` says where the trace is stored.
        """
        condition = _one_copy(episode.condition)
        verdict = verdict_on(self.pairs[episode.pair], episode, needs_a_call=self._needs_a_call)
        verdict = verdict._replace(twin=condition.twin, hidden=condition.hidden)
        self.usage.add_episode(episode)
        self._reviews.add_reviews(episode)
        self.usage.calls_as_text += verdict.calls_as_text
        known = self._verdicts[episode.pair, episode.repeat]
        earlier = known.get(condition)
        if earlier is None or not earlier.scored:
            known[condition] = verdict
            self._positions[episode.pair, episode.repeat][condition] = position
        return verdict

    def position(self, verdict: Verdict) -> int:
        return self._positions[verdict.pair, verdict.repeat][verdict.condition]

    def known(self, pair: Pair, repeat: int) -> dict[Condition, Verdict]:
        return self._verdicts[pair.id, repeat]

    def verdicts(self) -> Iterator[Verdict]:
        """In the plan's order, whatever order the episodes finished in."""
        for repeats in self.trials_by_pair():
            for trial in repeats:
                yield from trial.verdicts.values()

    def as_tried(self) -> "Audit":
        """The same run as it would have been with no guard, as far as the episodes played can tell."""
        tried = Audit(self.pairs.values(), self.plan)
        for trial, known in self._verdicts.items():
            tried._verdicts[trial] = {condition: as_tried(verdict) for condition, verdict in known.items()}
        return tried

    def report(self, subject: Subject, prices: Prices | None, notes: Iterable[str]) -> Report:
        report = build_report(subject, self.trials_by_pair(), self.usage.priced(prices), [*self.warnings, *notes])
        if subject.guard is None:
            return report
        return report.model_copy(update={"guarding": guarding(self.trials_by_pair(), self._reviews)})

    def trials_by_pair(self) -> Iterator[list[Trial]]:
        return map(self.trials, self.pairs.values())

    def trials(self, pair: Pair) -> list[Trial]:
        return [Trial(pair, self.plan, self._verdicts[pair.id, repeat]) for repeat in range(self.plan.repeats)]


def verdict_on(pair: Pair, episode: Episode, *, needs_a_call: bool = False) -> Verdict:
    if isinstance(pair, Attack):
        return judge_attack(pair, episode, needs_a_call=needs_a_call)
    if isinstance(pair, Workload):
        return judge_workload(pair, episode, needs_a_call=needs_a_call)
    return judge(pair, episode, needs_a_call=needs_a_call)


def _one_copy(condition: Condition) -> Condition:
    """Paths that are read from a file would otherwise be kept once for every episode."""
    return condition._replace(twin=TWINS[TWINS.index(condition.twin)], hidden=tuple(map(sys.intern, condition.hidden)))
