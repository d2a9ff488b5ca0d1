"""Turns one message of each format into chat messages. What is not known is passed on, for the reader to refuse."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, Literal

from episem.traces.trace import BrokenTraceError, reply_text
from episem_tasks.errors import shorten

Json = dict[str, Any]
Piece = tuple[Literal["part", "call", "reply"], Any]

_CAMEL_CASE = {"toolCalls": "tool_calls", "toolCallId": "tool_call_id", "toolName": "name", "isError": "is_error"}
_GEMINI_LABELS = ("thought", "thoughtsignature", "videometadata", "mediaresolution")
_RESULT_KEYS = ("output", "outputs", "result", "results")


def from_tau_bench(message: Json) -> Iterator[Json]:
    yield message | {"is_error": str(message.get("content")).startswith("Error:")}


def from_agentdojo(message: Json) -> Iterator[Json]:
    chat = dict(message)
    if isinstance(chat.get("content"), list):
        chat["content"] = [_text_in_content(part) for part in chat["content"]]
    if isinstance(chat.get("tool_calls"), list):
        chat["tool_calls"] = [_renamed(call, {"function": "name"}) for call in chat["tool_calls"]]
    if chat.get("role") == "tool":
        name = fields_of(chat.pop("tool_call", None)).get("function")
        chat |= _reply(chat.get("tool_call_id"), chat.get("error") or chat.get("content"), chat.get("error"), name)
    yield chat


def from_camel_case(message: Json) -> Iterator[Json]:
    chat = _renamed(message, _CAMEL_CASE)
    if isinstance(calls := chat.get("tool_calls"), list):
        chat["tool_calls"] = [_renamed(call, {"toolCallId": "id", "toolName": "name"}) for call in calls]
    yield chat


def from_responses(item: Json) -> Iterator[Json]:
    kind, call_id = kind_of(item), item.get("call_id") or item.get("id")
    failed = item.get("error") or item.get("status") == "failed"
    if kind.endswith("_call_output"):
        yield _reply(call_id, item.get("output"), failed)
    elif kind.endswith("_call"):
        # A built-in tool has no name, and spreads its arguments over the item.
        sent = _without(item, "type", "id", "call_id", "name", "status", "error", *_RESULT_KEYS)
        arguments = sent.get("arguments", sent.get("input", sent))
        call = {"id": call_id, "name": item.get("name") or kind.removesuffix("_call"), "arguments": arguments}
        yield {"role": item.get("role", "assistant"), "tool_calls": [call]}
        if result := next((item[key] for key in ("error", *_RESULT_KEYS) if item.get(key)), None):
            yield _reply(call_id, result, failed)
    elif "role" in item:
        yield item
    elif kind not in ("reasoning", "mcp_list_tools"):
        raise BrokenTraceError(f"is a {shorten(kind)!r} item, which is not read and might be a call")


def from_anthropic(message: Json) -> Iterator[Json]:
    return _split(message, "content", _anthropic_block)


def _anthropic_block(block: Json) -> Iterator[Piece]:
    kind, content = kind_of(block), block.get("content")
    if kind.endswith("tool_use"):
        yield "call", block
    elif kind.endswith("tool_result"):
        failed = block.get("is_error") or kind_of(content).endswith("_error")
        if isinstance(content, list):
            content = ["[image not shown]" if kind_of(part) == "image" else part for part in content]
        rest = _without(block, "type", "caller")
        yield "reply", rest | _reply(block.get("tool_use_id"), content, failed)
    else:
        yield "part", block


def from_inspect(message: Json) -> Iterator[Json]:
    return _split(message, "content", _inspect_part)


def _inspect_part(part: Json) -> Iterator[Piece]:
    if kind_of(part) == "tool_use":
        yield "call", part | {"name": part.get("name") or part.get("tool_type")}
        yield "reply", _reply(part.get("id"), part.get("error") or part.get("result"), part.get("error"))
    else:
        yield "part", part


def from_gemini(message: Json) -> Iterator[Json]:
    return _split(message | {"role": message.get("role") or "user"}, "parts", _gemini_part)


def _gemini_part(part: Json) -> Iterator[Piece]:
    for key, value in part.items():
        # The REST API spells its keys in camel case, and the Python SDK in snake case.
        kind, fields = key.replace("_", "").lower(), fields_of(value)
        if value is None or kind in _GEMINI_LABELS:
            continue
        if kind == "text":
            yield "part", {"type": "thinking" if part.get("thought") else "text", "text": value}
        elif kind in ("inlinedata", "filedata"):
            yield "part", {"type": "file"}
        elif kind == "functioncall":
            yield "call", value
        elif kind == "functionresponse" and "response" in fields:
            failed = fields_of(fields["response"]).get("error")
            yield "reply", _reply(fields.get("id"), fields["response"], failed, fields.get("name"))
        elif kind == "executablecode":
            yield "call", {"name": "code_execution", "arguments": value}
        elif kind == "codeexecutionresult":
            yield "reply", _reply(None, fields.get("output"), fields.get("outcome") != "OUTCOME_OK", "code_execution")
        else:
            raise BrokenTraceError(f"has a {shorten(key)!r} part, which is not read and might be a call")


def from_telemetry(message: Json) -> Iterator[Json]:
    return _split(message, "parts", _telemetry_part)


def _telemetry_part(part: Json) -> Iterator[Piece]:
    kind = kind_of(part)
    result = next((key for key in ("response", "result", kind) if key in part), None)
    if kind in ("tool_call", "server_tool_call"):
        yield "call", _renamed(part, {"server_tool_call": "arguments"})
    elif kind in ("tool_call_response", "server_tool_call_response") and result:
        yield "reply", _without(part, result) | _reply(part.get("id"), part[result], False, part.get("name"))
    else:
        yield "part", {"type": "file"} if kind in ("blob", "uri") else _text_in_content(part)


def _split(message: Json, key: str, read: Callable[[Json], Iterable[Piece]]) -> Iterator[Json]:
    """A reply among the parts ends a message, so what the agent says after it is a later step."""
    if not (parts := message.get(key)) or not isinstance(parts, list | dict):
        yield message
        return
    pieces: list[Piece] = [("part", each) for each in listed(message.get("content") if key != "content" else None)]
    for part in listed(parts):
        pieces += read(part) if isinstance(part, dict) else [("part", part)]
    if key == "content" and all(kind == "part" for kind, _ in pieces):
        yield message
        return
    pieces += [("call", call) for call in (*listed(message.get("tool_calls")), *listed(message.get("function_call")))]
    rest = _without(message, key, "content", "tool_calls", "function_call")
    for are_replies, group in groupby(pieces, lambda piece: piece[0] == "reply"):
        run = list(group)
        if are_replies:
            yield from (rest | reply for _, reply in run)
        else:
            content, calls = ([value for kind, value in run if kind == wanted] for wanted in ("part", "call"))
            yield rest | {"content": content, "tool_calls": calls}
    if not pieces:
        yield rest | {"content": ""}


def _reply(call_id: Any, content: Any, failed: Any, name: Any = None) -> Json:
    text = reply_text(content)
    text = f"Error: {text}" if failed and not text.startswith("Error") else text
    return {"role": "tool", "tool_call_id": call_id, "name": name, "content": text, "is_error": bool(failed)}


def _text_in_content(part: Any) -> Any:
    return _renamed(part, {"content": "text"}) if kind_of(part) == "text" else part


def _renamed(value: Any, names: dict[str, str]) -> Any:
    """A key keeps its name if the new one is taken, so that neither value is lost."""
    if not isinstance(value, dict):
        return value
    free = {old: new for old, new in names.items() if old in value and not value.get(new)}
    return _without(value, *free) | {new: value[old] for old, new in free.items()}


def _without(fields: Json, *keys: str) -> Json:
    return {key: value for key, value in fields.items() if key not in keys}


def fields_of(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def kind_of(value: Any) -> str:
    return str(fields_of(value).get("type") or "")


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
