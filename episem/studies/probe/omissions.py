"""What can be left out of a reply, and the reply without it."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from episem.studies.probe.counts import counts_of
from episem.studies.probe.replies import Lines, Path, at, data_of, in_the_style_of
from episem_tasks import jsontext

Kind = Literal["field", "null", "row", "lines"]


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
    rows = (place for place in lost if omission.counts_agree and place.kind in ("row", "lines"))
    counts = Counter(count for place in rows for count in counts_of(tool, data, place.path))
    changes |= {count.path: count.lowered(at(data, count.path), number) for count, number in counts.items()}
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
