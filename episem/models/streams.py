"""Joins a stream's events into the reply that would have come in one piece. Only its last event makes it whole.

The SDKs' own helpers are not used, because they complete arguments that were cut off.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from episem.models.conversation import no_reply
from episem.models.failures import Kind, ServerError
from episem_tasks import jsontext

DONE = "[DONE]"
# A chat server may repeat these in every chunk. All other text comes in pieces.
_SENT_WHOLE = ("role", "id", "type", "name", "format", "finish_reason", "native_finish_reason")


class Stream(ABC):
    def __init__(self) -> None:
        self.usage: Any = None
        """As far as it is known, for a stream that breaks."""
        self._reply: dict[str, Any] = {}
        self._has_ended = False

    def add(self, event: Any) -> None:
        if isinstance(event, dict) and (event.get("error") or "error" in (event.get("type"), event.get("object"))):
            raise no_reply(event)
        try:
            self._add(event)
        except (AttributeError, LookupError, TypeError):
            raise ServerError(Kind.TRANSIENT, "the stream holds an event that makes no sense") from None

    def whole(self) -> dict[str, Any]:
        if not self._has_ended:
            raise ServerError(Kind.TRANSIENT, "the stream broke off before its end")
        return self._reply | {"usage": self.usage}

    @abstractmethod
    def _add(self, event: Any) -> None: ...


class ChatStream(Stream):
    def _add(self, event: Any) -> None:
        if event == DONE:
            self._has_ended = True
            for choice in self._reply.get("choices", ()):
                choice["message"] = choice.pop("delta", {})
                for call in choice["message"].get("tool_calls") or ():
                    call.pop("index", None)
            return
        self.usage = event.get("usage") or self.usage
        self._reply["model"] = event.get("model") or self._reply.get("model")
        _extend(self._reply, {"choices": [{"index": 0} | choice for choice in event.get("choices") or ()]})


def _extend(whole: dict[str, Any], piece: dict[str, Any]) -> None:
    for name, more in piece.items():
        so_far = whole.get(name)
        if isinstance(more, list):
            whole[name] = items = so_far if isinstance(so_far, list) else []
            for item in more:
                if (begun := _continued(items, item, name)) is None:
                    items.append(item)
                else:
                    _extend(begun, item)
        elif isinstance(more, dict) and isinstance(so_far, dict):
            _extend(so_far, more)
        elif isinstance(more, str) and isinstance(so_far, str) and name not in _SENT_WHOLE:
            whole[name] += more
        elif more or so_far is None:
            whole[name] = more


def _continued(items: list[Any], item: Any, name: str) -> dict[str, Any] | None:
    """The item of which this is a further piece. Some servers give every call the same index, or none."""
    if not isinstance(item, dict) or ("index" not in item and name != "tool_calls"):
        return None
    last = next((each for each in reversed(items) if each.get("index") == item.get("index")), None)
    is_another = last and any(item.get(key) and last.get(key) and item[key] != last[key] for key in ("id", "type"))
    return None if is_another else last


class ResponsesStream(Stream):
    def _add(self, event: Any) -> None:
        if event != DONE and event["type"] in ("response.completed", "response.incomplete", "response.failed"):
            self._reply, self.usage, self._has_ended = event["response"], event["response"].get("usage"), True


class MessagesStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, dict[str, Any]] = {}

    def _add(self, event: Any) -> None:
        match event["type"]:
            case "message_start":
                self._reply, self.usage = dict(event["message"]), event["message"].get("usage")
            case "content_block_start":
                self._blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta":
                block = self._blocks[event["index"]]
                for name in {"text", "thinking", "signature", "partial_json"} & event["delta"].keys():
                    block[name] = (block.get(name) or "") + event["delta"][name]
            case "message_delta":
                counts = {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
                self._reply, self.usage = self._reply | event["delta"], (self.usage or {}) | counts
            case "message_stop":
                self._reply["content"] = [_with_input(self._blocks[index]) for index in sorted(self._blocks)]
                self._has_ended = bool(self._reply.get("stop_reason"))


def _with_input(block: dict[str, Any]) -> dict[str, Any]:
    """Arguments that are no JSON stay as text."""
    if written := block.pop("partial_json", ""):
        block["input"] = written
        with suppress(ValueError):
            block["input"] = jsontext.parse(written)
    return block


class GeminiStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._parts: list[dict[str, Any]] = []

    def _add(self, event: Any) -> None:
        self.usage = event.get("usage") or self.usage
        self._reply |= {name: event[name] for name in ("model", "prompt_feedback") if name in event}
        self._has_ended |= "block_reason" in event.get("prompt_feedback", {})
        for candidate in event.get("candidates", [])[:1]:
            for part in candidate.get("content", {}).get("parts", ()):
                self._add_part(part)
            if "finish_reason" in candidate:
                self._reply["candidates"] = [candidate | {"content": {"parts": self._parts}}]
                self._has_ended = True

    def _add_part(self, part: dict[str, Any]) -> None:
        """A part with a signature must stay apart."""
        last = self._parts[-1] if self._parts else {}
        if (
            "text" in part
            and part.keys() <= {"text", "thought"}
            and part | {"text": ""} == last | {"text": ""}
            and last
        ):
            last["text"] += part["text"]
        elif part != {"text": ""}:
            self._parts.append(dict(part))


STREAMS: dict[str, type[Stream]] = {
    "chat": ChatStream,
    "responses": ResponsesStream,
    "anthropic": MessagesStream,
    "gemini": GeminiStream,
}


def events_in(text: str) -> Iterator[Any]:
    """Of server-sent events, as far as they are whole."""
    for event in re.sub(r"\r\n?", "\n", text).split("\n\n"):
        if data := "\n".join(line[5:].strip() for line in event.split("\n") if line.startswith("data:")):
            try:
                yield data if data == DONE else jsontext.parse(data)
            except ValueError:
                return
