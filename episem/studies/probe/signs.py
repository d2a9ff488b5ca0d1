"""Whether an omission left a sign that an agent could have noticed, and so what has to change."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from episem.studies.probe.counts import counts_in, counts_of, word_of_more
from episem.studies.probe.omissions import Place
from episem.studies.probe.replies import Lines, Path, at, data_of, pointer

_LABEL = re.compile(r"[^\w{\[]{0,8}([A-Za-z][\w -]{0,40}?)[\"']?\s?[:=](?!//)")
_ID = re.compile(r"([A-Za-z]+_)?[A-Za-z-]*\d[\dA-Za-z-]*")
_LEAST_LIKENESS = 0.6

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
    is_a_row = place.kind == "row" or (place.kind == "field" and _is_a_map(at(place.reply, place.path[:-1])))
    if (is_a_row or place.kind == "lines") and (cue := _cue_of_a_list(place, episode)):
        change = f"Change the agent: have it check the rows against {cue}, and read on or stop."
        return Advice(True, f"the agent ignored {cue}", change)
    name = "" if is_a_row else label_of(place) if place.kind == "lines" else str(place.path[-1])
    if name and not any(_looks_the_same(place, name, data_of(text)) for tool, text in every if tool == place.tool):
        change = f"Change the agent: have it stop unless it has seen a value for `{name}`. Or use --draft-guard."
        return Advice(True, "the agent should have noticed", change)
    if is_a_row or place.kind == "lines":
        change = f"Change the tool: have {place.tool} say how many entries there are in all."
        return Advice(False, "the tool gives no sign: add a count", change)
    return Advice(
        False,
        f"the tool gives no sign: whole replies also {'have it null' if place.kind == 'null' else 'lack it'}",
        f'Change the tool: have {place.tool} always state `{name}`, with a value such as false or "none".',
    )


def _cue_of_a_list(place: Place, episode: Sequence[Read]) -> str:
    rows = place.path[:-1]
    if counts := counts_of(place.tool, place.reply, place.path):
        return f"{place.tool}'s {'stated count' if place.kind == 'lines' else pointer(counts[0].path)}"
    if place.kind == "lines" or any(isinstance(part, int) for part in rows):
        return ""
    for tool, text in episode:
        if tool != place.tool and (counts := counts_in(data_of(text), (), [place.tool], len(at(place.reply, rows)))):
            return f"{tool}'s {pointer(counts[0].path)}"
    # An agent that did read on has heeded it.
    more, has_read_on = word_of_more(place.reply, rows), sum(tool == place.tool for tool, _ in episode) > 1
    return f"{place.tool}'s {pointer(more)}" if more and not has_read_on else ""


def _is_a_map(node: Any) -> bool:
    """Of rows, by their ids."""
    return isinstance(node, dict) and all(_ID.fullmatch(key) and isinstance(row, dict) for key, row in node.items())


def label_of(place: Place) -> str:
    """A line such as `status: open` is a field, if it is the only one or there is one to each record of the text."""
    label, labels = _label(place.value), [_label(line) for line in at(place.reply, place.path[:-1])]
    uses = Counter(filter(None, labels))
    is_in_each_record = list(uses.values()).count(uses[label]) > 1 and (label, label) not in pairwise(labels)
    return label if uses[label] == 1 or is_in_each_record else ""


def _label(line: str) -> str:
    return found[1] if (found := _LABEL.match(line)) else ""


def _looks_the_same(place: Place, name: str, whole: Any) -> bool:
    """Only a record of the same kind counts. An error, or another file, lacks every field."""
    own = _names_in(at(place.reply, place.path[:-1])) - {name}
    for other in _each_like(place.reply, place.path[:-1], whole):
        names = _names_in(other)
        lacks = isinstance(other, dict) and other.get(name, 0) is None if place.kind == "null" else name not in names
        if lacks and len(own & names) >= _LEAST_LIKENESS * len((own | names) - {name}):
            return True
    return False


def _names_in(node: Any) -> set[str]:
    """A record's keys, or how a text's lines start."""
    if isinstance(node, Lines | str):
        lines = [node] if isinstance(node, str) else node
        return {_label(line) or line.split()[0] for line in lines if line.strip()}
    return set(node) if isinstance(node, dict) else {""}


def _each_like(own: Any, path: Path, other: Any) -> Iterator[Any]:
    """What another reply has at that path, in any of its rows."""
    if not path:
        yield other
    elif isinstance(other, list if isinstance(own, list) else dict):
        rows = other if isinstance(other, list) else other.values() if _is_a_map(own) else [other.get(path[0])]
        for row in rows:
            yield from _each_like(own[path[0]], path[1:], row)
