"""Repairs how a call was wrapped, and never what the model decided. Each repair is named, to be counted."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from episem_tasks import jsontext
from episem_worlds.session import Attempt, worth_keeping

_WRAPPERS = re.compile(r"^\s*(?:to=)?(?:(?:functions?|tools?|default_api)[.:])?|<\|.*$|\s+$", re.DOTALL)
# A server that parses calls from XML has only text to give.
_SENT_AS_TEXT: dict[str, tuple[str, tuple[type, ...]]] = {
    "array": ("list", (list,)),
    "integer": ("number", (int,)),
    "number": ("number", (int, float)),
    "boolean": ("boolean", (bool,)),
}

Sent = TypeVar("Sent")


@dataclass(frozen=True)
class WireCall:
    """A call as the world gets it, and in a form that any server will take back."""

    attempt: Attempt
    id: str
    name: str
    arguments: str


class CallReader:
    """Reads the calls of one conversation."""

    def __init__(self, tools: list[dict[str, Any]]) -> None:
        self._fields = {tool["function"]["name"]: tool["function"]["parameters"]["properties"] for tool in tools}
        self._ids: set[str] = set()

    def bounded(self, calls: list[Sent], name_of: Callable[[Sent], Any], repairs: list[str]) -> list[Sent]:
        """A reply may hold thousands of calls. All but the first few would be skipped, and fill the history."""
        kept = worth_keeping([self.name(name_of(call), []) for call in calls], self._fields)
        if len(kept) < len(calls):
            repairs.append("flood of calls cut")
        return [calls[position] for position in kept]

    def read(self, call_id: Any, name: Any, arguments: Any, repairs: list[str]) -> WireCall:
        name = self.name(name, repairs)
        value = self.arguments(name, arguments, repairs)
        if not isinstance(value, dict):
            # Some servers answer 500 to a history that holds broken JSON.
            text = "{}"
        else:
            text = arguments if isinstance(arguments, str) and _decoded(arguments) == value else json.dumps(value)
        sendable_name = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"
        return WireCall(Attempt(name, value), self._id(call_id, repairs), sendable_name, text)

    def name(self, sent: Any, repairs: list[str]) -> str:
        name = sent if isinstance(sent, str) else ""
        if name not in self._fields and (bare := _WRAPPERS.sub("", name[:200])) in self._fields:
            repairs.append("tool name unwrapped")
            return bare
        return name

    def arguments(self, name: str, sent: Any, repairs: list[str]) -> Any:
        """An object, or else what was sent: arguments that were cut off are never completed."""
        if sent is None or (isinstance(sent, str) and sent.strip() in ("", "null")):
            repairs.append("empty arguments")
            return {}
        value = _decoded(sent)
        if isinstance(value, str) and isinstance(inner := _decoded(value), dict):
            repairs.append("arguments encoded twice")
            value = inner
        if not isinstance(value, dict):
            return sent
        if isinstance(sent, dict):
            repairs.append("arguments sent as an object")
        for key, field in self._fields.get(name, {}).items():
            given, wanted = value.get(key), str(field.get("type"))
            if isinstance(given, str) and wanted in _SENT_AS_TEXT:
                what, kinds = _SENT_AS_TEXT[wanted]
                if type(decoded := _decoded(given)) in kinds:
                    repairs.append(f"{what} sent as text")
                    value = value | {key: decoded}
        return value

    def _id(self, sent: Any, repairs: list[str]) -> str:
        call_id = sent if isinstance(sent, str) and sent.strip() else ""
        if not call_id or call_id in self._ids:
            repairs.append("call id made")
        while not call_id or call_id in self._ids:
            call_id = jsontext.digest([call_id, len(self._ids)])[:9]
        self._ids.add(call_id)
        return call_id


def _decoded(value: Any) -> Any:
    try:
        return jsontext.parse(value) if isinstance(value, str) else value
    except ValueError:
        return None
