"""Where a reply says how long a list is, or that it has more."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from episem.studies.probe.replies import Lines, Path, at, words_in
from episem.user_tools.paging import MORE, NEXT, says_there_is_more

_COUNTING = words_in("count total size length num number n")
_OF_ANYTHING = words_in("of results items rows records entry entries elements hits matches returned odata")
_PAGING = re.compile(
    rf"{MORE.pattern}|{NEXT.pattern}|next|cursor|offset|limit|page|per_?page|page_?size", re.IGNORECASE
)
_STATED = re.compile(r"(?<![\w.,:$-])(\d{1,6}) [a-z]{3}|\b(?:count|total)\W{1,3}(\d{1,6})(?![\w.,])", re.IGNORECASE)
_EDGE = 3
"""A text states its count within so many lines of an end."""


class Count(NamedTuple):
    path: Path
    span: tuple[int, int] | None = None
    """Of the number, in a line of text."""

    def lowered(self, value: Any, by: int) -> Any:
        if self.span is None:
            return value - by
        return f"{value[: self.span[0]]}{int(value[slice(*self.span)]) - by}{value[self.span[1] :]}"


def counts_of(tool: str, data: Any, row: Path) -> list[Count]:
    """Those that count this row or line."""
    rows, listed = row[:-1], at(data, row[:-1])
    if isinstance(listed, Lines):
        return [Count((*rows, line), span) for line, span, counted in _stated_in(tuple(listed)) if row[-1] in counted]
    # A bare `count` is of this list only if no other could be meant.
    others = [each for path, each in _fields(data, _record_of(rows)) if type(each) is list and each and path != rows]
    names, is_meant = [str(rows[-1]) if rows else "", tool * (not others)], len(listed) not in map(len, others)
    return counts_in(data, _record_of(rows), names, len(listed), is_meant=is_meant)


def counts_in(data: Any, record: Path, names: Sequence[str], length: int, *, is_meant: bool = False) -> list[Count]:
    """The fields of one record that count a list which goes by these names."""
    fields, found = list(_fields(data, record)), []
    for path, value in fields:
        words = words_in(str(path[-1]))
        subject = words - _COUNTING - _OF_ANYTHING
        if type(value) is int and words & _COUNTING and (subject <= words_in(" ".join(names)) if subject else is_meant):
            # Beside no paging, a larger `total` is likelier to be money.
            is_paged = words != {"size"} and any(map(_PAGING.fullmatch, at(data, path[:-1])))
            found += [Count(path)] * (value == length or (value > length and is_paged))
    return found


def word_of_more(data: Any, rows: Path) -> Path | None:
    fields = _fields(data, rows[:-1]) if rows else ()
    return next((path for path, value in fields if says_there_is_more(str(path[-1]), value)), None)


def _record_of(rows: Path) -> Path:
    return next((rows[: end + 1] for end in reversed(range(len(rows))) if isinstance(rows[end], int)), ())


def _fields(data: Any, record: Path) -> Iterator[tuple[Path, Any]]:
    """Those of a record and of its parts, short of any rows."""
    node = at(data, record)
    for key, value in node.items() if isinstance(node, dict) else ():
        yield (*record, key), value
        yield from _fields(data, (*record, key))


@lru_cache(maxsize=64)
def _stated_in(lines: tuple[str, ...]) -> list[tuple[int, tuple[int, int], set[int]]]:
    """Each stated number that is the size of a set of lines: all the others, a paragraph, or those that start alike."""
    filled = [index for index, line in enumerate(lines) if line.strip()]
    alike = defaultdict[str, set[int]](set)
    for index in filled:
        alike[re.sub(r"\d", "", lines[index].split()[0])].add(index)
    runs = groupby(range(len(lines)), key=lambda index: bool(lines[index].strip()))
    sets = [set(filled), *(set(run) for is_filled, run in runs if is_filled), *alike.values()]
    found = []
    for index in sorted({*filled[:_EDGE], *filled[-_EDGE:]}):
        for stated in _STATED.finditer(lines[index][:200]):
            group = 1 if stated[1] else 2
            # Any line starts like itself, so a 1 would count everything.
            fitting = [each - {index} for each in (sets if int(stated[group]) > 1 else sets[:1])]
            if counted := set[int]().union(*(each for each in fitting if len(each) == int(stated[group]))):
                found.append((index, stated.span(group), counted))
    return found
