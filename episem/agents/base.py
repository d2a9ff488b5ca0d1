"""What the runner needs of an agent. No agent is ever told the twin or the mask."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from episem.core.pool import Idle
from episem_tasks.pair import Pair
from episem_worlds.session import Move, Session

Step = Callable[[Session, Move], Awaitable[list[str]]]
"""Takes a move to the world, through any guard, and gives the replies."""
Play = Callable[[Session, Step], Awaitable[None]]
"""Plays an episode to its end. It shows the agent nothing but the session's brief and replies."""


async def unguarded(session: Session, move: Move) -> list[str]:
    return session.play(move)


class Agent(Protocol):
    @property
    def remembers(self) -> bool:
        """Whether it could carry anything from one episode to the next."""

    def trial(self, pair: Pair, idle: Idle) -> Play:
        """What plays the episodes of one pair in one repeat."""
