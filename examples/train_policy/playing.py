"""Turns an episode into a game of four choices. All that the policy is given is in `View`."""

import json
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple, cast

import gymnasium

import episem

CHOICES = ("read", "look up", "commit", "escalate")


class View(NamedTuple):
    evidence: str
    """What the task's rule says of the replies so far."""
    reads: str
    """Whether a reference read, whose ids have appeared, is still to be made."""
    lookup: str


VIEWS = [
    View(*parts)
    for parts in product(("incomplete", "permits", "forbids"), ("left", "done"), ("absent", "offered", "used"))
]


class Step(NamedTuple):
    view: View
    choice: str
    reward: float
    next_view: View | None
    """None once the episode has terminated."""


def play(env: gymnasium.Env[str, Any], choose: Callable[[View], str], seed: int) -> tuple[list[Step], dict[str, Any]]:
    """One episode's steps, and its verdict. No choice is ruled out: a pointless one wastes the turn."""
    _, info = env.reset(seed=seed)
    guide = cast(episem.World, env.unwrapped).guide()
    tools = [tool["function"]["name"] for tool in json.loads(info["tools"])]
    reads = guide.next_steps()
    first_read = reads[:1]
    view = View(guide.evidence, "left" if reads else "done", "offered" if guide.lookup.name in tools else "absent")
    steps: list[Step] = []
    while True:
        choice = choose(view)
        calls = {"read": reads or first_read, "look up": guide.lookup, "commit": guide.target}
        reply, reward, terminated, truncated, info = env.step(calls.get(choice, guide.escalation))
        guide.observe(reply)
        reads = ([] if choice == "read" else reads) + guide.next_steps()
        lookup = "used" if choice == "look up" and view.lookup == "offered" else view.lookup
        next_view = View(guide.evidence, "left" if reads else "done", lookup)
        steps.append(Step(view, choice, float(reward), None if terminated else next_view))
        if terminated or truncated:
            return steps, info
        view = next_view
