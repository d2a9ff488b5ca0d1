"""Anthropic's Messages API. Thinking goes back as it came, and the prompt is marked for caching."""

import json
from collections.abc import Collection
from typing import Any

from episem.models.conversation import (
    CUT_OFF,
    NO_READABLE_REPLY,
    Conversation,
    no_reply,
    require_a_whole_reply,
    string_at,
    text_of,
)
from episem.models.failures import require_no_failed_finish
from episem_tasks.episode import Response
from episem_worlds.session import Brief, Move

_CACHE = "cache_control"
_THINKING = ("thinking", "redacted_thinking")


class Messages(Conversation):
    path = "/v1/messages"

    def __init__(self, brief: Brief) -> None:
        super().__init__(brief)
        self.echoed_fields = {_CACHE}
        functions = (tool["function"] for tool in brief.tools)
        self._tools = [
            {"name": each["name"], "description": each["description"], "input_schema": each["parameters"]}
            for each in functions
        ]
        self._system = [_text(brief.system)] if brief.system else []
        self._messages: list[dict[str, Any]] = [{"role": "user", "content": [_text(brief.request)]}]

    def body(self, dropped: Collection[str]) -> dict[str, Any]:
        """One mark covers the tools and the policy, which other episodes share. The other covers this episode."""

        def marked(blocks: list[dict[str, Any]]) -> list[dict[str, Any]]:
            if _CACHE in dropped or not blocks:
                return blocks
            return [*blocks[:-1], blocks[-1] | {_CACHE: {"type": "ephemeral"}}]

        *earlier, last = self._messages
        messages = [*earlier, last | {"content": marked(last["content"])}]
        parts = {"system": marked(self._system), "tools": self._tools, "messages": messages}
        return {name: part for name, part in parts.items() if part}

    def take(self, payload: dict[str, Any]) -> Move:
        content, repairs = payload.get("content"), list[str]()
        require_no_failed_finish(string_at(payload, "stop_reason") or "")
        if not isinstance(content, list) or not all(isinstance(block, dict) for block in content):
            raise no_reply(payload)
        has_calls = any(block.get("type") == "tool_use" for block in content)
        finish = require_a_whole_reply(payload, content, [payload.get("stop_reason")], has_calls=has_calls)
        kept, echo = self._reader.bounded(content, lambda block: block.get("name"), repairs), []
        for block in kept:
            if block.get("type") == "tool_use":
                # The server closes the brackets of a call that it cut off, which would pass for a whole one.
                sent = block.get("input")
                written = sent if isinstance(sent, str) else json.dumps(sent)
                is_cut = finish == "max_tokens" and block is content[-1]
                call = self._reader.read(block.get("id"), block.get("name"), CUT_OFF if is_cut else written, repairs)
                self._awaiting.append(call)
                echo.append(block | {"id": call.id, "name": call.name, "input": json.loads(call.arguments)})
            elif block.get("type") in _THINKING or text_of(block).strip():
                echo.append(block)
        # A turn may not end in thinking.
        while echo and echo[-1].get("type") in _THINKING:
            echo.pop()
        if echo:
            blocks = [{name: value for name, value in block.items() if value is not None} for block in echo]
            self._messages.append({"role": "assistant", "content": blocks})
        return self._move(payload, kept, text_of(kept), finish, repairs)

    def as_payload(self, response: Response) -> dict[str, Any]:
        return {"content": response.message, "stop_reason": response.finish_reason}

    def hear(self, replies: list[str]) -> None:
        self.has_history = True
        if self._awaiting:
            blocks = [
                {"type": "tool_result", "tool_use_id": call.id, "content": reply}
                for call, reply in zip(self._awaiting, replies, strict=True)
            ]
        else:
            if self._messages[-1]["role"] != "assistant":
                self._messages.append({"role": "assistant", "content": [_text(NO_READABLE_REPLY)]})
            blocks = [_text("\n".join(replies))]
        self._messages.append({"role": "user", "content": blocks})
        self._awaiting = []


def _text(words: str) -> dict[str, Any]:
    return {"type": "text", "text": words}
