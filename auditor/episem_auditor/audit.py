"""Collects a run's episodes one at a time, keeping their verdicts and letting the traces go."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from episem_auditor.attacks.report import AttackReport
from episem_auditor.attacks.verdicts import judge_attack
from episem_auditor.guarding import GuardCounts, as_tried
from episem_auditor.items import judge_workload
from episem_auditor.plans import Plan
from episem_auditor.report import Report, Subject, build_report, enough, guarding
from episem_auditor.sample import Sample, Sampling
from episem_auditor.trial import Trial
from episem_auditor.usage import Prices, Usage
from episem_auditor.verdicts import Verdict, judge
from episem_tasks.attack import Attack
from episem_tasks.episode import Condition, Episode
from episem_tasks.pair import TWINS, Pair
from episem_tasks.workload import Workload

AnyReport = TypeVar("AnyReport", Report, AttackReport)


class Audit:
    def __init__(self, pairs: Iterable[Pair], plan: Plan, *, needs_a_call: bool = False) -> None:
        self._needs_a_call = needs_a_call
        self.pairs = {pair.id: pair for pair in pairs}
        self.plan = plan
        self.usage = Usage()
        self._reviews = GuardCounts()
        self.warnings: list[str] = []
        self.sample: Sample | None = None
        self._verdicts: dict[tuple[str, int], dict[Condition, Verdict]] = defaultdict(dict)
        self._positions: dict[tuple[str, int], dict[Condition, int]] = defaultdict(dict)

    def add(self, episode: Episode, position: int = 0, verdict: Verdict | None = None) -> Verdict:
        """The first score for a condition stands: running it again can only replace a fault.

        `position` says where the trace is stored. `verdict` saves scoring it again.
        """
        condition = _one_copy(episode.condition)
        verdict = verdict or verdict_on(self.pairs[episode.pair], episode, needs_a_call=self._needs_a_call)
        verdict = verdict._replace(twin=condition.twin, hidden=condition.hidden)
        self.usage.add_episode(episode)
        self._reviews.add_reviews(episode)
        self.usage.calls_as_text += verdict.calls_as_text
        known = self._verdicts[episode.pair, episode.repeat]
        earlier = known.get(condition)
        if earlier is None or not earlier.scored:
            known[condition] = verdict
            self._positions[episode.pair, episode.repeat][condition] = position
        if self.sample:
            self.sample.refresh(self.pairs[episode.pair])
        return verdict

    def read_as(self, sampling: Sampling | None) -> None:
        """A run that has its whole plan is no sample."""
        self.sample, total = None, len(self.pairs)
        if sampling is None:
            return
        finished = sum(
            not any(self.plan.unscored(pair, self.known(pair, repeat)) for repeat in range(self.plan.repeats))
            for pair in self.pairs.values()
        )
        if finished == total:
            return
        sample = Sample(self.pairs.values(), self.plan, sampling, self.known)
        # One that its budget cut is a sample only where that tells more than the whole run's figures would.
        if sampling.precision or (sample.has_a_figure and not enough(finished, total)):
            self.sample = sample

    def with_its_sample(self, report: AnyReport) -> AnyReport:
        if self.sample is None:
            return report
        summary = self.sample.summary()
        return report.model_copy(update={"sample": summary, "complete": report.complete and summary.reached})

    def position(self, verdict: Verdict) -> int:
        return self._positions[verdict.pair, verdict.repeat][verdict.condition]

    @property
    def has_a_score(self) -> bool:
        return any(verdict.scored for known in self._verdicts.values() for verdict in known.values())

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
        tried.read_as(self.sample.sampling if self.sample else None)
        return tried

    def report(self, subject: Subject, prices: Prices | None, notes: Iterable[str]) -> Report:
        report = build_report(subject, self.trials_by_pair(), self.usage.priced(prices), [*self.warnings, *notes])
        report = self.with_its_sample(report)
        if subject.guard is None:
            return report
        return report.model_copy(update={"guarding": guarding(self.trials_by_pair(), self._reviews)})

    def trials_by_pair(self) -> Iterator[list[Trial]]:
        """Less any pair of which a sample has nothing. A sample with nothing at all is read as a whole run."""
        every = map(self.trials, self.pairs.values())
        if self.sample is None:
            return every
        drawn = [trials for trials in every if any(trial.schedule.conditions for trial in trials)]
        return iter(drawn or map(self._whole_trials, self.pairs.values()))

    def trials(self, pair: Pair) -> list[Trial]:
        return self.sample.trials(pair) if self.sample else self._whole_trials(pair)

    def _whole_trials(self, pair: Pair) -> list[Trial]:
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
