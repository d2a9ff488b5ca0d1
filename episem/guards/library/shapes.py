"""Copies a value into the plain data that CEL reads rightly, or says why it cannot."""

import json
from collections import Counter
from datetime import UTC, date, datetime, time
from typing import Any, get_args, get_origin

from episem_tasks import jsontext
from episem_tasks.errors import EpisemError

MAX_NUMBER = 2**53
MAX_CHARS = 1_000_000
MAX_VALUES = 100_000

_SCALARS: dict[type, tuple[type, ...]] = {
    str: (str,),
    bool: (bool,),
    int: (int,),
    float: (int, float),
    date: (str, date),
    datetime: (str, datetime),
}


class MisfitError(Exception):
    """The message names the place."""


def checked_shape(shape: Any, place: str) -> Any:
    """`list[T]` is read as `[T]`."""
    if get_origin(shape) is list:
        shape = list(get_args(shape))
    if isinstance(shape, list) and len(shape) == 1:
        return [checked_shape(shape[0], place)]
    if isinstance(shape, dict) and shape and all(isinstance(name, str) for name in shape):
        return {name: checked_shape(inner, f"{place}.{name}") for name, inner in shape.items()}
    if isinstance(shape, type) and shape in _SCALARS:
        return shape
    raise EpisemError(f"The type of {place} must be str, int, float, bool, date, datetime, a list or a dict of fields.")


def from_reply(reply: Any, shape: Any, place: str) -> Any:
    if isinstance(reply, str) and isinstance(shape, dict | list):
        if len(reply) > MAX_CHARS:
            raise MisfitError(f"{place} is over {MAX_CHARS:,} characters long")
        try:
            reply = json.loads(reply, object_pairs_hook=_unique, parse_constant=jsontext.refuse_constant)
        except (ValueError, RecursionError):
            raise MisfitError(f"{place} is not sound JSON") from None
    return fitted(reply, shape, place)


def fitted(value: Any, shape: Any, place: str) -> Any:
    """Only declared fields are kept, so a cycle cannot be followed. None is a missing field, not a value."""
    room = iter(range(MAX_VALUES))

    def fit(value: Any, shape: Any, place: str) -> Any:
        if next(room, None) is None:
            raise MisfitError(f"{place} is among more than {MAX_VALUES:,} values")
        if isinstance(shape, dict) and isinstance(value, dict):
            present = (name for name in shape if value.get(name) is not None)
            return {name: fit(value[name], shape[name], f"{place}.{name}") for name in present}
        if isinstance(shape, list) and isinstance(value, list | tuple):
            return [fit(item, shape[0], f"{place}[{position}]") for position, item in enumerate(value)]
        if isinstance(shape, dict | list) or type(value) not in _SCALARS[shape]:
            wanted = shape.__name__ if isinstance(shape, type) else type(shape).__name__
            raise MisfitError(f"{place} is {type(value).__name__}, not {wanted}")
        return _readable(value, shape, place)

    return fit(value, shape, place)


def has_other_rows(value: Any, other: Any) -> bool:
    """Whether a list in one fitted value holds a row more often than the same list in the other."""
    if isinstance(value, dict):
        return any(has_other_rows(item, (other or {}).get(name)) for name, item in value.items())
    return isinstance(value, list) and bool(Counter(map(repr, value)) - Counter(map(repr, other or [])))


def _readable(value: Any, kind: type, place: str) -> Any:
    if kind in (date, datetime):
        return _moment(value, kind, place)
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
