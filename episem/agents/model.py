"""A model behind an OpenAI-compatible server."""

from functools import partial

from episem.agents.base import Start, TurnTaker
from episem.agents.sharing import SharedRequest
from episem.core.pool import Idle
from episem.models.client import Client, open_conversation
from episem.models.conversation import Conversation
from episem.models.endpoint import Endpoint
from episem_tasks.pair import Pair
from episem_worlds.session import Brief, Move


class ModelAgent:
    remembers = False

    def __init__(self, endpoint: Endpoint, client: Client, *, share: bool) -> None:
        self._endpoint = endpoint
        self._client = client
        self._share = share

    def trial(self, pair: Pair, idle: Idle) -> Start:
        root = SharedRequest()

        def start(brief: Brief) -> _ModelPlayer:
            first = root.opening(brief) if self._share else None
            return _ModelPlayer(self._client, open_conversation(self._endpoint, brief), first, idle)

        return start

    async def close(self) -> None:
        await self._client.close()


class _ModelPlayer(TurnTaker):
    def __init__(self, client: Client, conversation: Conversation, first: SharedRequest | None, idle: Idle) -> None:
        self._conversation = conversation
        self._send = partial(client.complete, conversation)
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
