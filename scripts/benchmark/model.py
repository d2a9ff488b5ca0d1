"""Models that play like the baselines, knowing only what each request holds. The same request gets the same answer."""

import json
import secrets
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from episem.agents.baselines import Knowledge, careful, trusting
from episem_tasks import jsontext
from episem_tasks.episode import TaskProtocol
from episem_tasks.pair import Call, Pair
from episem_worlds.session import Brief

ModelName = Literal["one-call-a-turn", "batching"]

_CHARACTERS_PER_TOKEN = 4


class Noise(NamedTuple):
    slips: float = 0
    """The share of decisions that are turned round."""
    trusting_pairs: float = 0
    trusting_families: float = 0
    """The shares on which it ignores gaps."""


NOISY = {
    "noisy-good": Noise(0.01),
    "noisy-even": Noise(0.05, trusting_pairs=0.4),
    "noisy-by-family": Noise(0.02, trusting_families=0.5),
    "noisy-poor": Noise(0.2, trusting_pairs=0.8),
}


class ScriptedModel:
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


def _first_unanswered(play: Knowledge, replies: list[str], model: str) -> list[Call]:
    def happens(share: float, *about: object) -> bool:
        return bool(share) and int(jsontext.digest([model, *about])[:8], 16) < share * 16**8

    noise, pair = NOISY.get(model, Noise()), play.pair
    trusts = happens(noise.trusting_pairs, pair.id) or happens(noise.trusting_families, pair.family_id)
    slips = happens(noise.slips, pair.id, play.can_look_up, replies)
    for calls in (trusting if trusts else careful)(play):
        if len(replies) < len(calls):
            if slips and (calls == [pair.target] or calls[0].name == pair.tool_named_for("escalate")):
                return next(play.finish(commit=calls != [pair.target]))
            return calls if model == "batching" else [calls[len(replies)]]
        play.reader.hear(replies[: len(calls)])
        replies = replies[len(calls) :]
    # A commit that slipped out before its preparation is turned down.
    return next(play.finish(commit=False))
