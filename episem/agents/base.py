"""What the runner needs of an agent. No agent is ever told the twin or the mask."""

from typing import Protocol

from episem_tasks.episode import Fault
from episem_tasks.pair import Pair
from episem_worlds.session import Brief, Move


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


class Player(Protocol):
    async def move(self, replies: list[str]) -> Move:
        """The next turn, given the replies to the last one."""


class Agent(Protocol):
    def start(self, brief: Brief, pair: Pair) -> Player: ...

    async def close(self) -> None: ...
