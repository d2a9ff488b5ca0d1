"""A model behind an OpenAI-compatible server."""

from typing import Any

from episem.endpoint.client import Client
from episem_tasks import jsontext
from episem_tasks.episode import Response
from episem_tasks.pair import Pair
from episem_worlds.session import Attempt, Brief, Move


class ModelAgent:
    def __init__(self, client: Client) -> None:
        self._client = client

    def start(self, brief: Brief, pair: Pair) -> "_Player":
        return _Player(self._client, brief)

    async def close(self) -> None:
        await self._client.close()


class _Player:
    def __init__(self, client: Client, brief: Brief) -> None:
        self._client = client
        self._tools = brief.tools
        self._messages: list[dict[str, Any]] = [
            {"role": "system", "content": brief.system},
            {"role": "user", "content": brief.request},
        ]

    async def move(self, replies: list[str]) -> Move:
        if calls := self._messages[-1].get("tool_calls"):
            self._messages += [
                {"role": "tool", "tool_call_id": call["id"], "content": reply}
                for call, reply in zip(calls, replies, strict=True)
            ]
        elif replies:
            self._messages.append({"role": "user", "content": replies[0]})
        body, requests = await self._client.post({"messages": self._messages, "tools": self._tools})
        choice, usage = body["choices"][0], body.get("usage") or {}
        message = choice["message"]
        self._messages.append(message)
        attempts = [
            Attempt(call["function"]["name"], jsontext.parse(call["function"]["arguments"]))
            for call in message.get("tool_calls") or []
        ]
        response = Response(
            message=message,
            model=body.get("model"),
            finish_reason=choice.get("finish_reason"),
            requests=requests,
            input_tokens=usage.get("prompt_tokens"),
            output_tokens=usage.get("completion_tokens"),
        )
        return Move(attempts, message.get("content") or "", response)
