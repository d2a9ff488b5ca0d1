"""The Responses API, used without server-side state: every output item is sent back."""

from collections.abc import Collection
from typing import Any

from episem.models.conversation import CUT_OFF, Conversation, no_reply, require_a_whole_reply, string_at, text_of
from episem.models.failures import Kind, ServerError
from episem_auditor.finish_reasons import ending_of
from episem_tasks.episode import Response
from episem_tasks.errors import shorten
from episem_worlds.session import Brief, Move

_OPTIONAL_FIELDS = {"status", "encrypted_content", "phase"}


class Responses(Conversation):
    path = "/responses"

    def __init__(self, brief: Brief) -> None:
        super().__init__(brief)
        # Strict mode, the default here, would make every optional argument required.
        tools = [{"type": "function", **tool["function"], "strict": False} for tool in brief.tools]
        self._opening = {"instructions": brief.system, **({"tools": tools} if tools else {})}
        self._items: list[dict[str, Any]] = [{"role": "user", "content": brief.request}]

    def body(self, dropped: Collection[str]) -> dict[str, Any]:
        items = [{name: value for name, value in item.items() if name not in dropped} for item in self._items]
        return {"input": items, **self._opening}

    def take(self, payload: dict[str, Any]) -> Move:
        finish = _finish_reason(payload)
        repairs: list[str] = []
        echo, text = [], ""
        output = self._reader.bounded(
            payload["output"], lambda item: isinstance(item, dict) and item.get("name"), repairs
        )
        for item in output:
            kind = item.get("type") if isinstance(item, dict) else None
            if kind == "function_call":
                written = item.get("arguments") or (CUT_OFF if finish == "length" else None)
                call = self._reader.read(item.get("call_id"), item.get("name"), written, repairs)
                self._awaiting.append(call)
                echo.append(item | {"call_id": call.id, "name": call.name, "arguments": call.arguments})
            elif kind == "reasoning" or (kind == "message" and text_of(item.get("content")).strip()):
                text += text_of(item.get("content")) if kind == "message" else ""
                echo.append(item)
        # Reasoning that nothing follows is refused when it is sent back.
        while echo and echo[-1]["type"] == "reasoning":
            echo.pop()
        self._items += [{name: value for name, value in item.items() if value is not None} for item in echo]
        self.echoed_fields |= _OPTIONAL_FIELDS & set().union(*self._items)
        return self._move(payload, output, text, finish, repairs)

    def as_payload(self, response: Response) -> dict[str, Any]:
        return {"output": response.message, "status": response.finish_reason}

    def hear(self, replies: list[str]) -> None:
        self.has_history = True
        if self._awaiting:
            self._items += [
                {"type": "function_call_output", "call_id": call.id, "output": reply}
                for call, reply in zip(self._awaiting, replies, strict=True)
            ]
        else:
            self._items.append({"role": "user", "content": "\n".join(replies)})
        self._awaiting = []


def _finish_reason(payload: dict[str, Any]) -> str | None:
    status, details = string_at(payload, "status"), payload.get("incomplete_details")
    reason = string_at(details, "reason") if isinstance(details, dict) else None
    if reason == "content_filter":
        raise ServerError(Kind.FILTERED, "the reply is incomplete because of the content filter")
    if not isinstance(payload.get("output"), list) or status in ("failed", "cancelled", "queued", "in_progress"):
        raise no_reply(payload)
    finish = payload.get("status")
    if status == "incomplete":
        if reason is not None and ending_of(reason) != "cut off":
            raise ServerError(Kind.UNKNOWN_ENDING, f"the server cut the reply short ({shorten(reason)!r})")
        finish = "length"
    has_calls = any(isinstance(item, dict) and item.get("type") == "function_call" for item in payload["output"])
    return require_a_whole_reply(payload, payload["output"], [finish], has_calls=has_calls)
