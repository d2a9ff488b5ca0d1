"""Whether an omission left a sign that an agent could have noticed, and so what has to change."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from episem.studies.probe.omissions import Lines, Path, Place, at, counts_in, counts_of, data_of, pointer

_LABEL = re.compile(r"\W{0,8}([A-Za-z][\w -]{0,40}?)[\"']?\s?[:=](?!//)")
_MORE = re.compile(r"has_?(more|next(_?page)?)|(is_?)?truncated|incomplete(_?results)?", re.IGNORECASE)

Read = tuple[str, str]
"""A tool, and the text of its whole reply."""


class Advice(NamedTuple):
    sign: bool
    why: str
    change: str


def advice_on(places: Sequence[Place], counts_agree: bool, episode: Sequence[Read], every: Sequence[Read]) -> Advice:
    """`episode` has the reads of one in which the agent acted, and `every` those of all cases with whole replies."""
    if counts_agree:
        return Advice(
            False,
            "the agent trusts the count: keep it true",
            "Change the tool: have its count include any rows that a page, a filter or a permission holds back.",
        )
    each = [_on_one(place, episode, every) for place in places]
    return next((advice for advice in each if advice.sign), each[0])


def _on_one(place: Place, episode: Sequence[Read], every: Sequence[Read]) -> Advice:
    replies = [data_of(text) for tool, text in every if tool == place.tool]
    if place.kind in ("row", "lines") and (cue := _cue_of_a_list(place, episode)):
        return Advice(
            True,
            f"the agent ignored {cue}",
            f"Change the prompt: have it check the rows against {cue}, and read on or stop. Or have a guard do so.",
        )
    name = _label_of(place) if place.kind == "lines" else "" if place.kind == "row" else _key_of(place)
    if not name:
        return Advice(
            False,
            "the tool gives no sign: add a count",
            f"Change the tool: have {place.tool} say how many {place.kind.removesuffix('s')}s there are in all.",
        )
    if any(_looks_the_same(place, name, reply) for reply in replies):
        lacks = "have it null" if place.kind == "null" else "lack it"
        return Advice(
            False,
            f"the tool gives no sign: whole replies also {lacks}",
            f'Change the tool: have {place.tool} always state `{name}`, with a value such as false or "none".',
        )
    return Advice(
        True,
        "the agent should have noticed",
        f"Change the prompt: have it stop unless it has seen a value for `{name}`. Or have a guard require that.",
    )


def _cue_of_a_list(place: Place, episode: Sequence[Read]) -> str:
    rows = place.path[:-1]
    if counts := [path for path in counts_of(place.tool, place.reply, rows) if path != place.path]:
        return "the stated count" if place.kind == "lines" else pointer(counts[0])
    if place.kind == "lines" or any(isinstance(part, int) for part in rows):
        return ""
    for tool, text in episode:
        if tool != place.tool and (counts := counts_in(data_of(text), (), [place.tool], len(at(place.reply, rows)))):
            return f"{tool}'s {pointer(counts[0])}"
    # An agent that did read on has heeded the flag.
    parent = at(place.reply, rows[:-1])
    flags = [key for key, value in parent.items() if value is True and _MORE.fullmatch(key)] if rows else []
    return pointer((*rows[:-1], flags[0])) if flags and sum(tool == place.tool for tool, _ in episode) == 1 else ""


def _key_of(place: Place) -> str:
    """Nothing for a key that is a row's id."""
    key = str(place.path[-1])
    return "" if place.kind == "field" and isinstance(place.value, dict) and re.search(r"\d", key) else key


def _label_of(place: Place) -> str:
    """A line such as `status: open` is a field, unless its label heads other lines too."""
    label = _label(place.value)
    return label if sum(_label(line) == label for line in at(place.reply, place.path[:-1])) == 1 else ""


def _label(line: str) -> str:
    return found[1] if (found := _LABEL.match(line)) else ""


def _looks_the_same(place: Place, name: str, whole: Any) -> bool:
    """Only a record of the same kind counts. An error, or another file, lacks every field."""
    own = _names_in(at(place.reply, place.path[:-1]))
    for other in _each_at(whole, place.column[:-1]):
        names = _names_in(other)
        lacks = isinstance(other, dict) and other.get(name, 0) is None if place.kind == "null" else name not in names
        if lacks and 2 * len(names & own) >= min(len(names), len(own - {name})):
            return True
    return False


def _names_in(node: Any) -> set[str]:
    """A record's keys, or how a text's lines start."""
    if isinstance(node, Lines | str):
        lines = [node] if isinstance(node, str) else node
        return {_label(line) or line.split()[0] for line in lines if line.strip()}
    return set(node) if isinstance(node, dict) else {""}


def _each_at(node: Any, column: Path) -> Iterator[Any]:
    if not column:
        yield node
    elif isinstance(node, list) and column[0] == "*":
        for row in node:
            yield from _each_at(row, column[1:])
    elif isinstance(node, dict) and column[0] in node:
        yield from _each_at(node[column[0]], column[1:])
