"""Lists that come in pages: whether the pages that were read make up the whole."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

from pydantic import model_validator

from episem.core.files import Written
from episem.guards.library.calls import Arguments
from episem.guards.library.values import MisfitError, is_id, opened
from episem.user_tools.paging import says_there_is_more
from episem_tasks import tree

_MISSING: Any = object()
_TOTALS = ("total_count", "totalCount", "total_results", "totalResults")
_ABOUT_THE_REPLY = re.compile("meta|pag|link|info|cursor", re.IGNORECASE)
_OF_A_LISTING = {
    "data",
    "results",
    "rows",
    "records",
    "hits",
    "page",
    "offset",
    "limit",
    "per_page",
    "page_size",
    "pageSize",
}


class Position(NamedTuple):
    """Where a page lies, going by its call and its reply. A start of None is the list's own."""

    start: Any
    following: Any
    """Where the next page starts, or None after the last."""
    size: Any
    total: int | None
    ids: list[Any]
    """Of its rows, where they have one. Pages may overlap."""


class Pages(Written):
    """Fields of the reply may be nested, as in `meta.total`."""

    rows: str
    more: str | None = None
    next: str | None = None
    """The field with the next cursor. By default the cursor is the last row's `id`."""
    total: str | None = None
    id: str = "id"
    cursor: str | None = None
    offset: str | None = None
    page: str | None = None
    first: int = 1
    """The number of the first page."""
    omits_next: bool = False
    """The last page has no `next` at all, and not a null one."""
    size: str | None = None
    """The argument that sets a page's size, and so narrows nothing."""

    @model_validator(mode="after")
    def _can_tell_the_end(self) -> Self:
        if not (self.more or self.next or self.total):
            raise ValueError("give `more`, `next` or `total`, so that the last page can be told")
        if sum(map(bool, (self.cursor, self.offset, self.page))) > 1:
            raise ValueError("give only one of `cursor`, `offset` and `page`")
        return self

    @property
    def argument(self) -> str | None:
        return self.cursor or self.offset or self.page

    @property
    def start(self) -> int:
        return self.first if self.page else 0

    def position(self, chosen: Arguments, reply: Any, place: str) -> Position:
        start = chosen.get(self.argument or "")
        if start is not None and not (is_id(start) if self.cursor else type(start) is int):
            raise MisfitError(f"{self.argument} is {type(start).__name__}, so its page cannot be placed")
        start = None if not self.cursor and start == self.start else start
        rows, more, total = (_field(reply, name) for name in (self.rows, self.more, self.total))
        for name, value, kind in ((self.rows, rows, list), (self.more, more, bool), (self.total, total, int)):
            if name and type(value) is not kind:
                raise MisfitError(f"{place} has no {kind.__name__} at {name}, so it may be only a part")
        if self.next and not (self.more or self.total or self.omits_next) and _field(reply, self.next) is _MISSING:
            raise MisfitError(f"{place} has no {self.next}. If a last page never has, declare `omits_next`")
        if self.cursor:
            following = _field(reply, self.next) if self.next else _field(rows[-1], self.id) if rows else None
        else:
            following = (self.start if start is None else start) + (1 if self.page else len(rows))
        goes_on = (
            more if self.more else _field(reply, self.next) not in (None, "", _MISSING) if not self.total else True
        )
        if goes_on and not self.total and not is_id(following):
            raise MisfitError(f"{place} has more, and does not say where that starts")
        following = following if goes_on and is_id(following) else None
        flags = [name for name, value in _signs(reply) if value is True and says_there_is_more(name, value)]
        if flags := [name for name in flags if "incomplete" in name.lower() or not goes_on]:
            raise MisfitError(f"{place} has a true {flags[0]}, so it may be only a part")
        ids = [each if is_id(each := _field(row, self.id)) else object() for row in rows]
        return Position(start, following, chosen.get(self.size or ""), total if self.total else None, ids)

    def chain(self, read: list[tuple[Position, Any]]) -> tuple[Any, Arguments | None]:
        """The whole reply, or else None and what to ask for next. `read` has each page's value, the latest last."""
        pages: list[tuple[Position, Any]] = []
        start, rows = None, dict[Any, Any]()
        while True:
            # Page numbers mean the same only at one size.
            fitting = (each for each in reversed(read) if not (self.page and pages) or each[0].size == pages[0][0].size)
            page = next(
                (each for each in fitting if each[0].start == start and type(each[0].start) is type(start)), None
            )
            if page is None:
                return None, self._arguments_for(start, pages[0][0].size) if pages else {}
            if any(page is each for each in pages):
                return None, None
            pages.append(page)
            position, repeats = page[0], Counter[Any]()
            for row_id, row in zip(position.ids, tree.get(page[1], _path(self.rows)), strict=True):
                repeats[row_id] += 1
                # A row that an earlier page had counts once. Two that differ both count, whatever their ids.
                rows[row_id, repeats[row_id], repr(row)] = row
            count = len(rows)
            if position.following is None or (not self.more and count == position.total):
                is_whole = {each.total for each, _ in pages} <= {None, count}
                return (
                    (self._joined([value for _, value in pages], list(rows.values())), None) if is_whole else (None, {})
                )
            start = position.following

    def _arguments_for(self, start: Any, size: Any) -> Arguments | None:
        sized = {self.size: size} if self.size and size is not None else {}
        return {self.argument: start} | sized if self.argument else None

    def _joined(self, values: list[Any], rows: list[Any]) -> Any:
        """A field that differs from page to page is not known of the whole."""
        ending = {
            _path(name): tree.get(values[-1], _path(name))
            for name in (self.more, self.next)
            if name and tree.has(values[-1], _path(name))
        }
        return tree.with_values(_in_common(values), {_path(self.rows): rows, **ending})


def _path(name: str) -> str:
    return name.replace(".", "/")


def _field(value: Any, name: str | None) -> Any:
    for part in name.split(".") if name else [None]:
        value = (
            record.get(part, _MISSING)
            if isinstance(record := opened(value, with_defaults=False), Mapping)
            else _MISSING
        )
    return value


def _in_common(values: list[Any]) -> Any:
    first = values[0]
    if not all(isinstance(value, dict) for value in values):
        return first if all(value == first for value in values) else _MISSING
    shared = {name: _in_common([value.get(name, _MISSING) for value in values]) for name in first}
    return {name: value for name, value in shared.items() if value is not _MISSING}


def _signs(record: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """A record's own fields, and those of its parts that are about the reply, such as `meta`."""
    for name, value in record.items() if isinstance(record := opened(record), Mapping) and depth < 3 else ():
        yield str(name), value
        yield from _signs(value, depth + 1) if _ABOUT_THE_REPLY.search(str(name)) else ()


def drop_partial_lists(
    reply: Any, value: Any, paged: str | None, path: str = "", *, is_cut: bool = False
) -> Iterator[str]:
    """Takes out of a fitted value each list that the reply itself says is not whole, and gives its name."""
    reply = opened(reply)
    if isinstance(value, list) and isinstance(reply, list | tuple):
        for row, fitted in zip(reply, value, strict=True):
            yield from drop_partial_lists(row, fitted, None, path)
    if not (isinstance(value, dict) and isinstance(reply, dict)):
        return
    signs = list(_signs(reply))
    lengths = [len(item) for item in reply.values() if isinstance(item, list)]
    # Anywhere but in a listing, a bare `total` is likelier to be money.
    totals = (*_TOTALS, *["total"] * any(name in _OF_A_LISTING for name, _ in signs))
    is_cut |= any(says_there_is_more(name, item) for name, item in signs)
    is_cut |= any(name in totals and type(item) is int and item > max(lengths, default=item) for name, item in signs)
    # Where pages are declared, the signs on the way to their list are about that one.
    is_cut &= not (paged is not None and paged.startswith(path))
    for name in list(value):
        if isinstance(value[name], list) and is_cut:
            del value[name]
            yield path + name
        else:
            yield from drop_partial_lists(
                reply[name], value[name], paged, f"{path}{name}.", is_cut=is_cut and not lengths
            )
