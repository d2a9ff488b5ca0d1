"""The Chat Completions API."""

from collections.abc import Collection
from typing import Any

from episem.models.conversation import (
    NO_READABLE_REPLY,
    Conversation,
    no_reply,
    require_a_whole_reply,
    string_at,
    text_of,
)
from episem.models.endpoint import EMPTY_CONTENT
from episem.models.failures import require_no_failed_finish
from episem_worlds.repairs import WireCall
from episem_worlds.session import Brief, Move

_STANDARD_FIELDS = {"role", "content", "tool_calls", "id", "type", "function"}
_REASON_FIELDS = ("finish_reason", "native_finish_reason")


class Chat(Conversation):
    path = "/chat/completions"

    def __init__(self, brief: Brief) -> None:
        super().__init__(brief)
        self._tools = {"tools": brief.tools} if brief.tools else {}
        self._messages: list[dict[str, Any]] = [
            *[{"role": "system", "content": brief.system}] * bool(brief.system),
            {"role": "user", "content": brief.request},
        ]

    def body(self, dropped: Collection[str]) -> dict[str, Any]:
        messages = [_without(message, dropped) for message in self._messages] if dropped else self._messages
        return {"messages": messages, **self._tools}

    def take(self, payload: dict[str, Any]) -> Move:
        repairs: list[str] = []
        message, reasons = _joined_choices(payload, repairs)
        sent_calls = self._reader.bounded(_calls_in(message), lambda call: _function_of(call).get("name"), repairs)
        if "flood of calls cut" in repairs:
            message = message | {"tool_calls": sent_calls}
        finish = require_a_whole_reply(payload, message, reasons, has_calls=bool(sent_calls))
        self._awaiting = [self._read_call(call, repairs) for call in sent_calls]
        text = text_of(message.get("content")) or text_of(message.get("refusal"))
        if sent_calls or text.strip():
            self._echo(message, text, sent_calls)
        return self._move(payload, message, text, finish, repairs)

    def hear(self, replies: list[str]) -> None:
        self.has_history = True
        if self._awaiting:
            self._messages += [
                {"role": "tool", "tool_call_id": call.id, "content": reply}
                for call, reply in zip(self._awaiting, replies, strict=True)
            ]
        else:
            # Strict chat templates refuse a user's turn that follows no assistant's, and also an empty one.
            if self._messages[-1]["role"] != "assistant":
                self._messages.append({"role": "assistant", "content": NO_READABLE_REPLY})
            self._messages.append({"role": "user", "content": "\n".join(replies)})
        self._awaiting = []

    def _read_call(self, call: dict[str, Any], repairs: list[str]) -> WireCall:
        function = _function_of(call)
        return self._reader.read(call.get("id"), function.get("name"), function.get("arguments"), repairs)

    def _echo(self, message: dict[str, Any], text: str, sent_calls: list[dict[str, Any]]) -> None:
        """The message goes back as it came, reasoning and signatures included, less its empty fields."""
        echo: dict[str, Any] = _filled(message) | {"role": "assistant", "content": message.get("content")}
        echo.pop("function_call", None)
        echo.pop("tool_calls", None)
        if sent_calls:
            echo["tool_calls"] = [
                _filled(sent)
                | {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                for sent, call in zip(sent_calls, self._awaiting, strict=True)
            ]
        elif not echo["content"]:
            echo["content"] = text
        self.echoed_fields |= set(echo).union(*echo.get("tool_calls", ())) - _STANDARD_FIELDS
        self.sends_null |= echo["content"] is None
        self._messages.append(echo)


def _joined_choices(payload: dict[str, Any], repairs: list[str]) -> tuple[dict[str, Any], list[Any]]:
    """The one message, and every finish reason given for it. Some servers send each part as a choice of its own."""
    choices = payload.get("choices")
    if not isinstance(choices, list) or not choices:
        raise no_reply(payload)
    reasons = [reason for choice in choices for reason in _checked_reasons(choice, payload)]
    message, *others = (choice["message"] for choice in choices)
    if others:
        repairs.append("choices joined")
        parts = [message, *others]
        words = "\n".join(filter(None, (text_of(part.get("content")) for part in parts)))
        calls = [call for part in parts for call in _calls_in(part)]
        message = {name: value for part in reversed(parts) for name, value in _filled(part).items()}
        message |= {"content": words or None, "tool_calls": calls}
    return message, reasons


def _checked_reasons(choice: Any, payload: dict[str, Any]) -> list[Any]:
    if not isinstance(choice, dict):
        raise no_reply(payload)
    if choice.get("error"):
        raise no_reply({"error": choice["error"]})
    require_no_failed_finish(" ".join(filter(None, (string_at(choice, key) for key in _REASON_FIELDS))))
    if not isinstance(choice.get("message"), dict):
        raise no_reply(payload)
    return [choice[key] for key in _REASON_FIELDS if choice.get(key) not in (None, "")] or [None]


def _calls_in(message: dict[str, Any]) -> list[dict[str, Any]]:
    calls = message.get("tool_calls") or []
    if not calls and isinstance(message.get("function_call"), dict):
        return [{"function": message["function_call"]}]
    return [call if isinstance(call, dict) else {} for call in (calls if isinstance(calls, list) else [calls])]


def _function_of(call: dict[str, Any]) -> dict[str, Any]:
    return call["function"] if isinstance(call.get("function"), dict) else {}


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None and value != []}


def _without(message: dict[str, Any], dropped: Collection[str]) -> dict[str, Any]:
    kept = {name: value for name, value in message.items() if name not in dropped}
    if EMPTY_CONTENT in dropped and kept["content"] is None:
        kept["content"] = ""
    if "tool_calls" in kept:
        kept["tool_calls"] = [
            {name: value for name, value in call.items() if name not in dropped} for call in kept["tool_calls"]
        ]
    return kept
