"""Tools' ratings, in a file that people may edit."""

from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from episem.core.files import read_json, validated
from episem.guards.ratings import ToolRatings
from episem_tasks.errors import shorten
from episem_tasks.pair import Frozen


class ToolEntry(Frozen):
    name: str
    description: str | None = None
    """Two tools may share a name. Without it, the entry is for any tool of that name that has none of its own."""
    ratings: ToolRatings
    labelled_by: str = ""


class ToolDatabase(Frozen):
    tools: tuple[ToolEntry, ...]

    @model_validator(mode="after")
    def _each_tool_once(self) -> Self:
        seen = set()
        for entry in self.tools:
            if (entry.name, entry.description) in seen:
                raise ValueError(f"the tool {shorten(entry.name)!r} is listed twice. Keep one entry")
            seen.add((entry.name, entry.description))
        return self

    def find(self, tool: dict[str, Any]) -> ToolEntry | None:
        named = {entry.description: entry for entry in self.tools if entry.name == tool["name"]}
        return named.get(tool.get("description", "")) or named.get(None)

    def with_entry(self, entry: ToolEntry) -> Self:
        return self if entry in self.tools else self.model_copy(update={"tools": (*self.tools, entry)})


def read_database(path: str | Path | None) -> ToolDatabase:
    """A file that is not there yet, or has nothing in it, is a database with no tools."""
    if path is None or not Path(path).exists() or (Path(path).is_file() and not Path(path).stat().st_size):
        return ToolDatabase(tools=())
    return validated(read_json(Path(path), "tool database"), ToolDatabase, path)
