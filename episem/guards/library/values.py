"""Copies a value into the plain data that CEL reads rightly, or says why it cannot."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from episem.guards.library.shapes import Derived, Nullable
from episem_tasks import jsontext

MAX_NUMBER = 2**53
MAX_CHARS = 1_000_000
MAX_VALUES = 100_000

_TAKEN_FOR: dict[type, tuple[type, ...]] = {
    str: (str,),
    bool: (bool,),
    int: (int,),
    float: (int, float),
    Decimal: (int, float, str, Decimal),
    date: (str, date),
    datetime: (str, datetime),
}


class MisfitError(Exception):
    """The message names the place."""


def parsed(reply: Any, shape: Any, place: str) -> Any:
    if not (isinstance(reply, str) and isinstance(shape.shape if isinstance(shape, Nullable) else shape, dict | list)):
        return reply
    if len(reply) > MAX_CHARS:
        raise MisfitError(f"{place} is over {MAX_CHARS:,} characters long")
    try:
        return json.loads(reply, object_pairs_hook=_unique, parse_constant=jsontext.refuse_constant)
    except (ValueError, RecursionError):
        raise MisfitError(f"{place} is not sound JSON") from None


def opened(value: Any, *, with_defaults: bool = False) -> Any:
    """One level of a model, as a dict. A reply's field that is only at its default was never shown."""
    if isinstance(value, BaseModel):
        named = {name: field.alias or name for name, field in type(value).model_fields.items()}
        shown = [(name, item) for name, item in value if with_defaults or name in value.model_fields_set]
        return dict(shown) | {named.get(name, name): item for name, item in shown}
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return value.value if isinstance(value, Enum) else str(value) if isinstance(value, UUID) else value


def fitted(value: Any, shape: Any, place: str, *, with_defaults: bool = False) -> Any:
    """Only declared fields are kept, so a cycle cannot be followed."""
    room = iter(range(MAX_VALUES))

    def fit(value: Any, shape: Any, place: str) -> Any:
        if next(room, None) is None:
            raise MisfitError(f"{place} is among more than {MAX_VALUES:,} values")
        value = opened(value, with_defaults=with_defaults)
        if isinstance(shape, Nullable):
            return None if value is None else fit(value, shape.shape, place)
        if isinstance(shape, dict) and isinstance(value, dict):
            record = {}
            for name, inner in shape.items():
                if value.get(name) is not None or (name in value and isinstance(inner, Nullable)):
                    with suppress(*[MisfitError] * isinstance(shape, Derived)):
                        record[name] = fit(value[name], inner, f"{place}.{name}")
            return record
        if isinstance(shape, list) and isinstance(value, list | tuple):
            return [fit(item, shape[0], f"{place}[{position}]") for position, item in enumerate(value)]
        if isinstance(shape, dict | list) or type(value) not in _TAKEN_FOR[shape]:
            wanted = shape.__name__ if isinstance(shape, type) else "dict" if isinstance(shape, dict) else "list"
            raise MisfitError(f"{place} is {type(value).__name__}, not {wanted}")
        return _readable(value, shape, place)

    return fit(value, shape, place)


def is_id(value: Any) -> bool:
    """Anything else could pass for another record's id, as True does for 1."""
    with suppress(MisfitError):
        return fitted(value, int if type(value) is int else str, "") is not None
    return False


def has_other_rows(value: Any, other: Any) -> bool:
    """Whether a list in one fitted value holds a row more often than the same list in the other."""
    if isinstance(value, dict):
        return any(
            has_other_rows(item, other.get(name) if isinstance(other, dict) else None) for name, item in value.items()
        )
    if not isinstance(value, list):
        return False
    others = other if isinstance(other, list) else []
    surplus = Counter(map(repr, value)) - Counter(map(repr, others))
    return any(repr(row) in surplus and not any(_is_less_than(row, each) for each in others) for row in value)


def _is_less_than(row: Any, other: Any) -> bool:
    """As a listing of ids alone has it."""
    return isinstance(row, dict) and isinstance(other, dict) and len(row) < len(other) and row.items() <= other.items()


def _readable(value: Any, kind: type, place: str) -> Any:
    if kind in (date, datetime):
        return _moment(value, kind, place)
    if kind is Decimal:
        return _decimal(value, place)
    if kind is not str:
        # Written so that NaN fails it too.
        if not abs(value) <= MAX_NUMBER:
            raise MisfitError(f"{place} is not a number that can be compared exactly")
        return kind(value)
    if len(value) > MAX_CHARS:
        raise MisfitError(f"{place} is over {MAX_CHARS:,} characters long")
    if "\0" in value or value.encode(errors="replace").decode() != value:
        raise MisfitError(f"{place} holds a NUL or a lone surrogate")
    return value


def _decimal(value: Any, place: str) -> float:
    """Only if the float stands for just that number."""
    with suppress(ArithmeticError, ValueError):
        exact = Decimal(repr(value) if isinstance(value, float) else value)
        if abs(exact) <= MAX_NUMBER and Decimal(repr(float(exact))) == exact:
            return float(exact)
    raise MisfitError(f"{place} is not a number that can be compared exactly")


def _moment(value: Any, kind: Any, place: str) -> int:
    """In seconds since 1970. A day is its first moment in UTC."""
    try:
        value = kind.fromisoformat(value) if isinstance(value, str) else value
        moment: datetime = datetime.combine(value, time(), UTC) if kind is date else value
        if moment.tzinfo:
            return int(moment.timestamp())
    except (ValueError, OverflowError):
        pass
    raise MisfitError(f"{place} is no ISO {'date' if kind is date else 'time with an offset'}")


def _unique(items: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(result := dict(items)) < len(items):
        raise ValueError
    return result
