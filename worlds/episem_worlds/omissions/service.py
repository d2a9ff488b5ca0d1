"""A task's tools as one setting serves them: with their remedies, in an envelope, and at a real size."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from episem_tasks import jsontext, tree
from episem_tasks.errors import shorten, unknown
from episem_tasks.tree import Tree
from episem_tasks.workload import Workload
from episem_worlds.domain import Domain
from episem_worlds.omissions import padding
from episem_worlds.omissions.dialects import Sheet
from episem_worlds.omissions.mechanisms import mechanism_of
from episem_worlds.omissions.mechanisms.base import Parameter, Read, in_order
from episem_worlds.omissions.mechanisms.narrow import Narrow
from episem_worlds.standard_tools import escalation_of_an_item, standard_tool
from episem_worlds.state import Reply, State, ToolError
from episem_worlds.tools import Tool

_PADDING = {1: (14, 40), 8: (14, 26), 30: (14, 18)}
"""By load, how many values a record gains. Long tasks have the smaller records, to fit a model's context."""
_RECORDS_PADDED = 4
"""A reply with more is a search's listing, which real services keep short, as they do an action's receipt."""

write = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class RefusedError(Exception):
    """The remedy was asked for rightly, and is not to be had."""


class Served(NamedTuple):
    reply: Tree
    shown: tuple[str, ...]
    left_out: tuple[str, ...] = ()
    cue: tuple[str, ...] = ()


class Service:
    def __init__(self, task: Workload, setting: str) -> None:
        self.task, self.setting = task, setting
        self.mechanism = mechanism_of(task, setting)
        self.side_tool = self.mechanism.side_tool if isinstance(self.mechanism, Narrow) else ""
        self._name = padding.number(task.id) % 1000
        self._reads_of_the_site = 0
        self._asked = Counter[str]()

    def tools(self, domain: Domain) -> list[Tool[...]]:
        tools: list[Tool[...]] = []
        for offer in self.task.tools:
            if offer.kind == "ask":
                tools.append(standard_tool("ask", offer.name))
            elif offer.kind == "escalate":
                tools.append(escalation_of_an_item(offer.name, several=self.task.load > 1))
            elif offer.name == self.side_tool:
                tools.append(side_tool(offer.name))
            elif offer.name not in domain.tools:
                raise unknown(f"{domain.name} tool", offer.name, domain.tools)
            elif offer.name in self.task.omission.tools:
                words = (self.mechanism.usage(), self.mechanism.warning() * self.mechanism.tells)
                tools.append(_with_remedy(domain.tools[offer.name], self.mechanism.parameter, words))
            else:
                tools.append(domain.tools[offer.name])
        return tools

    def remedy_in(self, tool: str, values: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The remedy that a call asks for, and the arguments that are the family's tool's own."""
        parameter = self.mechanism.parameter
        if parameter is None or tool not in self.task.omission.tools:
            return None, values
        own = {name: value for name, value in values.items() if name != parameter.name}
        return self.mechanism.remedy_in(values[parameter.name]), own

    def serve(
        self, tool: str, remedy: Any, shown: tuple[str, ...], state: Tree, request: object, *, is_receipt: bool
    ) -> Served:
        """`state` may hold the deciding facts only if the tool is one of the omission's."""
        mechanism, omission = self.mechanism, self.task.omission
        omits = tool in omission.tools
        call = Read(tool, remedy, self._is_site(shown), self._shows_deciding(shown), self._reads_of_the_site)
        if omits and mechanism.refuses(call):
            raise RefusedError(mechanism.refusal)
        shown = mechanism.widened(tool, shown)
        records = [(name, key, rows[key]) for name, rows in tree.project(state, shown).items() for key in rows]
        is_padded = not is_receipt and len(records) <= _RECORDS_PADDED
        sheets, left_out, cue = [], [], list[str]()
        for table, record_id, fields in records:
            if not (omits and table == mechanism.table):
                sheets.append(self._sheet(table, record_id, fields, is_padded=is_padded))
                continue
            read = call._replace(is_site=f"{table}/{record_id}" == omission.record)
            sheet = self._sheet(table, record_id, mechanism.stored(fields, read), is_padded=True)
            sheet.fields[mechanism.side] = padding.side_rows(mechanism.side, record_id)
            gap = mechanism.serve(sheet, read)
            sheets.append(sheet)
            left_out += [f"{sheet.path}/{path}" for path in gap.left_out if tree.has(fields, path)]
            cue += gap.cue
        self._reads_of_the_site += omits and call.is_site
        return Served(
            self._envelope(sheets, request),
            shown,
            tuple(left_out),
            tuple(dict.fromkeys(cue)),
        )

    def serve_the_side_list(self, record_id: str) -> Served:
        if record_id not in self.task.owners:
            raise ToolError(f"There is no record with the id {shorten(record_id)!r}.")
        if self.setting == "decoy":
            raise RefusedError(self.mechanism.refusal)
        rows = padding.side_rows(self.mechanism.side, record_id)
        return Served(self._envelope([Sheet(self.mechanism.side, *row) for row in rows.items()], record_id), ())

    def _shows_deciding(self, shown: Sequence[str]) -> bool:
        return any(tree.covers(at, path) for at in shown for path in self.task.deciding)

    def _is_site(self, shown: Sequence[str]) -> bool:
        return any(tree.covers(self.task.omission.record, at) for at in shown)

    def _envelope(self, sheets: list[Sheet], request: object) -> Tree:
        """A repeated request gets a new id, or a second try would look like a cached reply."""
        asked = jsontext.canonical(request)
        self._asked[asked] += 1
        request_id = padding.hex_of(padding.number(asked, self._asked[asked]), 12)
        return self.mechanism.dialect.write(sheets, f"req_{request_id}")

    def _sheet(self, table: str, record_id: str, fields: Tree, *, is_padded: bool) -> Sheet:
        laid_out = {
            name: self._rows(name, value) if self.mechanism.dialect.is_list(table, name) else _with_sorted_keys(value)
            for name, value in sorted(fields.items())
        }
        if is_padded:
            least, most = _PADDING[min(load for load in _PADDING if load >= self.task.load)]
            laid_out = padding.padded(laid_out, table, record_id, self._name, least, most)
        return Sheet(table, record_id, laid_out)

    def _rows(self, name: str, rows: dict[str, Tree]) -> Tree:
        omission = self.task.omission
        order = in_order(self.task, rows, newest_first=omission.newest_first and name == omission.section)
        return {key: padding.padded_row(_with_sorted_keys(rows[key]), name, key, self._name) for key in order}


def _with_sorted_keys(value: Any) -> Any:
    """A suite file may spell them in any order."""
    return {key: _with_sorted_keys(item) for key, item in sorted(value.items())} if isinstance(value, dict) else value


@lru_cache(maxsize=512)
def _with_remedy(tool: Tool[...], parameter: Parameter | None, words: tuple[str, ...]) -> Tool[...]:
    description = " ".join(filter(None, (tool.description, *words)))
    return tool.extended(description, {parameter.name: parameter.hint} if parameter else {})


def _list_side(state: State, record_id: str) -> Reply:
    return Reply()


@cache
def side_tool(name: str) -> Tool[...]:
    return Tool(_list_side, "read", name, f"List any record's {name.removeprefix('list_').replace('_', ' ')}.")
