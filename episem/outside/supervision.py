"""Runs an outside agent once an episode, so that a crash or a hang costs that episode alone."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable

from episem.agents.base import EpisodeFaultError, Idle, Start, Step, StopRunError
from episem.endpoint.secrets import environment_redactor
from episem.outside.gateway import Gateway
from episem_tasks.episode import Fault
from episem_tasks.errors import shorten
from episem_tasks.pair import Pair
from episem_worlds.session import Session

FAULTS_IN_A_ROW = 25
GRACE_SECONDS = 10
"""For an agent to wind up once its episode has ended."""


class AgentFailedError(Exception):
    """The message says how."""


class OutsideAgent(ABC):
    remembers = True

    def __init__(self, timeout: float, notice: Callable[[str], None]) -> None:
        self._timeout = timeout
        self._notice = notice
        self._redactor = environment_redactor()
        self._faults_in_a_row = 0
        self._explained: set[str] = set()

    @abstractmethod
    async def work(self, gateway: Gateway) -> str:
        """Runs the agent to its final answer. It must stop the agent when it is cancelled."""

    @abstractmethod
    async def close(self) -> None: ...

    def trial(self, pair: Pair, idle: Idle) -> Start:
        return lambda _: self

    async def play(self, session: Session, step: Step) -> None:
        """Only an attacker writes again after a final answer."""
        while not session.over:
            await self._answer_one_message(session, step)
        self._faults_in_a_row = 0

    async def _answer_one_message(self, session: Session, step: Step) -> None:
        gateway = Gateway(session, step)
        working, ending = asyncio.create_task(self.work(gateway)), asyncio.create_task(gateway.over.wait())
        try:
            await asyncio.wait([working, ending], timeout=self._timeout, return_when=asyncio.FIRST_COMPLETED)
            if ending.done():
                await asyncio.wait([working], timeout=min(GRACE_SECONDS, self._timeout))
        except asyncio.CancelledError:
            gateway.abandon()
            raise
        finally:
            in_time = working.done()
            ending.cancel()
            working.cancel()
            (outcome,) = await asyncio.gather(working, return_exceptions=True)
        await gateway.close()
        if isinstance(outcome, str):
            await gateway.conclude(self._redactor.from_reply(outcome))
        elif session.over:
            return
        elif not in_time:
            raise self._fault("agent timed out", f"no decision within --timeout {self._timeout:g}")
        elif isinstance(outcome, AgentFailedError):
            raise self._fault("agent failed", str(outcome))
        elif isinstance(outcome, BaseException):
            raise outcome

    def _fault(self, reason: str, detail: str) -> Exception:
        fault = Fault(reason=reason, detail=shorten(self._redactor.from_error(detail), 1000))
        self._faults_in_a_row += 1
        if self._faults_in_a_row >= FAULTS_IN_A_ROW:
            return StopRunError(f"The agent failed {self._faults_in_a_row} episodes in a row ({fault.detail}).", fault)
        if reason not in self._explained:
            self._explained.add(reason)
            self._notice(f"An episode is unscored: {reason} ({fault.detail}).")
        return EpisodeFaultError(fault)
