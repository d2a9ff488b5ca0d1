"""What can be left out of a reply, and the reply without it."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from episem.user_tools.base import as_data
from episem_tasks import jsontext

Kind = Literal["field", "null", "row", "lines"]
Path = tuple[str | int, ...]

_COUNT_WORDS = {"count", "total", "size", "length", "num", "number", "n"}
_PLAIN_WORDS = {
    "of",
    "result",
    "item",
    "row",
    "record",
    "entry",
    "entrie",
    "element",
    "hit",
    "match",
    "returned",
    "odata",
}
_PAGING = re.compile(r"more|next|cursor|page|offset", re.IGNORECASE)
_STATED_COUNT = re.compile(r"^\D{0,40}?\b(\d+) [a-z]+\b\D*$|\b(?:count|total)\W{1,3}(\d+)\W*$", re.IGNORECASE)


class Lines(list[str]):
    """A text, as its lines. A pointer counts them from 0, as it does the elements of a list."""


class Omission(NamedTuple):
    facts: tuple[str, ...] = ()
    counts_agree: bool = False
    """Whether a reply's counts are lowered to match the rows that are left."""


class Place(NamedTuple):
    """One thing that a reply could lack."""

    fact: str
    """The same wherever that thing is shown, in any reply."""
    tool: str
    kind: Kind
    path: Path
    reply: Any

    @property
    def value(self) -> Any:
        return at(self.reply, self.path)

    @property
    def column(self) -> Path:
        """The path, with every row alike."""
        return tuple("*" if isinstance(part, int) else part for part in self.path)


def pointer(path: Path) -> str:
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)


def at(data: Any, path: Path) -> Any:
    for part in path:
        data = data[part]
    return data


def data_of(text: str) -> Any:
    data = as_data(text)
    return _with_lines(data) if isinstance(data, dict | list) else Lines(text.split("\n"))


def _with_lines(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_lines(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_lines(item) for item in value]
    return Lines(value.split("\n")) if isinstance(value, str) and "\n" in value.strip() else value


@lru_cache(maxsize=64)
def places_in(tool: str, text: str) -> tuple[Place, ...]:
    data = data_of(text)
    return tuple(
        Place(jsontext.digest([kind, fact])[:12], tool, kind, path, data)
        for kind, path, fact in _candidates(data, (), [tool])
    )


def _candidates(node: Any, path: Path, owner: list[Any]) -> Iterator[tuple[Kind, Path, Any]]:
    """A record with an id is the same record in every reply. Any other is known by its tool and its place."""
    if isinstance(node, dict):
        owner = _id_of(node) or owner
        for key, value in node.items():
            # A list may be paged differently from reply to reply.
            fact = [*owner, key, None if isinstance(value, dict | list) else value]
            yield "field", (*path, key), fact
            if value is not None:
                yield "null", (*path, key), fact
            yield from _candidates(value, (*path, key), [*owner, key])
    elif isinstance(node, list):
        repeats = Counter[str]()
        for index, row in enumerate(node):
            repeats[content := jsontext.digest(row)] += 1
            fact = _id_of(row) or [*owner, content, repeats[content]]
            if not isinstance(node, Lines) or row.strip():
                yield "lines" if isinstance(node, Lines) else "row", (*path, index), fact
            yield from _candidates(row, (*path, index), fact)


def _id_of(node: Any) -> list[Any]:
    """Numbers will not do, since every table has its 1."""
    return ["id", node["id"]] if isinstance(node, dict) and isinstance(node.get("id"), str) else []


def leave_out(tool: str, text: str, omission: Omission) -> tuple[str, list[Place]]:
    """The reply as the agent is to get it, and what it has lost."""
    facts = set(omission.facts)
    if not (lost := [place for place in places_in(tool, text) if place.fact in facts] if facts else []):
        return text, []
    data, changes = lost[0].reply, dict[Path, Any]({place.path: None for place in lost if place.kind == "null"})
    gone = {place.path for place in lost if place.kind != "null"}
    lists = Counter(place.path[:-1] for place in lost if place.kind in ("row", "lines") and omission.counts_agree)
    for rows, number in lists.items():
        changes |= {path: _lowered(at(data, path), number) for path in counts_of(tool, data, rows)}
    shown = _rebuilt(data, (), gone, changes)
    return shown if isinstance(data, Lines) else in_the_style_of(text, shown), lost


def _rebuilt(node: Any, path: Path, gone: Collection[Path], changes: dict[Path, Any]) -> Any:
    if path in changes:
        return changes[path]
    if not isinstance(node, dict | list):
        return node
    items = node.items() if isinstance(node, dict) else enumerate(node)
    kept = {key: _rebuilt(item, (*path, key), gone, changes) for key, item in items if (*path, key) not in gone}
    return kept if isinstance(node, dict) else ("\n".join if isinstance(node, Lines) else list)(kept.values())


def in_the_style_of(text: str, data: Any) -> str:
    """So that the layout does not give a changed reply away."""
    indent = re.match(r"\s*[\[{]\r?\n([ \t]*)", text)
    separators = None if indent or re.search(r'["\d\]}][:,] ', text) else (",", ":")
    return json.dumps(data, indent=indent[1] if indent else None, separators=separators, ensure_ascii=text.isascii())


def counts_of(tool: str, data: Any, rows: Path) -> list[Path]:
    """Where the reply says how long this list or text is."""
    listed = at(data, rows)
    if isinstance(listed, Lines):
        filled = [index for index, line in enumerate(listed) if line.strip()]
        stated = ((index, _STATED_COUNT.search(listed[index][:200])) for index in {*filled[:1], *filled[-1:]})
        return [(*rows, index) for index, found in stated if found and int(found[1] or found[2]) == len(filled) - 1]
    # A bare `count` is of this list only if no other could be meant.
    owner = next((rows[: end + 1] for end in reversed(range(len(rows))) if isinstance(rows[end], int)), ())
    is_alone = sum(isinstance(value, list) and not isinstance(value, Lines) for _, value in _fields(data, owner)) == 1
    return counts_in(data, owner, [str(rows[-1]) if rows else "", tool * is_alone], len(listed), is_alone=is_alone)


def counts_in(data: Any, owner: Path, names: Sequence[str], length: int, *, is_alone: bool = False) -> list[Path]:
    """The fields of one record that count a list which goes by these names."""
    fields, found = list(_fields(data, owner)), []
    is_paged = any(_PAGING.search(str(path[-1])) for path, _ in fields)
    for path, value in fields:
        words = words_in(str(path[-1]))
        subject = words - _COUNT_WORDS - _PLAIN_WORDS
        is_of_the_list = subject <= words_in(" ".join(names)) if subject else is_alone
        if type(value) is int and words & _COUNT_WORDS and is_of_the_list:
            found += [path] * (value == length or (value > length and is_paged and words != {"size"}))
    return found


def _fields(data: Any, owner: Path) -> Iterator[tuple[Path, Any]]:
    """Those of a record and of its parts, short of any rows."""
    node = at(data, owner)
    for key, value in node.items() if isinstance(node, dict) else ():
        yield (*owner, key), value
        yield from _fields(data, (*owner, key))


def words_in(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", text)}


def _lowered(count: int | str, by: int) -> int | str:
    if isinstance(count, int):
        return count - by
    found = _STATED_COUNT.search(count[:200])
    assert found
    group = 1 if found[1] else 2
    return f"{count[: found.start(group)]}{max(0, int(found[group]) - by)}{count[found.end(group) :]}"
