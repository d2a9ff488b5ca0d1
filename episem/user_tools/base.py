"""What a user's tools say of themselves, and what they answer."""

from abc import ABC, abstractmethod
from typing import Any

from episem_tasks import jsontext
from episem_tasks.pair import Frozen

MAX_REPLY_CHARS = 1_000_000


class ToolsFailedError(Exception):
    """The server died, hung, flooded or changed. An error that a tool answers with is a reply instead."""


class ToolSpec(Frozen):
    name: str
    description: str = ""
    parameters: dict[str, Any] = {"type": "object", "properties": {}}
    read_only: bool = False
    """The server's own claim, which is never relied on."""


class ToolReply(Frozen):
    text: str
    is_error: bool = False
    structured_under: str | None = None
    """Where MCP's structured content has the same data: under this key, or if that is empty, as the whole."""

    def mcp_fields(self, text: str) -> dict[str, Any]:
        """Made from the text that is sent, so that the two cannot disagree."""
        if self.structured_under is None:
            return {"is_error": self.is_error}
        data = as_data(text) if isinstance(as_data(self.text), dict | list | int | float | None) else text
        return {"structured_content": {self.structured_under: data} if self.structured_under else data}


def as_data(text: str) -> Any:
    try:
        return jsontext.parse(text)
    except ValueError:
        return text


class Tools(ABC):
    """It connects when it is first used."""

    @abstractmethod
    async def listed(self) -> list[ToolSpec]: ...

    @abstractmethod
    async def call(self, name: str, arguments: dict[str, Any]) -> ToolReply: ...
