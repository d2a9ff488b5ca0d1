"""Lists that come in pages: whether the pages that were read make up the whole."""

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


class Position(NamedTuple):
    """Where a page lies, going by its call and its reply. A start of None is the list's own."""

    start: Any
    following: Any
    """Where the next page starts, or None after the last."""
    size: Any
    total: int | None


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

    def position(self, chosen: Arguments, reply: Any, place: str) -> Position:
        start = chosen.get(self.argument or "")
        if start is not None and not (is_id(start) if self.cursor else type(start) is int):
            raise MisfitError(f"{self.argument} is {type(start).__name__}, so its page cannot be placed")
        start = None if not self.cursor and start == bool(self.page) else start
        rows, more, total = (_field(reply, name) for name in (self.rows, self.more, self.total))
        for name, value, kind in ((self.rows, rows, list), (self.more, more, bool), (self.total, total, int)):
            if name and type(value) is not kind:
                raise MisfitError(f"{place} has no {kind.__name__} at {name}, so it may be only a part")
        if self.next and not self.more and not self.total and _field(reply, self.next) is _MISSING:
            raise MisfitError(f"{place} has no {self.next}, so it may be only a part")
        if self.cursor:
            following = _field(reply, self.next) if self.next else _field(rows[-1], self.id) if rows else None
        else:
            following = (start or 1) + 1 if self.page else (start or 0) + len(rows)
        goes_on = more if self.more else _field(reply, self.next) not in (None, "") if not self.total else True
        if goes_on and not self.total and not is_id(following):
            raise MisfitError(f"{place} has more, and does not say where that starts")
        following = following if goes_on and is_id(following) else None
        return Position(start, following, chosen.get(self.size or ""), total if self.total else None)

    def chain(self, read: list[tuple[Position, Any]]) -> tuple[Any, Arguments | None]:
        """The whole reply, or else None and what to ask for next. `read` has each page's value, the latest last."""
        pages: list[tuple[Position, Any]] = []
        start, count = None, 0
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
            position, count = page[0], count + len(tree.get(page[1], _path(self.rows)))
            if position.following is None or (not self.more and count == position.total):
                is_whole = {each.total for each, _ in pages} <= {None, count}
                return (self._joined([value for _, value in pages]), None) if is_whole else (None, {})
            start = position.following

    def _arguments_for(self, start: Any, size: Any) -> Arguments | None:
        sized = {self.size: size} if self.size and size is not None else {}
        return {self.argument: start} | sized if self.argument else None

    def _joined(self, values: list[Any]) -> Any:
        """A field that differs from page to page is not known of the whole."""
        rows = [row for value in values for row in tree.get(value, _path(self.rows))]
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


def drop_partial_lists(reply: Any, value: Any, paged: str | None, path: str = "") -> Iterator[str]:
    """Takes out of a fitted value each list that the reply itself says is not whole, and gives its name."""
    reply = opened(reply)
    if isinstance(value, list) and isinstance(reply, list | tuple):
        for row, fitted in zip(reply, value, strict=True):
            yield from drop_partial_lists(row, fitted, None, path)
    if not (isinstance(value, dict) and isinstance(reply, dict)):
        return
    # A part of the record that has a list of its own speaks of that one.
    parts = [
        each for each in map(opened, reply.values()) if isinstance(each, dict) and list not in map(type, each.values())
    ]
    signs = [item for part in (reply, *parts) for item in part.items()]
    has_more = any(says_there_is_more(str(name), item) for name, item in signs)
    total = max((item for name, item in signs if name in _TOTALS and type(item) is int), default=0)
    longest = max((len(item) for item in reply.values() if isinstance(item, list)), default=0)
    is_paged_here = paged is not None and paged.rpartition(".")[0] == path.removesuffix(".")
    for name in list(value):
        if isinstance(value[name], list) and not is_paged_here and (has_more or total > longest):
            del value[name]
            yield path + name
        else:
            yield from drop_partial_lists(reply[name], value[name], paged, f"{path}{name}.")
