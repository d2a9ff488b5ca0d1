"""A model behind an OpenAI-compatible server."""

from episem.agents.base import EpisodeFaultError
from episem.budget import Budget
from episem.endpoint.chat import Chat
from episem.endpoint.client import Client
from episem.endpoint.conversation import Conversation
from episem.endpoint.prompted import Prompted
from episem.endpoint.responses import Responses
from episem.endpoint.settings import Endpoint
from episem_tasks.pair import Pair
from episem_worlds.session import Brief, Move


def open_conversation(endpoint: Endpoint, brief: Brief) -> Conversation:
    api = Responses if endpoint.api == "responses" else Chat
    return Prompted(brief, api) if endpoint.tool_mode == "prompt" else api(brief)


class ModelAgent:
    def __init__(self, endpoint: Endpoint, client: Client, budget: Budget) -> None:
        self._endpoint = endpoint
        self._client = client
        self._budget = budget

    def start(self, brief: Brief, pair: Pair) -> "_ModelPlayer":
        return _ModelPlayer(open_conversation(self._endpoint, brief), self._client, self._budget)

    async def close(self) -> None:
        await self._client.close()


class _ModelPlayer:
    def __init__(self, conversation: Conversation, client: Client, budget: Budget) -> None:
        self._conversation = conversation
        self._client = client
        self._budget = budget

    async def move(self, replies: list[str]) -> Move:
        if replies:
            self._conversation.hear(replies)
        self._budget.check()
        try:
            move = await self._client.next_move(self._conversation)
        except EpisodeFaultError as error:
            self._budget.spent.add_fault(error.fault)
            raise
        if move.response:
            self._budget.spent.add_response(move.response)
        return move
