"""One episode's history as Inspect's messages."""

import json
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageTool,
    ChatMessageUser,
    ModelOutput,
    ModelUsage,
)
from inspect_ai.tool import ToolCall, ToolInfo

from episem.models.conversation import Conversation
from episem.models.repairs import CallReader, WireCall
from episem_tasks.episode import Response
from episem_worlds.session import Brief, Move


class InspectConversation(Conversation):
    def __init__(self, brief: Brief) -> None:
        super().__init__()
        # Descriptions only: the world runs the calls, so Inspect never checks or answers one.
        self._tools = [_tool_info(tool["function"]) for tool in brief.tools]
        self._reader = CallReader(brief.tools)
        self._awaiting: list[WireCall] = []
        self._messages: list[ChatMessage] = [
            ChatMessageSystem(content=brief.system),
            ChatMessageUser(content=brief.request),
        ]

    def body(self, dropped: Collection[str]) -> dict[str, Any]:
        """The arguments of `Model.generate`."""
        return {"input": list(self._messages), "tools": self._tools}

    def take(self, payload: dict[str, Any]) -> Move:
        output: ModelOutput = payload["output"]
        message, repairs = output.message, list[str]()
        # Some servers send the words and the call as two choices.
        sent = [call for choice in output.choices for call in choice.message.tool_calls or ()]
        sent = self._reader.bounded(sent, lambda call: call.function, repairs)
        self._awaiting = [self._read_call(call, repairs) for call in sent]
        if sent or message.text.strip():
            calls = [replace(old, id=new.id, function=new.name) for old, new in zip(sent, self._awaiting, strict=True)]
            self._messages.append(message.model_copy(update={"tool_calls": calls or None}))
        response = Response(
            message=message.model_dump(mode="json", exclude_none=True),
            model=output.model,
            finish_reason=output.stop_reason,
            repairs=tuple(repairs),
            **tokens_of(output.usage),
        )
        return Move([call.attempt for call in self._awaiting], message.text, response)

    def hear(self, replies: list[str]) -> None:
        if self._awaiting:
            self._messages += [
                ChatMessageTool(content=reply, tool_call_id=call.id, function=call.name)
                for call, reply in zip(self._awaiting, replies, strict=True)
            ]
        else:
            if self._messages[-1].role != "assistant":
                self._messages.append(ChatMessageAssistant(content="(no readable reply)"))
            self._messages.append(ChatMessageUser(content="\n".join(replies)))
        self._awaiting = []

    def _read_call(self, call: ToolCall, repairs: list[str]) -> WireCall:
        # Of arguments that it could not parse, Inspect keeps only its complaint, which is no JSON either.
        return self._reader.read(call.id, call.function, call.parse_error or json.dumps(call.arguments), repairs)


def _tool_info(function: dict[str, Any]) -> ToolInfo:
    """Inspect would otherwise add `additionalProperties`, and the model would read other schemas than ours."""
    return ToolInfo.model_validate(function | {"parameters": {"additionalProperties": None} | function["parameters"]})


def tokens_of(usage: ModelUsage | None) -> dict[str, Any]:
    """Inspect counts cached input apart from the rest."""
    if usage is None:
        return {}
    sent = usage.input_tokens + (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0)
    if not sent:
        return {}
    written = max(usage.output_tokens, usage.total_tokens - sent)
    return {"input_tokens": sent, "output_tokens": written, "reasoning_tokens": usage.reasoning_tokens}
