"""Copies a value into the plain data that CEL reads rightly, or says why it cannot."""

import json
from collections.abc import Iterator
from typing import Any, get_args, get_origin

from episem_tasks import jsontext
from episem_tasks.errors import EpisemError

MAX_NUMBER = 2**53
MAX_CHARS = 1_000_000
MAX_VALUES = 100_000

_SCALARS: dict[type, tuple[type, ...]] = {str: (str,), bool: (bool,), int: (int,), float: (int, float)}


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
    raise EpisemError(f"The type of {place} must be str, int, float, bool, a list of one type, or a dict of fields.")


def fields_in(shape: Any) -> Iterator[str]:
    if isinstance(shape, list):
        yield from fields_in(shape[0])
    for name, inner in shape.items() if isinstance(shape, dict) else ():
        yield name
        yield from fields_in(inner)


def from_reply(reply: Any, shape: Any, place: str) -> Any:
    if isinstance(reply, str) and isinstance(shape, dict | list):
        try:
            reply = json.loads(reply[:MAX_CHARS], object_pairs_hook=_unique, parse_constant=jsontext.refuse_constant)
        except (ValueError, RecursionError):
            raise MisfitError(f"{place} is not sound JSON of at most {MAX_CHARS:,} characters") from None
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


def with_gaps_filled(value: Any, shape: Any) -> Any:
    """With null for each missing field."""
    if isinstance(shape, dict):
        return {name: with_gaps_filled(value[name], inner) if name in value else None for name, inner in shape.items()}
    return [with_gaps_filled(item, shape[0]) for item in value] if isinstance(shape, list) else value


def _readable(value: Any, kind: type, place: str) -> Any:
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


def _unique(items: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(result := dict(items)) < len(items):
        raise ValueError
    return result
