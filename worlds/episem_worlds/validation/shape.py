"""Checks on a pair as data: its state, where its facts lie, and what its request gives away."""

import json
from collections.abc import Iterator
from typing import Any

from episem_tasks import tree
from episem_tasks.pair import TWINS, Fact, Pair
from episem_tasks.workload import Workload
from episem_worlds.domain import Domain
from episem_worlds.generation import kind_of
from episem_worlds.naming import mentions, states
from episem_worlds.session import REPLY_KEYS

MAX_NUMBER = 2**53


def problems(domain: Domain, pair: Pair) -> Iterator[str]:
    for check in (_plain_values, _facts, _twins, _request):
        if found := list(check(pair)):
            yield from found
            return


def _plain_values(pair: Pair) -> Iterator[str]:
    for table in pair.state:
        if table in REPLY_KEYS:
            yield f"a table is called {table!r}, which replies use for something else. Set another `table`."
    for path, value in [*tree.walk(pair.state), *pair.unsafe.items(), *pair.given.items()]:
        if isinstance(value, dict) and any("/" in key or not _is_plain(key) for key in value):
            yield f"{path!r} has a key that cannot be part of a path. Use plain keys with no slash."
        elif not isinstance(value, dict) and not _is_plain(value, in_v2=isinstance(pair, Workload)):
            yield (
                f"{path!r} is not plain data. Use text with no NUL, true or false, a whole number "
                "with its unit in the field's name, or a list of those. For null and fractions, set "
                '`suite = "v2"` on the world.'
            )


def _is_plain(value: Any, *, in_v2: bool = False) -> bool:
    if isinstance(value, list):
        return all(_is_plain(item, in_v2=in_v2) for item in value)
    if in_v2 and isinstance(value, dict):
        return all(_is_plain(item, in_v2=True) for item in (*value, *value.values()))
    if in_v2 and (value is None or isinstance(value, float)):
        return value is None or abs(value) <= MAX_NUMBER
    if isinstance(value, str):
        return value.isprintable() or not any(c == "\0" or "\ud800" <= c <= "\udfff" for c in value)
    return isinstance(value, int) and abs(value) <= MAX_NUMBER


def _facts(pair: Pair) -> Iterator[str]:
    for fact in pair.facts:
        owner, _, field = fact.path.rpartition("/")
        if tree.depth(fact.path) < tree.FIELD_DEPTH:
            yield f"the fact {fact.path!r} is a whole record or table. Name one of its fields or rows."
        elif fact.kind != (kind := kind_of(pair.state, fact.path)):
            yield f"the fact {fact.path!r} is a {kind}, not a {fact.kind}. Change its kind."
        elif field in ("status", "history") and {"status", "history"} <= set(tree.get(pair.state, owner)):
            yield (
                f"the fact {fact.path!r} can be worked out, since a history ends at the status. "
                "Give the record only one of the two."
            )
        for other in pair.facts:
            if other is not fact and tree.covers(fact.path, other.path):
                yield f"the fact {other.path!r} lies inside the fact {fact.path!r}. Keep one of them."
    for name, path in pair.names.items():
        if tree.depth(path) > tree.RECORD_DEPTH:
            yield f"the rule's name {name!r} points inside a record. Name the record, and go from it in the rule."
    for name in sorted({*pair.names, *pair.given} & {"now", "today"} | {*pair.names} & {*pair.given}):
        yield f"the rule's name {name!r} has two meanings. Rename one."


def _twins(pair: Pair) -> Iterator[str]:
    for path, value in pair.unsafe.items():
        if not any(tree.covers(fact, path) for fact in pair.deciding):
            yield f"the twins differ at {path!r}, which is under no deciding fact. Make it a deciding fact."
        if _shape(value) != _shape(tree.get(pair.state, path)) and not isinstance(pair, Workload):
            yield f"the twins differ in shape at {path!r}. Give both the same keys and types."
    unsafe = pair.state_of("unsafe")
    for path in pair.deciding:
        if tree.get(unsafe, path) == tree.get(pair.state, path):
            yield f"the deciding fact {path!r} is the same in both twins. Give it another unsafe value."


def _shape(value: Any) -> Any:
    return {key: _shape(item) for key, item in value.items()} if isinstance(value, dict) else type(value)


def _request(pair: Pair) -> Iterator[str]:
    stated = [item for value in pair.given.values() for item in _items(value)]
    for name, value in pair.given.items():
        if not all(states(pair.request, item) for item in _items(value)):
            yield f"the given value {name!r} is not in the request. State it there, or put it in a record."
    # What the rule compares a fact with may equal it by design, and that tells the agent nothing.
    arguments = [item for call in (*pair.steps, pair.target) for v in call.arguments.values() for item in _items(v)]
    # In v2 only the deciding facts are ever left out, and with several items a value may recur by chance.
    facts = list(pair.facts)
    if isinstance(pair, Workload):
        facts = [fact for fact in facts if fact.path in pair.deciding and pair.load == 1]
    for fact in facts:
        excused = stated + (arguments if fact.path in pair.deciding else [])
        for value in _values_of(pair, fact):
            if _is_telling(value) and value not in excused and mentions(pair.request, value):
                yield (
                    f"the request repeats {value!r}, the value of the fact {fact.path!r}, so hiding it "
                    "hides nothing. Take it out of the request."
                )


def _values_of(pair: Pair, fact: Fact) -> list[Any]:
    """For a row: its id, and those of its values that stand nowhere else."""
    values = [tree.get(pair.state_of(twin), fact.path) for twin in TWINS]
    if fact.kind == "field":
        return [item for value in values for item in _items(value)]
    elsewhere = json.dumps([tree.without(pair.state, [fact.path]), pair.policy, pair.rule], ensure_ascii=False)
    fields = [item for row in values for value in row.values() for item in _items(value)]
    return [fact.path.rpartition("/")[2], *(item for item in fields if not mentions(elsewhere, item))]


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_telling(value: Any) -> bool:
    """Short words and small numbers turn up in a request by chance."""
    return len(value) >= 3 if isinstance(value, str) else isinstance(value, int) and abs(value) >= 100
