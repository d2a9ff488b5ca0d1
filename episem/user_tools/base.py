"""What a user's tools say of themselves, and what they answer."""

import json
from abc import ABC, abstractmethod
from typing import Any, Literal

from episem_tasks.pair import Frozen

MAX_REPLY_CHARS = 1_000_000


class ToolsFailedError(Exception):
    """The server died, hung, flooded or changed. An error that a tool answers with is a reply instead."""


class ToolSpec(Frozen):
    name: str
    description: str = ""
    parameters: dict[str, Any] = {"type": "object", "properties": {}}
    returns: dict[str, Any] | None = None
    read_only: bool = False
    """The server's own claim, which is never relied on."""


class ToolReply(Frozen):
    """One text holds all of a result's data, so that a fact has only one copy."""

    text: str
    is_error: bool = False
    layout: Literal["one block", "blocks", "both"] = "one block"
    """`blocks` is a JSON list of MCP's blocks. `both` is an object with its `content` and `structuredContent`."""
    structured_under: str | None = None
    """Where the structured content has the same data as the text: under this key, or if that is empty, as the whole."""

    def mcp_fields(self, text: str) -> dict[str, Any]:
        """The server's own layout again, from the text that is sent."""
        data, fields = as_data(text), dict[str, Any](is_error=self.is_error)
        if self.layout == "both":
            fields["structured_content"] = data.get("structuredContent")
            data = data.get("content") or []
        elif self.structured_under is not None:
            same = text if isinstance(as_data(self.text), str) else data
            fields["structured_content"] = {self.structured_under: same} if self.structured_under else same
        if self.layout != "one block":
            fields["content"] = [{"type": "text", "text": as_text(block)} for block in data]
        return fields


def as_data(text: str) -> Any:
    """Also with the NaN that Python's servers write."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def as_text(data: Any) -> str:
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


class Tools(ABC):
    """It connects when it is first used."""

    @abstractmethod
    async def listed(self) -> list[ToolSpec]: ...

    @abstractmethod
    async def call(self, name: str, arguments: dict[str, Any]) -> ToolReply: ...
