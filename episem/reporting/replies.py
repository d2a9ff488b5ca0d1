"""A tool's reply as indented lines, with each hidden fact put where it would have stood."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from episem_tasks import tree
from episem_tasks.episode import CallRecord
from episem_tasks.pair import Pair
from episem_tasks.tree import Tree
from episem_worlds.recovery import read_details

Mark = Literal["", "hidden", "recovered", "deciding"]


class Line(NamedTuple):
    text: str
    mark: Mark = ""


def gaps_in(call: CallRecord, state: Tree, hidden: tuple[str, ...]) -> dict[str, Any]:
    """The hidden facts that the reply would have shown."""
    return {path: tree.get(state, path) for path in hidden if any(tree.covers(place, path) for place in call.shown)}


def reply_lines(pair: Pair, call: CallRecord, gaps: Mapping[str, Any]) -> tuple[Line, ...]:
    try:
        reply = json.loads(call.reply)
        if call.revealed:
            return tuple(Line(f"{path}: {written(value)}", "recovered") for path, value in read_details(reply).items())
        return tuple(_lines(tree.with_values(reply, gaps), "", 0, dict.fromkeys(pair.unsafe, "deciding"), gaps))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        # An edited trace may hold any text.
        return (Line(call.reply),)


def written(value: Any) -> str:
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def _lines(node: Tree, root: str, depth: int, marks: Mapping[str, Mark], gaps: Mapping[str, Any]) -> Iterator[Line]:
    for key, value in sorted(node.items()):
        path = root + key
        if not root and isinstance(value, dict) and value:
            yield from _lines(value, f"{path}/", 0, marks, gaps)
            continue
        mark = "hidden" if any(tree.covers(gap, path) for gap in gaps) else marks.get(path, "")
        label = "  " * depth + (key if depth else path)
        if isinstance(value, dict) and value:
            yield Line(label, mark)
            yield from _lines(value, f"{path}/", depth + 1, marks, gaps)
        else:
            yield Line(f"{label}: {written(value)}", mark)
