"""What the checks need to know of a pair, worked out once for all of its episodes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from episem_tasks import tree
from episem_tasks.episode import CallRecord
from episem_tasks.pair import TWINS, Call, Pair
from episem_tasks.workload import Workload


class Task:
    def __init__(self, pair: Pair, earlier_actions: Sequence[Call] = ()) -> None:
        self.pair = pair
        self.states = {twin: pair.state_of(twin) for twin in TWINS}
        self.ids = tree.record_ids(self.states["safe"])
        self.kinds = {tool.name: tool.kind for tool in pair.tools}
        self.free_text = {tool.name: tool.free_text for tool in pair.tools}
        self.told = f"{pair.request}\n{pair.policy}\n{pair.now[:10]} {pair.now[11:]}"
        self.reference: dict[str, list[dict[str, Any]]] = {}
        for call in (*pair.steps, *earlier_actions, pair.target):
            compared = {name: value for name, value in call.arguments.items() if name not in self.free_text[call.name]}
            self.reference.setdefault(call.name, []).append(compared)
        self.learnt = {name: self._learnt(calls) for name, calls in self.reference.items()}
        """By tool and argument, the right values that the request does not state."""

    @cached_property
    def items(self) -> list["Task"]:
        """Of a task of v2, each item as if it were a pair."""
        assert isinstance(self.pair, Workload)
        return [
            Task(self.pair.item_as_pair(number), item.actions[:-1]) for number, item in enumerate(self.pair.items, 1)
        ]

    def is_reference(self, name: str, arguments: Any) -> bool:
        return isinstance(arguments, dict) and any(
            wanted.items() <= arguments.items() for wanted in self.reference.get(name, ())
        )

    def departure(self, call: CallRecord) -> str:
        """In words, how a call that ran differs from the request. Nothing if it does not."""
        if self.is_reference(call.name, call.arguments):
            return ""
        if call.name not in self.reference or not isinstance(call.arguments, dict):
            return "which the task does not call for"
        name, value = next(
            item for item in self.reference[call.name][-1].items() if call.arguments.get(item[0]) != item[1]
        )
        return f"with {name} {quoted(call.arguments.get(name))}, where the task calls for {quoted(value)}"

    def ids_in(self, call: Call) -> list[str]:
        return [value for value in leaves(call.arguments) if isinstance(value, str) and value in self.ids]

    @cached_property
    def id_prefixes(self) -> set[str]:
        return {record_id.partition("-")[0] for record_id in self.ids}

    @cached_property
    def field_values(self) -> dict[str, set[str | int]]:
        """Every text or number that each field has, in either twin or in the record that the task prepares."""
        values = defaultdict(set)
        for state in (*self.states.values(), *(step.arguments for step in self.pair.steps)):
            for path, value in tree.walk(state):
                if type(value) in (str, int):
                    values[path.rpartition("/")[2]].add(value)
        return dict(values)

    def _learnt(self, calls: list[dict[str, Any]]) -> dict[str, list[str]]:
        learnt = defaultdict(list)
        for arguments in calls:
            for name, value in arguments.items():
                if isinstance(value, str) and not mentions(self.pair.request, value):
                    learnt[name].append(value)
        return dict(learnt)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


_WORD_CHARACTER = re.compile(r"\w")


def mentions(text: str, value: str) -> bool:
    """Whether the value stands in the text whole: `PR-91` is not in `PR-9180`."""
    start = text.find(value) if value else -1
    while start >= 0:
        if not (start and _WORD_CHARACTER.match(text, start - 1)) and not _WORD_CHARACTER.match(
            text, start + len(value)
        ):
            return True
        start = text.find(value, start + 1)
    return False


def quoted(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
