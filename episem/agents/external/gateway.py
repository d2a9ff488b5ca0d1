"""All that an external agent can reach of an episode. Its turns are not visible, so they are inferred from timing."""

import asyncio
from typing import Any

from episem.agents.base import Step, unguarded
from episem.core.errors import EpisodeFaultError, StopRunError
from episem_tasks.errors import EpisemError, shorten
from episem_worlds.actions import read_attempt
from episem_worlds.session import Attempt, BaseSession, Move

GATHER_SECONDS = 0.05
MAX_ANSWER_CHARS = 100_000

_NOT_RUN = '{"error": "Not run: the task has ended. Make no more calls."}'


class Gateway:
    """Holds each reply back for a moment. Calls that arrive meanwhile were made without it, so they share its turn."""

    def __init__(self, session: BaseSession, step: Step = unguarded) -> None:
        self.brief = session.brief
        self.signatures = {name: tool.signature for name, tool in session.tools.items()}
        self.kinds = {name: tool.kind for name, tool in session.tools.items()}
        self.mcp_fields = session.mcp_fields
        self.over = asyncio.Event()
        self.was_reached = False
        self._session = session
        self._gathered: list[tuple[Attempt, asyncio.Future[str]]] = []
        self._step = step
        self._turns_before = len(session.turns)
        self._playing: asyncio.Task[None] | None = None
        self._trouble: Exception | None = None

    @property
    def has_decided(self) -> bool:
        """Whether it has committed or escalated since it was last started."""
        turns = self._session.turns[self._turns_before :]
        return any(call.ends_episode for turn in turns for call in turn.calls)

    async def call(self, name: Any, arguments: Any) -> str:
        return (await self.call_together([(name, arguments)]))[0]

    async def call_together(self, calls: list[tuple[Any, Any]]) -> list[str]:
        loop = asyncio.get_running_loop()
        self.was_reached = True
        replies = [loop.create_future() for _ in calls]
        self._gathered += zip((read_attempt(*call) for call in calls), replies, strict=True)
        self._playing = self._playing or asyncio.create_task(self._play_turns())
        return list(await asyncio.gather(*replies))

    async def close(self) -> None:
        """A call that was sent counts, even if the agent did not wait for its reply."""
        if self._playing:
            await self._playing
        self.over.set()
        if self._trouble:
            raise self._trouble

    def note_failure(self, how: str) -> None:
        """Of an agent whose episode has ended."""
        self._session.late_failure = self._session.late_failure or how

    def abandon(self) -> None:
        self.over.set()
        if self._playing:
            self._playing.cancel()

    async def conclude(self, answer: str) -> None:
        if not self._session.over:
            await self._step(self._session, Move(text=shorten(answer, MAX_ANSWER_CHARS), final=True))

    async def _play_turns(self) -> None:
        while self._gathered:
            await asyncio.sleep(GATHER_SECONDS)
            gathered, self._gathered = self._gathered, []
            if self.over.is_set():
                replies = [self._session.refuse_late(attempt) for attempt, _ in gathered]
            else:
                try:
                    replies = await self._step(self._session, Move([attempt for attempt, _ in gathered]))
                except (EpisemError, EpisodeFaultError, StopRunError) as error:
                    self._trouble, replies = error, [_NOT_RUN] * len(gathered)
                if self._trouble or self._session.over:
                    self.over.set()
            for (_, future), reply in zip(gathered, replies, strict=True):
                if not future.done():
                    future.set_result(reply)
        self._playing = None
