"""Tools described in the prompt and calls read from the text, for a server with no tool parser."""

import json
import re
from collections.abc import Callable, Collection
from itertools import islice
from typing import Any

from episem.models.conversation import Conversation
from episem.models.structured import THINKING
from episem_tasks import jsontext
from episem_tasks.episode import Response
from episem_worlds.session import Attempt, Brief, Move

INSTRUCTIONS = """You have these tools, one a line:
{tools}

To call a tool, write this, with the tool's name and its arguments as JSON, and then stop:
<tool_call>{{"name": "...", "arguments": {{...}}}}</tool_call>
The tool's reply comes in the next message, inside <tool_response> tags."""

_TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|(?=<tool_call>)|$)", re.DOTALL)
_UNTAGGED = re.compile(r"^[ \t]*(\{)", re.MULTILINE)
_UNTAGGED_TRIES = 8
_FENCE = re.compile(r"^```\w*|```$")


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
        calls = self._calls_in(move.text, repairs)
        self._called_in_text = bool(calls)
        return Move(calls, move.text, move.response.model_copy(update={"repairs": tuple(repairs)}))

    def as_payload(self, response: Response) -> dict[str, Any]:
        return self._inner.as_payload(response)

    def hear(self, replies: list[str]) -> None:
        self.has_history = True
        wrapped = [f"<tool_response>{reply}</tool_response>" for reply in replies]
        self._inner.hear(wrapped if self._called_in_text else replies)
        self._called_in_text = False

    def _calls_in(self, text: str, repairs: list[str]) -> list[Attempt]:
        # Whatever follows a reply that the model made up itself rests on that invention.
        said = THINKING.sub("", text).partition("<tool_response>")[0].strip()
        if blocks := _TAGGED.findall(said):
            calls = [self._call(block, repairs) or Attempt("", block) for block in blocks]
            return self._reader.bounded(calls, lambda call: call.name, repairs)
        # For some models the tags are special tokens, which the server strips. The model then often writes
        # on, inventing replies, so only the first call stands.
        for start in islice(_UNTAGGED.finditer(said), _UNTAGGED_TRIES):
            if call := self._call(_leading_json(said[start.start(1) :]), repairs):
                repairs.append("call without tags")
                return [call]
        return []

    def _call(self, block: str, repairs: list[str]) -> Attempt | None:
        try:
            value = jsontext.parse(_FENCE.sub("", block.strip()))
        except ValueError:
            return None
        if not isinstance(value, dict) or not isinstance(value.get("name"), str):
            return None
        if "arguments" not in value and "parameters" in value:
            repairs.append("arguments sent as parameters")
            value["arguments"] = value["parameters"]
        if "arguments" not in value:
            return None
        name = self._reader.name(value["name"], repairs)
        # An object is the form asked for here, so it must not count as a repair.
        sent = value["arguments"]
        return Attempt(
            name, self._reader.arguments(name, json.dumps(sent) if isinstance(sent, dict) else sent, repairs)
        )


def _leading_json(text: str) -> str:
    try:
        return text[: json.JSONDecoder().raw_decode(text)[1]]
    except (ValueError, RecursionError):
        return ""
