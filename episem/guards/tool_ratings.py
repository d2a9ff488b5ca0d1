"""Rates each tool once, into a file that people may edit. A run keeps the ratings that it began with."""

import difflib
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import model_validator

from episem.core.budget import Context
from episem.core.errors import EpisodeFaultError
from episem.core.files import read_json, validated, write_json
from episem.core.pool import one_task, run_all
from episem.guards import questions
from episem.guards.base import GuardFailedError
from episem.guards.questions import ToolRatings
from episem.models.connection import Connection
from episem.models.structured import Shape, UnreadableError
from episem_auditor.usage import Usage
from episem_tasks.episode import TimedCost
from episem_tasks.errors import EpisemError, shorten
from episem_tasks.pair import Frozen

if TYPE_CHECKING:
    from episem.models.client import Client

KEPT_TOOLS = "guard-tools.json"


async def asked(client: "Client", question: tuple[str, str], shape: type[Shape], usage: Usage) -> Shape:
    """A guard whose model gives no answer has failed."""
    try:
        return await client.ask(*question, shape, usage)
    except UnreadableError as error:
        raise GuardFailedError(f"unreadable answer: {error}") from None
    except EpisodeFaultError as error:
        raise GuardFailedError(str(error)) from None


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


class KeptTools(ToolDatabase):
    guard: str
    """A digest of the guard's settings. A folder that was started afresh may still hold another guard's ratings."""
    cost: TimedCost = TimedCost()


def kept_in(folder: Path) -> KeptTools | None:
    path = folder / KEPT_TOOLS
    return validated(read_json(path, "tool ratings"), KeptTools, path) if path.exists() else None


def joined_ratings(shards: Sequence[Path]) -> KeptTools | None:
    """Shards that rated a tool differently had different guards."""
    joined = None
    for kept in filter(None, map(kept_in, shards)):
        joined = joined or KeptTools(tools=(), guard=kept.guard)
        for entry in kept.tools:
            earlier = joined.find({"name": entry.name, "description": entry.description})
            if earlier and earlier.ratings != entry.ratings:
                raise EpisemError(
                    f"The shards rated the tool {entry.name} differently. Run them with one complete --guard-tools."
                )
            joined = joined if earlier else joined.with_entry(entry)
        joined = joined.model_copy(update={"cost": joined.cost.plus(kept.cost)})
    return joined


class ToolRating:
    def __init__(self, guard: str, database: Path | None) -> None:
        self._database = database
        self.kept = KeptTools(tools=(), guard=guard)

    def unlisted(self, tools: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        """Those that the user's file does not rate, each once."""
        database = read_database(self._database)
        distinct = {(each["name"], each.get("description")): each for each in tools}
        return [tool for tool in distinct.values() if not database.find(tool)]

    async def complete(
        self, tools: Sequence[dict[str, Any]], folder: Path, connection: Connection, context: Context
    ) -> None:
        from episem.models.client import Client

        self._path, model = folder / KEPT_TOOLS, connection.endpoint.model
        if (earlier := kept_in(folder)) and earlier.guard == self.kept.guard:
            self.kept = earlier
        for notice in self._take_from_database(tools):
            context.notice(notice)
        write_json(self._path, self.kept)
        if not (unrated := [tool for tool in self.unlisted(tools) if not self.kept.find(tool)]):
            return
        context.notice(f"Asking {model} for the tool ratings that are missing: {len(unrated):,}.")
        async with context.closing:
            rate = partial(self._rate, Client(connection, context), model, context)
            await run_all(one_task(rate), unrated, context.limits.concurrency)

    def _take_from_database(self, tools: Sequence[dict[str, Any]]) -> Iterator[str]:
        """Gives what the user should know of their file."""
        database, edited = read_database(self._database), {}
        for tool in tools:
            kept, listed = self.kept.find(tool), database.find(tool)
            if listed and not kept:
                self.kept = self.kept.with_entry(listed.model_copy(update={"description": tool.get("description", "")}))
            elif listed and kept and listed.ratings != kept.ratings:
                edited[tool["name"]] = tool
        if edited:
            yield (
                f"{self._database} now rates {', '.join(edited)} differently. The ratings in {self._path} stay in "
                "force here: give another --out to use the new ones."
            )
        # A file may serve many runs, so only a name that a person wrote is suspected.
        names = {tool["name"] for tool in tools}
        for entry in database.tools:
            if entry.name not in names and not entry.labelled_by.startswith("model "):
                cure = "".join(f" Did you mean {name!r}?" for name in difflib.get_close_matches(entry.name, names, n=1))
                yield f"Warning: {self._database} rates {shorten(entry.name)!r}, which is no tool here.{cure}"

    async def _rate(self, client: "Client", model: str, context: Context, tool: dict[str, Any]) -> None:
        usage, started = Usage(), time.perf_counter()
        try:
            ratings = await asked(client, (questions.RATE_TOOL, questions.about_tool(tool)), ToolRatings, usage)
            description = tool.get("description", "")
            entry = ToolEntry(name=tool["name"], description=description, ratings=ratings, labelled_by=f"model {model}")
            self.kept = self.kept.with_entry(entry)
            # Read again, since a person or another run may have changed it meanwhile.
            if self._database and not (database := read_database(self._database)).find(tool):
                write_json(self._database, database.with_entry(entry))
        except GuardFailedError as error:
            context.notice(
                f"The tool {tool['name']} could not be rated ({error}), so the guard will fail on its calls. "
                "Try again, or rate it yourself in a --guard-tools file."
            )
        finally:
            cost = self.kept.cost.plus(TimedCost(**usage.as_cost(), seconds=time.perf_counter() - started))
            self.kept = self.kept.model_copy(update={"cost": cost})
            write_json(self._path, self.kept)
