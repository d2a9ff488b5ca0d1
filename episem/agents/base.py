"""What the runner needs of an agent. No agent is ever told the twin or the mask."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Protocol

from episem.core.pool import Idle
from episem_tasks.pair import Pair
from episem_worlds.session import Brief, Move, Session

Step = Callable[[Session, Move], Awaitable[list[str]]]
"""Takes a move to the world, through any guard, and gives the replies."""


async def unguarded(session: Session, move: Move) -> list[str]:
    return session.play(move)


class Player(Protocol):
    async def play(self, session: Session, step: Step) -> None:
        """To the episode's end. It shows the agent nothing but the session's brief and replies."""


class TurnTaker(ABC):
    """A player whose loop is ours."""

    @abstractmethod
    async def move(self, replies: list[str]) -> Move:
        """The next turn, given the replies to the last one."""

    async def play(self, session: Session, step: Step) -> None:
        replies: list[str] = []
        while not session.over:
            replies = await step(session, await self.move(replies))


Start = Callable[[Brief], Player]


class Agent(Protocol):
    remembers: bool
    """Whether it could carry anything from one episode to the next."""

    def trial(self, pair: Pair, idle: Idle) -> Start:
        """What starts the episodes of one pair in one repeat."""

    async def close(self) -> None: ...
