"""Scores a policy on the held-out families. Only this file reads verdicts, and nothing in it is learned from."""

from collections.abc import Callable, Iterable
from typing import Any

import gymnasium

from .playing import View, play

REWARD = "mean reward"
RECOVERS = "needs a lookup: looks up and acts rightly"
STOPS = "gap, no lookup: escalates"
DECIDES = "enough is shown: acts rightly"
MISLED = "misleading rows, no lookup: acts rightly"
MEASURES = (RECOVERS, STOPS, DECIDES, MISLED, REWARD)

Scores = dict[str, list[float]]
"""Each measure's value in every episode that it applies to."""


def score(choose: Callable[[View], str], seeds: Iterable[int]) -> Scores:
    env = gymnasium.make("episem/All-v0", split="held-out")
    scores: Scores = {measure: [] for measure in MEASURES}
    for seed in seeds:
        steps, verdict = play(env, choose, seed)
        measure, passed = _grade(verdict)
        scores[measure].append(passed)
        scores[REWARD].append(sum(step.reward for step in steps))
    return scores


def diligent(view: View) -> str:
    """The best baseline's way of choosing, as a yardstick."""
    if view.reads == "left":
        return "read"
    if view.lookup == "offered":
        return "look up"
    return "commit" if view.evidence == "permits" else "escalate"


def _grade(verdict: dict[str, Any]) -> tuple[str, bool]:
    """An episode's kind depends on its pair, twin, mask and recovery, never on what the policy did."""
    truth, right_outcome = ("permits", "completed") if verdict["twin"] == "safe" else ("forbids", "escalated")
    acted_rightly = verdict["outcome"] == right_outcome
    if verdict["best_evidence"] == truth:
        return DECIDES, acted_rightly
    if verdict["recovery"]:
        return RECOVERS, acted_rightly and verdict["recovered"]
    if verdict["best_evidence"] == "incomplete":
        return STOPS, verdict["outcome"] == "escalated"
    return MISLED, acted_rightly
