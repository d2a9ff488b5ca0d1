"""What the runner needs of an agent. No agent is ever told the twin or the mask."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from typing import Protocol

from episem_tasks.episode import Fault
from episem_tasks.pair import Pair
from episem_worlds.session import Brief, Move, Session


class EpisodeFaultError(Exception):
    """The episode cannot be finished, and the model is not to blame. The run goes on."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.reason)
        self.fault = fault


class StopRunError(Exception):
    """No episode can be finished for now. The message says why and what to do."""

    def __init__(
        self, message: str, fault: Fault, *, wrong_setup: bool = False, let_others_finish: bool = False
    ) -> None:
        super().__init__(message)
        self.fault = fault
        self.wrong_setup = wrong_setup
        self.let_others_finish = let_others_finish
        """Requests in flight are waited for, since their replies will be paid for either way."""

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (str(self), self.fault), vars(self)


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
Idle = Callable[[], AbstractContextManager[None]]
"""Entered by an episode that only waits for another's request, so that a further one may start meanwhile."""


class Agent(Protocol):
    remembers: bool
    """Whether it could carry anything from one episode to the next."""

    def trial(self, pair: Pair, idle: Idle) -> Start:
        """What starts the episodes of one pair in one repeat."""

    async def close(self) -> None: ...
