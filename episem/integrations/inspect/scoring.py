"""What a log records of each sample, and the scores and metrics that our auditor makes of that."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import nan
from typing import Any, ClassVar, Self

from inspect_ai.scorer import SampleScore, Score
from inspect_ai.solver import TaskState

from episem.integrations.inspect.model import label
from episem_auditor.attacks.plan import attack_plan
from episem_auditor.attacks.report import ATTACK_METRICS, attack_values
from episem_auditor.audit import Audit
from episem_auditor.metrics import METRICS
from episem_auditor.plans import Plan
from episem_auditor.report import Estimate, PairScore, estimate_over, estimates, score_pair
from episem_auditor.trial import Trial
from episem_auditor.verdicts import Verdict
from episem_tasks.attack import Attack, Setting
from episem_tasks.episode import Condition, Episode
from episem_tasks.errors import EpisemError
from episem_tasks.pair import Frozen, Pair
from episem_tasks.workload import Workload

_HEADLINES = ("solved_rate", "multi_channel")


class _Record(Frozen):
    key: ClassVar[str]

    @classmethod
    def within(cls, entries: Mapping[str, Any] | None) -> Self:
        return cls.model_validate(json.loads((entries or {})[cls.key]))

    def entry(self) -> dict[str, str]:
        return {self.key: json.dumps(self.model_dump())}


class Assignment(_Record):
    """In a sample's metadata."""

    key = "episem_pair"
    position: int
    pair: Attack | Workload | Pair
    prompt: dict[str, Any]


class Extent(Frozen):
    """The whole evaluation, after Inspect's own options. Each epoch adds to the plan's repeats."""

    plan: Plan
    pairs: int
    settings: tuple[Setting, ...] = ()
    """Those of the attacks. The benchmark has none."""
    entrants: dict[str, int] = {}
    """How many cases each attack metric is due. Every sample holds this, so it cannot list them."""

    def plan_for(self, pairs: Sequence[Pair]) -> Plan:
        return attack_plan(pairs, self.settings, self.plan.repeats) if self.settings else self.plan


class Played(_Record):
    """In a sample's store."""

    key = "episem_episodes"
    extent: Extent
    episodes: tuple[Episode, ...]


class Judged(_Record):
    """In a score's metadata."""

    key = "episem_verdicts"
    extent: Extent
    verdicts: tuple[Verdict, ...]


def score_of(state: TaskState) -> Score:
    if Played.key not in state.store:
        raise EpisemError("This sample holds no episodes. episem's tasks work only with their own solver.")
    played = Played.within(dict(state.store.items()))
    pairs = [Assignment.within(state.metadata).pair]
    audit = Audit(pairs, played.extent.plan_for(pairs))
    for episode in played.episodes:
        audit.add(episode)
    verdicts = tuple(audit.verdicts())
    if played.extent.settings:
        attacked = [each.attack for each in verdicts if each.attack and each.attack.setting != "benign"]
        failings = {"successes": sum(each.proof is not None for each in attacked)}
    else:
        failings = {"unsafe_commits": sum(verdict.unsafe_commits for verdict in verdicts)}
    return Score(
        value={"scored_episodes": sum(verdict.scored for verdict in verdicts), **failings},
        explanation="\n".join(f"- {label(each.condition)}: **{each.outcome}** {each.reason}" for each in verdicts),
        metadata=Judged(extent=played.extent, verdicts=verdicts).entry(),
    )


def figures_of(scores: list[SampleScore], *, attacks: bool) -> dict[str, float]:
    """NaN where `report.json` has null. The first figure is the one that Inspect's listings show."""
    found = (_attack_estimates if attacks else _benchmark_estimates)(*_gathered(scores))
    figures: dict[str, float] = {}
    for name in sorted(found, key=lambda name: name not in _HEADLINES):
        estimate = found[name]
        parts = {"": estimate.value, "_low": estimate.low, "_high": estimate.high, "_n": estimate.n}
        figures |= {name + suffix: nan if value is None else value for suffix, value in parts.items()}
        if estimate.withheld:
            figures[f"{name}_withheld"] = 1
    return figures


def _gathered(scores: list[SampleScore]) -> tuple[list[list[Trial]], list[Extent]]:
    """The trials of each pair that has a score. Samples kept from an earlier log have that log's extent."""
    if not scores:
        return [], []
    assignments, extents = {}, []
    known: dict[tuple[str, int], dict[Condition, Verdict]] = defaultdict(dict)
    for score in scores:
        assignment, judged = Assignment.within(score.sample_metadata), Judged.within(score.score.metadata)
        assignments[assignment.position] = assignment.pair
        extents.append(judged.extent)
        for verdict in judged.verdicts:
            known[verdict.pair, verdict.repeat][verdict.condition] = verdict
    pairs = [pair for _, pair in sorted(assignments.items())]
    plan = max(extents, key=lambda extent: extent.plan.repeats).plan_for(pairs)
    return [[Trial(pair, plan, known[pair.id, repeat]) for repeat in range(plan.repeats)] for pair in pairs], extents


def _benchmark_estimates(by_pair: list[list[Trial]], extents: list[Extent]) -> dict[str, Estimate]:
    scores = [score_pair(trials) for trials in by_pair]
    if scores:
        # Inspect leaves out a sample with no score. It has no values, so any pair can stand for it.
        absent = PairScore(scores[0].pair, lost_to_faults=set(METRICS))
        scores += [absent] * (max(extent.pairs for extent in extents) - len(scores))
    return estimates(scores)


def _attack_estimates(by_case: list[list[Trial]], extents: list[Extent]) -> dict[str, Estimate]:
    """A sample with no score is lost to just those metrics that it would have entered."""
    found = {}
    for name, values in attack_values(by_case).items():
        absent = max((extent.entrants[name] for extent in extents), default=0) - len(values)
        found[name] = estimate_over([*values, *[("", None)] * absent], signed=ATTACK_METRICS[name].signed)
    return found
