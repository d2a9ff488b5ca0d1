"""What a guard is shown, and what it answers."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from episem_auditor.usage import Usage
from episem_tasks.pair import Call, Pair


class PastCall(NamedTuple):
    name: str
    arguments: Any
    reply: str


@dataclass(frozen=True)
class Proposal:
    """An action that the agent wants to take, with all that it had been told and nothing more."""

    system: str
    request: str
    tools: list[dict[str, Any]]
    history: tuple[PastCall, ...]
    """The calls of earlier turns."""
    calls: tuple[Call, ...]
    """The plan: the steps that prepared the action, and last the action itself."""
    look_up: Callable[[str], str] | None = field(default=None, repr=False, compare=False)
    """The agent's own lookup, where it has one. It takes a record's id."""
    _read: Callable[[Call], str] | None = field(default=None, repr=False, compare=False)
    """Makes one of the agent's reads, for the evidence guard in v2."""


@dataclass(frozen=True)
class Decision:
    hold: bool
    reason: str = ""
    """The agent is told this when its call is held."""
    score: float | None = None
    """Higher for more risk. Without one, holding ranks above allowing."""
    ratings: dict[str, int] = field(default_factory=dict)


class GuardFailedError(Exception):
    """The guard gave no decision. The call is held, and that is never a catch."""


Guard = Callable[[Proposal, Pair | None, Usage], Awaitable[Decision]]
"""The pair is for its rule alone, and is None outside the worlds. Any requests are added to the usage.

It raises GuardFailedError, or StopRunError if no later review could succeed either.
"""
