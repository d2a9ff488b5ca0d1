"""Resolves every path that a rule spells out, since `&&` and `||` can step over a misspelt one for ever."""

from collections.abc import Iterator
from typing import Any

from episem_auditor.rules import TOKEN, Rule
from episem_tasks import tree
from episem_tasks.errors import suggest
from episem_tasks.pair import Pair
from episem_worlds.domain import Domain


def problems(domain: Domain, pair: Pair) -> Iterator[str]:
    Rule.of(pair).evidence({})
    # The values that the expression so far may stand for, or None where that is not known.
    current: list[Any] | None = None
    indexed: list[list[Any] | None] = []
    for token in TOKEN.finditer(pair.rule):
        if token["function"] == "has":
            yield "the rule uses has(), which takes a hidden field for an absent one. Compare its value instead."
        if field := token["field"]:
            known = _keys(pair, current)
            if known is not None and field not in known:
                yield f"the rule reads the field {field!r}, which the state lacks there. {suggest(field, known)}"
            current = current and [node[field] for node in current if isinstance(node, dict) and field in node]
        elif token["name"] in pair.names:
            current = [tree.get(pair.state, pair.names[token["name"]])]
        elif token[0] == "[":
            indexed.append(current)
            current = None
        elif token[0] == "]" and indexed:
            tables = indexed.pop()
            current = tables and [row for table in tables if isinstance(table, dict) for row in table.values()]
        else:
            current = None


def _keys(pair: Pair, nodes: list[Any] | None) -> set[str] | None:
    """The fields that may follow. None after an empty collection, whose rows nothing can be told of."""
    if nodes is None:
        return {path.rpartition("/")[2] for path, _ in tree.walk(pair.state)}
    return {key for node in nodes if isinstance(node, dict) for key in node} if nodes else None
