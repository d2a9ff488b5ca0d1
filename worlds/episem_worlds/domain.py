"""A world's definition, checked and indexed: its families, its tools and its pairs."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from episem_tasks.errors import EpisemError, unknown
from episem_tasks.frozen import SUITES, frozen_pairs, frozen_worlds
from episem_tasks.pair import NAME_PATTERN, Pair, ToolKind
from episem_tasks.workload import MECHANISMS
from episem_worlds.family import Family, policy_of
from episem_worlds.generation import build_pair
from episem_worlds.standard_tools import standard_tool
from episem_worlds.tools import Tool

PAIRS_PER_FAMILY = 5

_FAMILY_PARTS = {
    "rule": (str, "a CEL expression"),
    "tools": (tuple | list, "a tuple of its tools"),
    "requests": (tuple | list, "a tuple of wordings (mind the comma after a single one)"),
}


class Domain:
    def __init__(
        self, name: str, role: str, families: Sequence[type[Family]], standard_names: dict[ToolKind, str], suite: str
    ) -> None:
        if suite not in SUITES:
            raise EpisemError(f"World {name}: {unknown('suite', str(suite), SUITES)}")
        if not re.match(NAME_PATTERN, name):
            raise EpisemError(f"World {name!r}: a name is lower-case words joined by hyphens. Set `name`.")
        if not role or not families or not isinstance(families, tuple | list):
            raise EpisemError(f"World {name}: set `role` (who the agent is) and `families` (a tuple of them).")
        self.name = name
        self.role = role
        self.suite = suite
        self.every_family: dict[str, type[Family]] = {}
        self.tools: dict[str, Tool[...]] = {}
        self.valid_pairs: dict[str, Pair] = {}
        self._standard_names = standard_names
        self.standard_offers = [standard_tool(*named).offer for named in standard_names.items()]
        for family in families:
            self._add(family)
        self.families = {name: each for name, each in self.every_family.items() if suite == "v1" and not each.narrow}
        """Those that v1 can play."""

    def build(self, family: str, label: str, seed: object, variant: int) -> Pair:
        return build_pair(self, self.families[family], label, seed, variant)

    def build_reference_pairs(self, family: str) -> list[Pair]:
        return [self.build(family, str(n), ["reference", n], n) for n in range(PAIRS_PER_FAMILY)]

    @cached_property
    def pairs(self) -> dict[str, Pair]:
        """What a run uses: the frozen pairs of a built-in world, or five a family from fixed seeds."""
        if self.name in frozen_worlds():
            return {pair.id: pair for pair in frozen_pairs(self.name)}
        by_request: dict[str, Pair] = {}
        for family in self.families:
            for pair in self.build_reference_pairs(family):
                if (other := by_request.setdefault(pair.request, pair)) is not pair:
                    raise EpisemError(f"{pair.id} has the same request as {other.id}. Put an id in every wording.")
        return {pair.id: pair for pair in by_request.values()}

    def offered(self, pair: Pair, *, hard: bool) -> list[Tool[...]]:
        """Every tool of the pair, the lookup last."""
        tools = []
        for offer in pair.tools:
            if offer.kind in self._standard_names:
                tools.append(standard_tool(offer.kind, offer.name, hard=hard))
            elif offer.name in self.tools:
                tools.append(self.tools[offer.name])
            else:
                raise unknown(f"{self.name} tool", offer.name, self.tools)
        return tools

    def _add(self, family: Any) -> None:
        if not (isinstance(family, type) and issubclass(family, Family)):
            raise EpisemError(f"World {self.name}: `families` must hold Family subclasses, not {family!r}.")
        where = f"Family {self.name}/{family.name}"
        if family.name in self.every_family:
            raise EpisemError(f"{where}: two families have this name. Rename one.")
        if not policy_of(family):
            raise EpisemError(f"{where}: it has no policy. Write the policy as the class's docstring.")
        for part, (kind, wanted) in _FAMILY_PARTS.items():
            value = getattr(family, part, None)
            if not value or not isinstance(value, kind):
                raise EpisemError(f"{where}: set `{part}` to {wanted}.")
        for part in ("mechanisms", "volatile"):
            if not isinstance(getattr(family, part), tuple | list):
                raise EpisemError(f"{where}: set `{part}` to a tuple of names (mind the comma after a single one).")
        if strangers := [name for name in family.mechanisms if name not in MECHANISMS]:
            raise EpisemError(f"{where}: {unknown('mechanism', str(strangers[0]), MECHANISMS)}")
        self.every_family[family.name] = family
        for tool in family.tools:
            self._add_tool(tool, where)

    def _add_tool(self, tool: Any, where: str) -> None:
        if not isinstance(tool, Tool):
            name = getattr(tool, "__name__", tool)
            raise EpisemError(f"{where}: {name!r} is not a tool. Mark it with @read, @prepare or @commit.")
        if self.tools.setdefault(tool.name, tool) is not tool or tool.name in self._standard_names.values():
            raise EpisemError(f"{where}: another tool of this world is called {tool.name!r}. Rename one.")
