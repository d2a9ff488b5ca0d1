"""A model behind an OpenAI-compatible server."""

import asyncio
from functools import partial

from episem.agents.base import EpisodeFaultError, Idle, Start, TurnTaker
from episem.agents.sharing import SharedRequest
from episem.core.budget import Budget
from episem.models.chat import Chat
from episem.models.client import Answer, Client
from episem.models.conversation import Conversation
from episem.models.endpoint import Endpoint
from episem.models.prompted import Prompted
from episem.models.responses import Responses
from episem_tasks.pair import Pair
from episem_worlds.session import Brief, Move


def open_conversation(endpoint: Endpoint, brief: Brief) -> Conversation:
    api = Responses if endpoint.api == "responses" else Chat
    return Prompted(brief, api) if endpoint.tool_mode == "prompt" else api(brief)


class ModelAgent:
    remembers = False

    def __init__(self, endpoint: Endpoint, client: Client, budget: Budget, *, share: bool, concurrency: int) -> None:
        self._endpoint = endpoint
        self._client = client
        self._budget = budget
        self._share = share
        self._sending = asyncio.Semaphore(concurrency)

    def trial(self, pair: Pair, idle: Idle) -> Start:
        root = SharedRequest()

        def start(brief: Brief) -> _ModelPlayer:
            first = root.opening(brief) if self._share else None
            return _ModelPlayer(self, open_conversation(self._endpoint, brief), first, idle)

        return start

    async def send(self, conversation: Conversation) -> Answer:
        # The budget is checked last of all, so that only requests in flight can pass it.
        async with self._sending:
            self._budget.check()
            try:
                answer = await self._client.answer(conversation)
            except EpisodeFaultError as error:
                self._budget.own.add_cost(error.fault)
                raise
            if answer.move.response:
                self._budget.own.add_response(answer.move.response)
            return answer

    async def close(self) -> None:
        await self._client.close()


class _ModelPlayer(TurnTaker):
    def __init__(self, agent: ModelAgent, conversation: Conversation, first: SharedRequest | None, idle: Idle) -> None:
        self._conversation = conversation
        self._send = partial(agent.send, conversation)
        self._request = first
        self._idle = idle

    async def move(self, replies: list[str]) -> Move:
        if replies:
            self._conversation.hear(replies)
        if self._request is None:
            return (await self._send()).move
        if replies:
            self._request = self._request.next[tuple(replies)]
        return await self._request.move(self._conversation, self._send, self._idle)
