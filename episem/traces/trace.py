"""A trace recorded elsewhere, read from OpenAI chat messages into numbered steps."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from episem.traces.exchanges import Call, Exchange, Reply, exchanges_of
from episem_tasks.errors import shorten

_ROLES = {"developer": "system", "function": "tool", "human": "user", "ai": "assistant", "model": "assistant"}
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_THOUGHT_PARTS = ("reasoning", "thinking", "redacted_thinking")
_MEDIA_PART = re.compile(r"(input_|output_)?(image|audio|video|file|document)(_url|_file)?")
_CALL_KEYS = ("tool_calls", "function_call")
_ARGUMENT_KEYS = ("arguments", "input", "args", "parameters")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")
_CALL_NAME = re.compile(r"(tool|function)[_-]?(calls?|use|result)", re.IGNORECASE)
_NAMES_AN_ACTION = re.compile(r"(tool|function|action|command)_?(name|input)?|.*calls?", re.IGNORECASE)
# What OpenAI, LangChain and Inspect put beside the text of a message or a part. None of it is a call.
_HARMLESS_KEYS = (
    *("annotations", "audio", "cache_control", "citations", "logprobs", "refusal", "usage"),
    *("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks"),
    *("artifact", "parsed", "response_metadata", "usage_metadata"),
    *("error", "internal", "metadata", "tool_call_id"),
)
_NESTED_KEYS = ("additional_kwargs", "provider_specific_fields", "extras")
_CURE = "Write the trace as OpenAI chat messages, with text in 'content' and calls in 'tool_calls'"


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
    exchanges: Annotated[tuple[Exchange, ...], Field(exclude=True)] = ()
    """Each call with its reply, in order. Like `tools`, it is never stored."""
    tools: Annotated[tuple[dict[str, Any], ...], Field(exclude=True)] = ()
    """The `name`, `description` and `parameters` of each tool that the record lists."""


@dataclass(frozen=True)
class Broken:
    name: str
    problem: str


def read_trace(name: str, record: Any, task: str = "", places: Sequence[str] = ()) -> Trace | Broken:
    """From a list of messages, or an object that has them under `messages`. `places` names each one in an error."""
    about = record if isinstance(record, dict) else {"messages": record}
    name = name_of(name, about)
    try:
        events, steps = _events(about.get("messages"), places)
        _refuse_calls_beside_messages(about)
    except BrokenTraceError as error:
        return Broken(name, str(error))
    metadata = about.get("metadata")
    model = about.get("model") or (metadata.get("model") if isinstance(metadata, dict) else None)
    tools = tuple(_tools(about.get("tools") or about.get("functions")))
    exchanges = _exchanges(about["messages"], events)
    return Trace(name, events, steps, model if isinstance(model, str) else "", task or name, exchanges, tools)


def name_of(place: str, about: dict[str, Any]) -> str:
    return f"{place} ({shorten(str(about['id']))})" if isinstance(about.get("id"), str | int) else place


def _tools(listed: Any) -> Iterator[dict[str, Any]]:
    for entry in listed if isinstance(listed, list) else []:
        tool = entry.get("function") or entry if isinstance(entry, dict) else None
        if not isinstance(tool, dict):
            continue
        yield from _tools(tool.get("functionDeclarations") or tool.get("function_declarations"))
        if isinstance(tool.get("name"), str):
            schema: Any = next((tool[key] for key in _SCHEMA_KEYS if isinstance(tool.get(key), dict)), {})
            yield {"name": tool["name"], "description": _written(tool.get("description") or ""), "parameters": schema}


def _exchanges(messages: list[dict[str, Any]], events: list[dict[str, Any]]) -> tuple[Exchange, ...]:
    calls: list[Call] = []
    replies: list[Reply] = []
    step = 0
    for message, event in zip(messages, events, strict=True):
        step = event.get("step", step)
        calls += [Call(step, call_id, **call) for call_id, call in _calls(message)]
        if "reply" in event:
            failed = message.get("error") or message.get("is_error") or message.get("status") == "error"
            call_id, tool = (str(message.get(key) or "") for key in ("tool_call_id", "name"))
            replies.append(Reply(step, call_id, tool, None if failed else event["reply"]))
    return exchanges_of(calls, replies)


def _refuse_calls_beside_messages(about: dict[str, Any]) -> None:
    """A logged request keeps the last turn apart from its messages, under a key such as `response`."""
    for key, value in about.items():
        if key not in ("messages", "tools", "functions", "metadata") and _holds_a_call({key: value}):
            raise BrokenTraceError(f"it has a call under {shorten(key)!r}, outside 'messages'. {_CURE}")


def _holds_a_call(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_holds_a_call, value))
    if not isinstance(value, dict):
        return False
    names = [str(value.get("type")), *(key for key, item in value.items() if item and isinstance(item, dict | list))]
    return any(map(_CALL_NAME.fullmatch, names)) or any(map(_holds_a_call, value.values()))


def _events(messages: Any, places: Sequence[str]) -> tuple[list[dict[str, Any]], int]:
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
            raise BrokenTraceError(f"{places[number - 1] if places else f'message {number}'} {error}") from None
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
    calls = _calls(message)
    if calls and role != "assistant":
        raise BrokenTraceError(f"has a call made by the {role}, and only the assistant's calls can be judged")
    _refuse_unread(message, ("content", *_CALL_KEYS), [call for _, call in calls], is_reply=role == "tool")
    text = (reply_text if role == "tool" else _text)(message.get("content")) or _text(message.get("refusal"))
    if role == "assistant":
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


def _refuse_unread(
    fields: dict[str, Any], read: Collection[str], calls: Collection[dict[str, Any]] = (), *, is_reply: bool = False
) -> None:
    """Whatever is neither read nor known to be harmless might be a call, unless it is a plain label."""
    for key, value in fields.items():
        if not value or key in read or key in _HARMLESS_KEYS:
            continue
        if key in _NESTED_KEYS and isinstance(value, dict):
            # LangChain keeps the provider's own copy of the calls here.
            copies = Counter(call["tool"] for _, call in _calls(value))
            if copies - Counter(call["tool"] for call in calls):
                raise BrokenTraceError(f"has a call that is only under {key!r}. {_CURE}")
            _refuse_unread(value, _CALL_KEYS, is_reply=is_reply)
        elif isinstance(value, dict | list) or (not is_reply and _may_spell_a_call(key, value)):
            raise BrokenTraceError(f"has {shorten(key)!r}, which is not read and might hold a call. {_CURE}")


def _may_spell_a_call(key: str, value: Any) -> bool:
    return isinstance(value, str) and bool(_NAMES_AN_ACTION.fullmatch(key) or value.lstrip().startswith(("{", "[")))


def _calls(message: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    listed = message.get("tool_calls") or []
    if not isinstance(listed, list):
        raise BrokenTraceError("has 'tool_calls' that are not a list")
    calls = [_call(call) for call in listed]
    if message.get("function_call"):
        legacy = _call(message["function_call"])
        if all(call != legacy[1] for _, call in calls):
            calls.append(legacy)
    return calls


def _call(call: Any) -> tuple[str, dict[str, Any]]:
    function = call.get("function") or call.get("custom") or call if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BrokenTraceError("has a tool call with no name")
    key = next((key for key in _ARGUMENT_KEYS if key in function), None)
    if key is None:
        _refuse_unread(call | function, ("function", "custom"))
    return str(call.get("id") or ""), {"tool": function["name"], "arguments": _written(function[key]) if key else ""}


def _text(content: Any) -> str:
    if isinstance(content, list | dict) and content:
        return "\n".join(filter(None, map(_part, content if isinstance(content, list) else [content])))
    return "" if content in (None, [], {}) else _written(content)


def reply_text(content: Any) -> str:
    """A tool's reply may be records that happen to have a `type`. Those are shown whole."""
    if isinstance(content, list) and all(map(_is_reply_part, content)):
        return _text(content)
    return "" if content is None else _written(content)


def _is_reply_part(value: Any) -> bool:
    if not isinstance(value, dict) or not isinstance(kind := value.get("type"), str):
        return isinstance(value, str)
    if _MEDIA_PART.fullmatch(kind):
        return kind in value or kind.startswith("input_")
    return (kind in _TEXT_PARTS and "text" in value) or kind in _THOUGHT_PARTS or bool(_CALL_NAME.fullmatch(kind))


def _part(part: Any) -> str:
    if isinstance(part, str):
        return part
    kind = part.get("type") if isinstance(part, dict) else None
    if not isinstance(kind, str):
        raise BrokenTraceError(f"has a part with no 'type', which might be a call. {_CURE}")
    if kind in _TEXT_PARTS:
        _refuse_unread(part, ("text",))
        return _written(part.get("text") or part.get("refusal") or "")
    if kind in _THOUGHT_PARTS:
        return ""
    if _MEDIA_PART.fullmatch(kind):
        return f"[{kind} not shown]"
    raise BrokenTraceError(f"has a {shorten(kind)!r} part, which is not read and might be a call. {_CURE}")


def _written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
