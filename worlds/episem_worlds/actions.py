"""Reads an environment's action: a call or a list of calls, as JSON text or as Python objects."""

import json
from datetime import date
from typing import Any

from episem_tasks import jsontext
from episem_worlds.session import Attempt, Move

_UNREADABLE = "{unreadable}"


def read_action(action: Any) -> Move:
    text = action if isinstance(action, str) else _as_text(action)
    try:
        value = jsontext.parse(text)
    except ValueError:
        return Move(text=text)
    entries = value if isinstance(value, list) else [value]
    # The tools are given in OpenAI's form, so a call may come in it.
    entries = [entry.get("function", entry) if isinstance(entry, dict) else entry for entry in entries]
    if entries and all(isinstance(entry, dict) and isinstance(entry.get("name"), str) for entry in entries):
        return Move([Attempt(entry["name"], _arguments(entry.get("arguments"))) for entry in entries])
    return Move(text=text)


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
