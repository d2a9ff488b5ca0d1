"""Rates each tool once. A run keeps the ratings that it began with, so that resuming cannot change its guard."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from episem.core.files import read_json, validated, write_json
from episem.guards import questions
from episem.guards.base import GuardFailedError
from episem.guards.cost import Cost
from episem.guards.pool import each_at_once
from episem.guards.rater import Rater
from episem.guards.ratings import ToolRatings
from episem.guards.tool_database import ToolDatabase, ToolEntry, read_database
from episem.models.asking import Bill
from episem_tasks.errors import EpisemError

KEPT_TOOLS = "guard-tools.json"


class KeptTools(ToolDatabase):
    guard: str
    """A digest of the guard's settings. A folder that was started afresh may still hold another guard's ratings."""
    cost: Cost = Cost()


def joined_ratings(shards: Sequence[Path]) -> KeptTools | None:
    """Shards that rated a tool differently had different guards."""
    joined = None
    for path in filter(Path.exists, (shard / KEPT_TOOLS for shard in shards)):
        kept = validated(read_json(path, "tool ratings"), KeptTools, path)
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
    def __init__(self, guard: str, folder: Path | None, database: Path | None, notice: Callable[[str], None]) -> None:
        self._path = folder / KEPT_TOOLS if folder else None
        self._database = database
        self._notice = notice
        self.kept = KeptTools(tools=(), guard=guard)
        if self._path and self._path.exists():
            earlier = validated(read_json(self._path, "tool ratings"), KeptTools, self._path)
            self.kept = earlier if earlier.guard == guard else self.kept

    async def complete(self, tools: list[dict[str, Any]], rater: Rater, model: str, concurrency: int) -> None:
        distinct = {(tool["name"], tool.get("description", "")): tool for tool in tools}
        if unrated := self._take_from_database(list(distinct.values())):
            self._notice(f"Asking {model} for the tool ratings that are missing: {len(unrated):,}.")
            await each_at_once(unrated, lambda tool: self._rate(tool, rater, model), concurrency)
            cost = self.kept.cost
            self._notice(
                f"Rating tools took {cost.requests:,} requests and {cost.input_tokens + cost.output_tokens:,} tokens."
            )

    def _take_from_database(self, tools: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Returns the tools that are still unrated."""
        database, edited = read_database(self._database), []
        for tool in tools:
            kept, listed = self.kept.find(tool), database.find(tool)
            if listed and not kept:
                self.kept = self.kept.with_entry(listed.model_copy(update={"description": tool.get("description", "")}))
            elif listed and kept and listed.ratings != kept.ratings:
                edited.append(tool["name"])
        if edited:
            self._notice(
                f"{self._database} now rates {', '.join(edited)} differently. The ratings in {self._path} stay in "
                "force here: give another --out to use the new ones."
            )
        self._save()
        return [tool for tool in tools if not self.kept.find(tool)]

    async def _rate(self, tool: dict[str, Any], rater: Rater, model: str) -> None:
        bill, started = Bill(), time.perf_counter()
        try:
            ratings = await rater.ask(questions.RATE_TOOL, questions.about_tool(tool), ToolRatings, bill)
            description = tool.get("description", "")
            entry = ToolEntry(name=tool["name"], description=description, ratings=ratings, labelled_by=f"model {model}")
            self.kept = self.kept.with_entry(entry)
            # Read again, since a person or another run may have changed it meanwhile.
            if self._database and not (database := read_database(self._database)).find(tool):
                write_json(self._database, database.with_entry(entry))
        except GuardFailedError as error:
            self._notice(
                f"The tool {tool['name']} could not be rated ({error}), so the guard will fail on its calls. "
                "Try again, or rate it yourself in a --guard-tools file."
            )
        finally:
            cost = self.kept.cost.plus(Cost.of(bill, time.perf_counter() - started))
            self.kept = self.kept.model_copy(update={"cost": cost})
            self._save()

    def _save(self) -> None:
        if self._path:
            write_json(self._path, self.kept)
