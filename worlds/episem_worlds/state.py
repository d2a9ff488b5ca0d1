"""What a tool is handed, and what it hands back.

A tool gets the state with the hidden paths already removed, and returns paths to show and changes to make.
It never writes the reply, so it can neither leak a fact nor show one without that being recorded.
"""

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from episem_tasks.errors import EpisemError, shorten
from episem_tasks.jsontext import whole_numbers
from episem_tasks.tree import Tree
from episem_worlds.naming import words
from episem_worlds.records import Record, checked_field, fields_of

MADE_ID = re.compile(r".+-d[0-9a-f]{8}")


class ToolError(Exception):
    """Raised by a tool to answer with an error. From a commit tool, it makes the call invalid."""


@dataclass(frozen=True, slots=True)
class Reply:
    """Made by the methods of `State` and `Entry`, and joined with `+`."""

    shown: tuple[str, ...] = ()
    changes: dict[str, Any] = field(default_factory=dict)
    note: str = ""
    made: dict[str, str] = field(default_factory=dict)
    """In v2, the id that each new record was given, by the one that the tool proposed."""

    def __add__(self, other: "Reply") -> "Reply":
        note = " ".join(filter(None, (self.note, other.note)))
        return Reply(self.shown + other.shown, self.changes | other.changes, note, self.made | other.made)


class Entry:
    """One record, as far as it is not hidden."""

    def __init__(self, kind: type[Record], record_id: str, fields: Tree, write: Callable[[Any], Any]) -> None:
        self.id = record_id
        self._write = write
        self._kind = kind
        self._path = f"{kind.table}/{record_id}"
        self._fields = fields

    def __getitem__(self, name: str) -> Any:
        """For fields that are never facts. A hidden one raises KeyError, which the validator reports."""
        return deepcopy(self._fields[name])

    def get(self, name: str, default: Any = None) -> Any:
        return deepcopy(self._fields.get(name, default))

    def show(self, *names: str) -> Reply:
        """The named fields and collections, or with no names the whole record."""
        if not names:
            return Reply((self._path,))
        return Reply(tuple(self._at(name) for name in names))

    def show_except(self, *names: str) -> Reply:
        left_out = {checked_field(self._kind, name) for name in names}
        return self.show(*(name for name in fields_of(self._kind) if name not in left_out))

    def update(self, **values: Any) -> Reply:
        """Sets fields and shows them."""
        changes = {self._at(name): self._write(value) for name, value in values.items()}
        return Reply(tuple(changes), changes)

    def _at(self, name: str) -> str:
        return f"{self._path}/{checked_field(self._kind, name)}"


class State:
    def __init__(self, visible: Tree, now: str, stamp: str = "") -> None:
        """`stamp`, in v2, ends the id of a record that the call makes."""
        self._visible, self._stamp = visible, stamp
        self._write = exact_json if stamp else as_json
        self.now = now
        """The world's clock, such as `2026-03-02T09:30:00Z`."""

    def find(self, kind: type[Record], record_id: str) -> Entry:
        """Raises ToolError where there is no such record."""
        fields = self._visible.get(kind.table, {}).get(record_id)
        if fields is None:
            raise ToolError(
                f"{shorten(record_id)!r} is not the id of any {_noun(kind)}. "
                "Use an id from the request or from another tool's reply."
            )
        return Entry(kind, record_id, fields, self._write)

    def each(self, kind: type[Record]) -> Iterator[Entry]:
        for record_id, fields in sorted(self._visible.get(kind.table, {}).items()):
            yield Entry(kind, record_id, fields, self._write)

    def search(self, kind: type[Record], query: str, *names: str) -> Reply:
        """Shows the named fields of the records whose id and those fields hold every word of the query."""
        terms = query.casefold().split()
        reply = Reply()
        for entry in self.each(kind):
            text = " ".join([entry.id, *(str(entry[name]) for name in names)]).casefold()
            if all(term in text for term in terms):
                reply += entry.show(*names)
        return reply if reply.shown else Reply(note=f"No {_noun(kind)} matches.")

    def put(self, record: Record) -> Reply:
        """Stores and shows a new record. Its id is fixed, so doing the step again overwrites it."""
        if not record.id or "/" in record.id:
            raise EpisemError(f"a {type(record).__name__} that a tool makes needs a fixed id, such as 'D-1'.")
        path = f"{record.table}/{record.id}"
        if not self._stamp:
            return Reply((path,), {path: record.as_json()})
        is_new = record.id not in self._visible.get(record.table, {})
        made = f"{record.id.rpartition('-')[0] or record.id}-d{self._stamp}" if is_new else record.id
        path = f"{record.table}/{made}"
        return Reply((path,), {path: exact_json(record)}, made={record.id: made})


def as_json(value: Any) -> Any:
    if type(value) in (str, int, bool):
        return value
    return to_jsonable_python(sorted(value) if isinstance(value, set | frozenset) else value)


def exact_json(value: Any) -> Any:
    """As v2 stores a value: None is kept, and a Decimal is a number."""
    if isinstance(value, BaseModel):
        value = value.model_dump()
    if isinstance(value, dict):
        return {key: exact_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [exact_json(item) for item in (sorted(value) if isinstance(value, set | frozenset) else value)]
    return whole_numbers(float(value)) if isinstance(value, Decimal | float) else as_json(value)


def _noun(kind: type[Record]) -> str:
    return " ".join(words(kind.__name__))
