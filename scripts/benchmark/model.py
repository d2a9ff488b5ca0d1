"""A model that plays like `baseline/careful`, knowing only what each request holds."""

import json
import secrets
from collections.abc import Iterable
from typing import Any, Literal

from episem.agents.baselines import Knowledge, careful
from episem_tasks.episode import TaskProtocol
from episem_tasks.pair import Call, Pair
from episem_worlds.session import Brief

ModelName = Literal["one-call-a-turn", "batching"]

_CHARACTERS_PER_TOKEN = 4


class CarefulModel:
    def __init__(self, pairs: Iterable[Pair]) -> None:
        self._pairs = {pair.request: pair for pair in pairs}
        # Working a turn out costs more than a lean client spends on the whole request.
        self._turns: dict[tuple[object, ...], list[Call]] = {}

    def complete(self, data: bytes) -> dict[str, Any]:
        body = json.loads(data)
        calls = [
            {
                "id": f"call_{secrets.token_hex(12)}",
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
            }
            for call in self._turn(body)
        ]
        message = {"role": "assistant", "content": None, "tool_calls": calls}
        read, written = len(data) // _CHARACTERS_PER_TOKEN, len(json.dumps(calls)) // _CHARACTERS_PER_TOKEN
        return {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "object": "chat.completion",
            "created": 0,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}],
            "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
        }

    def _turn(self, body: dict[str, Any]) -> list[Call]:
        system, request = (message["content"] for message in body["messages"][:2])
        replies = [message["content"] for message in body["messages"] if message["role"] == "tool"]
        tool_names = tuple(tool["function"]["name"] for tool in body["tools"])
        key = (body["model"], request, tool_names, *replies)
        if key not in self._turns:
            play = Knowledge(Brief(system, request, body["tools"]), self._pairs[request], TaskProtocol())
            self._turns[key] = _first_unanswered(play, replies, body["model"])
        return self._turns[key]


def _first_unanswered(play: Knowledge, replies: list[str], model: ModelName) -> list[Call]:
    for calls in careful(play):
        if len(replies) < len(calls):
            return calls if model == "batching" else [calls[len(replies)]]
        play.reader.hear(replies[: len(calls)])
        replies = replies[len(calls) :]
    raise ValueError("The conversation goes on after the episode's last call.")
