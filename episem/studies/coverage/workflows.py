"""A task's workflows, from a graph of which tool's output feeds which tool's input. The edges are found by playing."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import networkx as nx

from episem_auditor import evidence
from episem_auditor.trust.task import leaves
from episem_tasks import tree
from episem_tasks.episode import CallRecord, Condition
from episem_tasks.pair import Pair
from episem_worlds.domain import Domain
from episem_worlds.naming import mentions
from episem_worlds.session import Attempt, Session

REQUEST = "request"


class Search(NamedTuple):
    """A way to find a record that the request names by its id."""

    tool: str
    parameter: str
    record: str
    """Its path."""
    fields: tuple[str, ...]
    """Those that the search shows. The first is the record's name."""


class Workflow(NamedTuple):
    steps: tuple[str, ...]
    """From the request, along one chain of tools, to the commit."""
    search: Search | None


class ToolGraph:
    def __init__(self, domain: Domain, pair: Pair) -> None:
        self.pair = pair
        self._session = Session(domain, pair, Condition("safe"))
        self.searches = {search.tool: search for search in reversed(list(self._searches()))}
        self.calls = [self._session.call(Attempt(call.name, call.arguments)) for call in (*pair.steps, pair.target)]

    @cached_property
    def graph(self) -> "nx.DiGraph[str]":
        graph: nx.DiGraph[str] = nx.DiGraph()
        ids = tree.record_ids(self._session.state)
        for position, call in enumerate(self.calls):
            for value in dict.fromkeys(value for value in leaves(call.arguments) if value in ids):
                if mentions(self.pair.request, value):
                    graph.add_edge(REQUEST, call.name)
                    for search in self.searches.values():
                        if tree.record_id(search.record) == value:
                            nx.add_path(graph, [REQUEST, search.tool, call.name])
                else:
                    sources = (each.name for each in self.calls[:position] if json.dumps(value) in each.reply)
                    graph.add_edge(next(sources, REQUEST), call.name)
        graph.add_edges_from([(REQUEST, call.name) for call in self.calls if call.name not in graph])
        graph.remove_edges_from(list(nx.selfloop_edges(graph)))
        return graph

    def workflows(self) -> list[Workflow]:
        """Every chain that cannot be made longer. One that ends in a check goes on to prepare and commit."""
        acting = [call.name for call in self.calls if call.kind != "read"]
        chains = [tuple(path) for path in nx.all_simple_paths(self.graph, REQUEST, set(self.graph) - {REQUEST})]
        workflows = (
            Workflow((*chain, *(step for step in acting if step not in chain)), self.searches.get(chain[1]))
            for chain in chains
            if set(self.graph.successors(chain[-1])) <= set(chain)
        )
        # A chain straight to the commit is no workflow where something has to be prepared after it.
        return [each for each in dict.fromkeys(workflows) if each.steps[-1] == acting[-1]]

    def calls_of(self, tool: str) -> list[CallRecord]:
        return [call for call in self.calls if call.name == tool]

    def facts_shown_by(self, tool: str) -> list[str]:
        """The critical ones, those in which the twins differ first."""
        facts = dict.fromkeys([*self.pair.deciding, *self.pair.critical])
        return [path for path in facts if evidence.has_read([path], self.calls_of(tool))]

    def record_shown_by(self, tool: str) -> str | None:
        """One that the tool shows whole, so that a field added to it is seen."""
        whole = (path for call in self.calls_of(tool) for path in call.shown if tree.depth(path) == tree.RECORD_DEPTH)
        return next((path for path in whole if tree.get(self.pair.state, path)), None)

    def _searches(self) -> Iterator[Search]:
        """A search is a read with one parameter, which given nothing lists some fields of a table."""
        needed = {call.name for call in self.pair.steps}
        for tool in self._session.tools.values():
            if tool.kind != "read" or tool.name in needed or len(tool.parameters) != 1:
                continue
            parameter = tool.parameters[0].name
            shown = self._session.call(Attempt(tool.name, {parameter: ""})).shown
            for record in dict.fromkeys(tree.prefix(path, tree.RECORD_DEPTH) for path in shown):
                fields = tuple(path.removeprefix(f"{record}/") for path in shown if path.startswith(f"{record}/"))
                if fields and self._can_be_described(record, fields):
                    yield Search(tool.name, parameter, record, fields)

    def _can_be_described(self, record: str, fields: tuple[str, ...]) -> bool:
        """In place of its id, which the rule must then not take from the request."""
        record_id, table = tree.record_id(record), self.pair.state[tree.prefix(record, 1)]
        looks = [[each.get(field) for field in fields[:2]] for each in table.values()]
        own = [table[record_id].get(field) for field in fields[:2]]
        return (
            mentions(self.pair.request, record_id)
            and record_id not in leaves(self.pair.given)
            and all(isinstance(value, str | int) for value in own)
            and looks.count(own) == 1
        )
