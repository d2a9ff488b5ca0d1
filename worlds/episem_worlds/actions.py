"""Reads an environment's action: calls, an assistant's message or a model's text, as JSON text or Python objects."""

import json
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

from episem_tasks import jsontext
from episem_worlds.repairs import CallReader
from episem_worlds.session import Attempt, Move
from episem_worlds.text_calls import calls_in_text

_UNREADABLE = "{unreadable}"
_HOLDERS = (
    "choices",
    "message",
    "output",
    "content",
    "parts",
    "tool_calls",
    "function",
    "function_call",
    "functionCall",
)
"""The keys under which the APIs and trainers put a reply's words and calls."""
_ARGUMENTS = ("arguments", "input", "args", "parameters")


def read_action(action: Any, tools: Sequence[dict[str, Any]] = ()) -> Move:
    """`tools` are those on offer, by which a call is repaired as the runner would."""
    reader, text = CallReader(list(tools)), action if isinstance(action, str) else _as_text(action)
    try:
        value = jsontext.parse(text)
    except ValueError:
        value = None
    parts = list(_parts(value)) if isinstance(value, dict | list) else []
    calls = [_attempt(reader, part) for part in parts if isinstance(part, dict)]
    said = "".join(part for part in parts if isinstance(part, str)) if calls or _is_a_message(value) else text
    return Move(calls or calls_in_text(reader, said, []), said)


def _is_a_message(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_a_message, value))
    return isinstance(value, dict) and not value.keys().isdisjoint(("role", "choices", "output", "tool_calls"))


def _parts(value: Any) -> Iterator[str | dict[str, Any]]:
    """The words and the calls, in order. Reasoning is neither."""
    if isinstance(value, list):
        for item in value:
            yield from _parts(item)
    elif isinstance(value, str):
        yield value
    elif not isinstance(value, dict) or value.get("role") not in (None, "assistant", "model"):
        return
    elif isinstance(value.get("name"), str) and ("role" not in value or "arguments" in value):
        yield value
    elif value.get("type") != "reasoning" and not value.get("thought"):
        yield from _parts([value.get(key) for key in ("text", *_HOLDERS)])


def _attempt(reader: CallReader, call: dict[str, Any]) -> Attempt:
    name = reader.name(call["name"], [])
    return Attempt(name, reader.arguments(name, next((call[key] for key in _ARGUMENTS if key in call), None), []))


def read_attempt(name: Any, arguments: Any) -> Attempt:
    """One call from Python, with its arguments as objects or as JSON text."""
    name = name if isinstance(name, str) else ""
    return Attempt(name, _arguments(arguments if isinstance(arguments, str | None) else _as_text(arguments)))


def _as_text(action: Any) -> str:
    try:
        return "" if action is None else json.dumps(action, default=_plain)
    except (TypeError, ValueError, RecursionError):
        return _UNREADABLE


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError


def _arguments(value: Any) -> Any:
    if isinstance(value, str):
        try:
            return jsontext.parse(value)
        except ValueError:
            return value
    return {} if value is None else value
