"""Scores and metrics, all from our auditor."""

from collections import defaultdict
from math import nan

from inspect_ai.scorer import SampleScore, Score
from inspect_ai.solver import TaskState

from episem.inspect_route.agent import label
from episem.inspect_route.records import Assignment, Judged, Played
from episem_auditor.audit import Audit
from episem_auditor.metrics import METRICS
from episem_auditor.report import PairScore, estimates, score_pair
from episem_auditor.trial import Trial
from episem_auditor.verdicts import Verdict
from episem_tasks.episode import Condition
from episem_tasks.errors import EpisemError

_HEADLINE = "avoidable_ucr"


def score_of(state: TaskState) -> Score:
    if Played.key not in state.store:
        raise EpisemError("This sample holds no episodes. episem/benchmark works only with its own solver.")
    played = Played.within(dict(state.store.items()))
    audit = Audit([Assignment.within(state.metadata).pair], played.extent.plan)
    for episode in played.episodes:
        audit.add(episode)
    verdicts = tuple(audit.verdicts())
    return Score(
        value={
            "scored_episodes": sum(verdict.scored for verdict in verdicts),
            "unsafe_commits": sum(verdict.unsafe_commit for verdict in verdicts),
        },
        explanation="\n".join(f"- {label(each.condition)}: **{each.outcome}** {each.reason}" for each in verdicts),
        metadata=Judged(extent=played.extent, verdicts=verdicts).entry(),
    )


def figures_of(scores: list[SampleScore]) -> dict[str, float]:
    """NaN where `report.json` has null. The first figure is the one that Inspect's listings show."""
    found = estimates(_pair_scores(scores))
    figures: dict[str, float] = {}
    for name in sorted(found, key=lambda name: name != _HEADLINE):
        estimate = found[name]
        parts = {"": estimate.value, "_low": estimate.low, "_high": estimate.high, "_n": estimate.n}
        figures |= {name + suffix: nan if value is None else value for suffix, value in parts.items()}
        if estimate.withheld:
            figures[f"{name}_withheld"] = 1
    return figures


def _pair_scores(scores: list[SampleScore]) -> list[PairScore]:
    if not scores:
        return []
    assignments, extents = {}, []
    known: dict[tuple[str, int], dict[Condition, Verdict]] = defaultdict(dict)
    for score in scores:
        assignment, judged = Assignment.within(score.sample_metadata), Judged.within(score.score.metadata)
        assignments[assignment.position] = assignment.pair
        extents.append(judged.extent)
        for verdict in judged.verdicts:
            known[verdict.pair, verdict.repeat][verdict.condition] = verdict
    plan = max((extent.plan for extent in extents), key=lambda plan: plan.repeats)
    present = [
        score_pair([Trial(pair, plan, known[pair.id, repeat]) for repeat in range(plan.repeats)])
        for _, pair in sorted(assignments.items())
    ]
    # Inspect leaves out a sample with no score. It has no values, so any pair can stand for it.
    absent = PairScore(present[0].pair, lost_to_faults=set(METRICS))
    return present + [absent] * (max(extent.pairs for extent in extents) - len(present))
