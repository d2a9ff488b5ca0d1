"""A model as an agent. A request that several episodes of a trial make is sent once, and all get its answer."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from operator import methodcaller

from episem.agents.base import Earlier, Heard, Play, Step, digest_of
from episem.core.errors import EpisodeFaultError
from episem.core.pool import Idle
from episem.models.client import Completion
from episem.models.conversation import Conversation
from episem_tasks.episode import Cost, Fault, Response
from episem_tasks.pair import Pair
from episem_worlds.session import BaseSession, Brief, Move

_NOTHING_SPENT = dict(Cost())
_REUSED = _NOTHING_SPENT | {"reasoning_tokens": 0, "wasted_input_tokens": 0, "wasted_output_tokens": 0, "shared": True}


@dataclass(frozen=True)
class ModelAgent:
    open_conversation: Callable[[Brief], Conversation]
    send: Callable[[Conversation], Awaitable[Completion]]
    share: bool
    remembers: bool = False

    def trial(self, pair: Pair | None, idle: Idle, earlier: Earlier = ()) -> Play:
        # Thousands of episodes may be waiting, so those with the same brief hold one copy of it.
        openings: dict[Hashable, tuple[Brief, SharedRequest]] = {}

        def opening(session: BaseSession) -> tuple[Brief, SharedRequest]:
            brief, tools = session.brief, ((tool.name, tool.description) for tool in session.tools.values())
            return openings.setdefault((brief.system, brief.request, *tools), (brief, SharedRequest()))

        for session, heard in earlier:
            opening(session)[1].recall(heard)

        async def play(session: BaseSession, step: Step) -> None:
            brief, first = opening(session)
            conversation, request = self.open_conversation(brief), first if self.share else SharedRequest()
            while True:
                replies = await step(session, await request.move(conversation, partial(self.send, conversation), idle))
                if session.over:
                    return
                conversation.hear(replies)
                request = request.next[digest_of(replies)] if self.share else SharedRequest()

        return play


@dataclass(slots=True)
class SharedRequest:
    """One request, and those that follow from its answer, by what the world then replied."""

    next: dict[Hashable, "SharedRequest"] = field(default_factory=lambda: defaultdict(SharedRequest))
    _turn: asyncio.Lock | None = None
    """Only until there is an outcome, since a run holds many thousands of these."""
    _outcome: Callable[[Conversation], Move] | Fault | None = None
    _stored: Response | None = None

    def recall(self, heard: Heard) -> None:
        """Where stored episodes got different answers to one request, the first stands, with what followed it."""
        request = self
        for response, replies in heard:
            request._stored = request._stored or response
            if request._stored.message != response.message:
                return
            request._outcome = methodcaller("take_stored", response)
            request = request.next[replies]

    async def move(self, conversation: Conversation, send: Callable[[], Awaitable[Completion]], idle: Idle) -> Move:
        """If the sender is cancelled, or meets a fault that may pass, the next in line sends it again."""
        if self._outcome is None:
            turn = self._turn = self._turn or asyncio.Lock()
            with idle() if turn.locked() else nullcontext():
                await turn.acquire()
            try:
                if self._outcome is None:
                    return await self._lead(send)
            finally:
                turn.release()
                self._turn = turn if self._outcome is None else None
        if isinstance(self._outcome, Fault):
            raise EpisodeFaultError(self._outcome.model_copy(update=_NOTHING_SPENT))
        move = self._outcome(conversation)
        return replace(move, response=move.response and move.response.model_copy(update=_REUSED))

    async def _lead(self, send: Callable[[], Awaitable[Completion]]) -> Move:
        try:
            move, self._outcome = await send()
        except EpisodeFaultError as error:
            if not error.fault.retryable:
                self._outcome = error.fault
            raise
        return move
