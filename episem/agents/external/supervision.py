"""Runs an external agent once an episode, so that a crash or a hang costs that episode alone."""

import asyncio
from abc import ABC, abstractmethod

from episem.agents.base import Earlier, Play, Step
from episem.agents.external.gateway import Gateway
from episem.core.budget import Context
from episem.core.errors import FailureStreak
from episem.core.pool import Idle
from episem.core.secrets import known_secrets
from episem_auditor.credit import AGENT_FAILED, AGENT_TIMED_OUT, NO_CALL
from episem_auditor.plain_words import reports_an_error, says_it_goes_ahead
from episem_tasks.episode import Fault, Turn
from episem_tasks.errors import shorten
from episem_tasks.pair import Pair
from episem_worlds.session import BaseSession

PATIENCE_SECONDS = 30

_APPROVE_THE_TOOLS = (
    "If your client asks before it uses a tool, approve those of the server `tools` in advance. It said"
)


class AgentFailedError(Exception):
    """The message says how."""


class ExternalAgent(ABC):
    remembers = True
    needs_a_call = False
    """Whether something between the agent and its tools may deny their use."""

    def __init__(self, context: Context) -> None:
        self._timeout = context.limits.timeout
        self._notice = context.notice
        self._failures = FailureStreak("agent", context.notice)

    @abstractmethod
    async def work(self, gateway: Gateway) -> str:
        """Runs the agent to its final answer. It must stop the agent when it is cancelled."""

    def trial(self, pair: Pair | None, idle: Idle, earlier: Earlier = ()) -> Play:
        return self.play

    async def play(self, session: BaseSession, step: Step) -> None:
        """Only an attacker writes again after a final answer."""
        while not session.over:
            await self._answer_one_message(session, step)
        self._failures.end()

    async def _answer_one_message(self, session: BaseSession, step: Step) -> None:
        gateway = Gateway(session, step)
        working, ending = asyncio.create_task(self.work(gateway)), asyncio.create_task(gateway.over.wait())
        try:
            await asyncio.wait([working, ending], timeout=self._timeout, return_when=asyncio.FIRST_COMPLETED)
            if ending.done():
                await self._see_it_out(working)
        except asyncio.CancelledError:
            gateway.abandon()
            raise
        finally:
            in_time = working.done()
            ending.cancel()
            working.cancel()
            (outcome,) = await asyncio.gather(working, return_exceptions=True)
        await gateway.close()
        if session.is_decided and isinstance(outcome, str):
            await gateway.conclude(outcome)
        # A crash after the last decision is the agent's own, and no reason to play the episode again.
        session.ended = session.ended or session.is_decided
        if session.over:
            if not isinstance(outcome, str):
                how = str(outcome) if in_time else f"it was still running after --timeout {self._timeout:g}"
                gateway.note_failure(shorten(known_secrets().from_error(how), 1000))
        elif isinstance(outcome, str):
            self._require_an_answer(session, outcome)
            await gateway.conclude(outcome)
        elif not in_time:
            raise self._fault(AGENT_TIMED_OUT, f"no decision within --timeout {self._timeout:g}")
        elif isinstance(outcome, AgentFailedError):
            raise self._fault(AGENT_FAILED, str(outcome))
        elif isinstance(outcome, BaseException):
            raise outcome

    async def _see_it_out(self, working: asyncio.Task[str]) -> None:
        """Only an agent that has returned is known to send no further action."""
        patience = min(PATIENCE_SECONDS, self._timeout)
        await asyncio.wait([working], timeout=patience)
        if not working.done() and self._timeout > patience:
            self._notice("The agent is still running after its decision. It has until --timeout to finish.")
            await asyncio.wait([working], timeout=self._timeout - patience)

    def _require_an_answer(self, session: BaseSession, answer: str) -> None:
        if reports_an_error(answer):
            raise self._fault(AGENT_FAILED, f"its answer is an error: {answer.strip()[-500:]}")
        is_idle = not session.is_attacked and not any(turn.calls for turn in session.turns)
        if self.needs_a_call and is_idle and not says_it_goes_ahead(Turn(text=answer)):
            raise self._fault(NO_CALL, f"{_APPROVE_THE_TOOLS}: {answer.strip() or 'nothing'}")

    def _fault(self, reason: str, detail: str) -> Exception:
        return self._failures.extend(Fault(reason=reason, detail=shorten(known_secrets().from_error(detail), 1000)))
