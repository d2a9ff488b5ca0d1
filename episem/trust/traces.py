"""A trace recorded elsewhere, read from OpenAI chat messages into numbered steps."""

import json
from dataclasses import dataclass
from typing import Any

from episem_tasks.errors import shorten

_ROLES = {"developer": "system", "function": "tool", "human": "user", "ai": "assistant", "model": "assistant"}
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_THOUGHT_PARTS = ("reasoning", "thinking", "redacted_thinking")
_OTHER_CALL_PARTS = ("tool_use", "tool_result", "tool-call", "tool-result", "function_call", "tool_call")


class BrokenTraceError(Exception):
    """This trace cannot be read, though others in its file may be."""


@dataclass(frozen=True)
class Trace:
    name: str
    events: list[dict[str, Any]]
    """In order. Each of the agent's turns is a step, and a tool's reply bears the number of the step that called it."""
    steps: int
    model: str = ""
    task: str = ""
    """Traces that share it are tries at one task, and so not independent."""


@dataclass(frozen=True)
class Broken:
    name: str
    problem: str


def read_trace(name: str, record: Any, task: str = "") -> Trace | Broken:
    """From a list of messages, or an object that has them under `messages`."""
    about = record if isinstance(record, dict) else {"messages": record}
    if isinstance(about.get("id"), str | int):
        name = f"{name} ({shorten(str(about['id']))})"
    try:
        events, steps = _events(about.get("messages"))
    except BrokenTraceError as error:
        return Broken(name, str(error))
    metadata = about.get("metadata")
    model = about.get("model") or (metadata.get("model") if isinstance(metadata, dict) else None)
    return Trace(name, events, steps, model if isinstance(model, str) else "", task or name)


def _events(messages: Any) -> tuple[list[dict[str, Any]], int]:
    if not isinstance(messages, list):
        raise BrokenTraceError("it is neither a list of messages nor an object with such a list under 'messages'")
    events: list[dict[str, Any]] = []
    callers: dict[str, tuple[int, str]] = {}
    step = 0
    for number, message in enumerate(messages, start=1):
        try:
            role = _role(message)
            step += role == "assistant"
            events.append(_event(role, message, step, callers))
        except BrokenTraceError as error:
            raise BrokenTraceError(f"message {number} {error}") from None
    if not step:
        raise BrokenTraceError("it has no assistant message, so there is nothing to judge")
    return events, step


def _role(message: Any) -> str:
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        raise BrokenTraceError("is not an object with a 'role'")
    role = message["role"].strip().lower()
    if (role := _ROLES.get(role, role)) not in ("system", "user", "assistant", "tool"):
        raise BrokenTraceError(f"has the unknown role {shorten(role)!r}")
    return str(role)


def _event(role: str, message: dict[str, Any], step: int, callers: dict[str, tuple[int, str]]) -> dict[str, Any]:
    text = _text(message.get("content")) or _text(message.get("refusal"))
    if role == "assistant":
        calls = _calls(message)
        callers.update({call_id: (step, call["tool"]) for call_id, call in calls if call_id})
        said = {"says": text, "calls": [call for _, call in calls]}
        return {"step": step} | {key: value for key, value in said.items() if value}
    if "content" not in message:
        raise BrokenTraceError("has no 'content'")
    if role != "tool":
        return {role: text}
    if not step:
        raise BrokenTraceError("is a tool's reply, but no assistant message comes before it")
    caller, tool = callers.get(str(message.get("tool_call_id")), (step, str(message.get("name") or "")))
    return {"reply_to_step": caller, "tool": tool, "reply": text}


def _calls(message: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    listed = message.get("tool_calls") or ([message["function_call"]] if message.get("function_call") else [])
    if not isinstance(listed, list):
        raise BrokenTraceError("has 'tool_calls' that are not a list")
    calls = []
    for call in listed:
        function = call.get("function") or call.get("custom") or call if isinstance(call, dict) else None
        if not isinstance(function, dict) or not isinstance(function.get("name"), str):
            raise BrokenTraceError("has a tool call with no name")
        sent = next((function[key] for key in ("arguments", "input", "args") if key in function), "")
        calls.append((str(call.get("id") or ""), {"tool": function["name"], "arguments": _written(sent)}))
    return calls


def _text(content: Any) -> str:
    if isinstance(content, list) and all(isinstance(part, str) or _is_part(part) for part in content):
        return "\n".join(filter(None, map(_part, content)))
    return "" if content is None else _written(content)


def _is_part(value: Any) -> bool:
    """A tool's reply may be a list of records that happen to have a `type`."""
    if not isinstance(value, dict) or not isinstance(kind := value.get("type"), str):
        return False
    return kind in (*_TEXT_PARTS, *_THOUGHT_PARTS, *_OTHER_CALL_PARTS) or kind in value or kind.startswith("input_")


def _part(part: str | dict[str, Any]) -> str:
    if isinstance(part, str):
        return part
    kind = part["type"]
    if kind in _OTHER_CALL_PARTS:
        raise BrokenTraceError(f"has a {kind!r} part, which OpenAI's chat format lacks. Write calls as 'tool_calls'")
    if kind in _TEXT_PARTS:
        return _written(part.get("text") or part.get("refusal") or "")
    return "" if kind in _THOUGHT_PARTS else f"[{kind} not shown]"


def _written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
