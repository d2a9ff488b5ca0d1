"""A model as an agent. A request that several episodes of a trial make is sent once, and all get its answer."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial

from episem.agents.base import Play, Step
from episem.core.errors import EpisodeFaultError
from episem.core.pool import Idle
from episem.models.client import Completion
from episem.models.conversation import Conversation
from episem_tasks.episode import Cost, Fault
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

    def trial(self, pair: Pair | None, idle: Idle) -> Play:
        # Thousands of episodes may be waiting, so those with the same brief hold one copy of it.
        openings: dict[Hashable, tuple[Brief, SharedRequest]] = {}

        async def play(session: BaseSession, step: Step) -> None:
            brief, tools = session.brief, ((tool.name, tool.description) for tool in session.tools.values())
            brief, first = openings.setdefault((brief.system, brief.request, *tools), (brief, SharedRequest()))
            conversation, request = self.open_conversation(brief), first if self.share else SharedRequest()
            while True:
                replies = await step(session, await request.move(conversation, partial(self.send, conversation), idle))
                if session.over:
                    return
                conversation.hear(replies)
                request = request.next[tuple(replies)]

        return play


@dataclass(slots=True)
class SharedRequest:
    """One request, and those that follow from its answer, by what the world then replied."""

    next: dict[Hashable, "SharedRequest"] = field(default_factory=lambda: defaultdict(SharedRequest))
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    _outcome: Callable[[Conversation], Move] | Fault | None = None

    async def move(self, conversation: Conversation, send: Callable[[], Awaitable[Completion]], idle: Idle) -> Move:
        """If the sender is cancelled, or meets a fault that may pass, the next in line sends it again."""
        if self._outcome is None:
            if self._turn.locked():
                with idle():
                    await self._turn.acquire()
            else:
                await self._turn.acquire()
            try:
                if self._outcome is None:
                    return await self._lead(send)
            finally:
                self._turn.release()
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
