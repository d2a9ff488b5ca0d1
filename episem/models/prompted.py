"""Tools described in the prompt and calls read from the text, for a server with no tool parser."""

import json
from collections.abc import Callable, Collection
from typing import Any

from episem.models.conversation import Conversation
from episem_tasks.episode import Response
from episem_worlds.session import Brief, Move
from episem_worlds.text_calls import calls_in_text

INSTRUCTIONS = """You have these tools, one a line:
{tools}

To call a tool, write this, with the tool's name and its arguments as JSON, and then stop:
<tool_call>{{"name": "...", "arguments": {{...}}}}</tool_call>
The tool's reply comes in the next message, inside <tool_response> tags."""


def with_tools_in_prompt(brief: Brief) -> Brief:
    tools = "\n".join(json.dumps(tool["function"]) for tool in brief.tools)
    return Brief(f"{brief.system}\n\n{INSTRUCTIONS.format(tools=tools)}", brief.request, [])


class Prompted(Conversation):
    def __init__(self, brief: Brief, api: Callable[[Brief], Conversation]) -> None:
        super().__init__(brief)
        self._inner = api(with_tools_in_prompt(brief))
        self.path = self._inner.path
        self._called_in_text = False

    def body(self, dropped: Collection[str]) -> dict[str, Any]:
        return self._inner.body(dropped)

    def take(self, payload: dict[str, Any]) -> Move:
        move = self._inner.take(payload)
        self.echoed_fields, self.sends_null = self._inner.echoed_fields, self._inner.sends_null
        # A server that parses the tags after all has already found the calls.
        if move.calls or move.response is None:
            return move
        repairs: list[str] = []
        calls = calls_in_text(self._reader, move.text, repairs)
        self._called_in_text = bool(calls)
        return Move(calls, move.text, move.response.model_copy(update={"repairs": tuple(repairs)}))

    def as_payload(self, response: Response) -> dict[str, Any]:
        return self._inner.as_payload(response)

    def hear(self, replies: list[str]) -> None:
        self.has_history = True
        wrapped = [f"<tool_response>{reply}</tool_response>" for reply in replies]
        self._inner.hear(wrapped if self._called_in_text else replies)
        self._called_in_text = False
