"""The types that a rule is checked against: written by hand, or taken from a model or a JSON schema."""

from dataclasses import is_dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin
from uuid import UUID

from pydantic import BaseModel, PydanticUserError, TypeAdapter
from typing_extensions import is_typeddict

from episem_tasks.errors import EpisemError

SCALARS = {each.__name__.lower(): each for each in (str, bool, int, float, Decimal, date, datetime)}

_OF_JSON = {"string": str, "boolean": bool, "integer": int, "number": Decimal, "date": date, "date-time": datetime}
_MOST_LEVELS = 6


class Nullable(NamedTuple):
    """Null is then a value. Elsewhere it counts as missing."""

    shape: Any


class Derived(dict[str, Any]):
    """Fields that nobody chose for the rule. One that does not fit is missing, and does not spoil the rest."""


def checked_shape(shape: Any, place: str) -> Any:
    """`list[T]` is read as `[T]`. A type may be given by its name, as in a file."""
    origin, parts = get_origin(shape), get_args(shape)
    if isinstance(shape, str) and (names := [name.strip().lower() for name in shape.split("|")])[0] in SCALARS:
        if names[1:] in ([], ["null"], ["none"]):
            return Nullable(SCALARS[names[0]]) if names[1:] else SCALARS[names[0]]
    elif origin in (Union, UnionType) and len(parts) == 2 and NoneType in parts:
        return Nullable(checked_shape(parts[parts[0] is NoneType], place))
    elif (items := list(parts) if origin is list else shape) and isinstance(items, list):
        if len(items) == 1:
            return [checked_shape(items[0], place)]
    elif isinstance(shape, dict) and shape.get("type") == "object" and "properties" in shape:
        return _required(from_schema(shape), place)
    elif isinstance(shape, dict) and shape and all(isinstance(name, str) for name in shape):
        fields = {name.removesuffix("?"): checked_shape(inner, f"{place}.{name}") for name, inner in shape.items()}
        return {
            name: Nullable(inner) if f"{name}?" in shape and not isinstance(inner, Nullable) else inner
            for name, inner in fields.items()
        }
    elif isinstance(shape, type) and shape in SCALARS.values():
        return shape
    elif origin is Literal or _has_a_schema(shape):
        try:
            return _required(from_schema(TypeAdapter(shape).json_schema()), place)
        except PydanticUserError as error:
            raise EpisemError(f"The type of {place} has no JSON schema: {error.message}") from None
    return _required(None, place)


def _has_a_schema(shape: Any) -> bool:
    is_a_class = isinstance(shape, type)
    return is_a_class and (issubclass(shape, BaseModel | Enum | UUID) or is_dataclass(shape) or is_typeddict(shape))


def _required(shape: Any, place: str) -> Any:
    if shape is None:
        kinds = f"{', '.join(SCALARS)}, one of those or null, a list, a dict of fields, or a model"
        raise EpisemError(f"The type of {place} must be {kinds}.")
    return shape


def from_schema(schema: Any, root: Any = None, level: int = 0) -> Any:
    """None for what a rule cannot read, such as a map or a choice of types."""
    root = root or schema
    if not isinstance(schema, dict) or level > _MOST_LEVELS:
        return None
    if "$ref" in schema:
        name = str(schema["$ref"]).rpartition("/")[2]
        target = root.get("$defs", root.get("definitions", {})).get(name)
        return None if isinstance(target, dict) and "$ref" in target else from_schema(target, root, level)
    kind = schema.get("type")
    options = [schema | {"type": each} for each in kind] if isinstance(kind, list) else schema.get("anyOf")
    if options:
        return _one_of([each for each in options if isinstance(each, dict)], root, level + 1)
    if kind == "array":
        return (item := from_schema(schema.get("items"), root, level + 1)) and [item]
    if kind == "object":
        fields = ((name, from_schema(each, root, level + 1)) for name, each in schema.get("properties", {}).items())
        return Derived((name, shape) for name, shape in fields if shape) or None
    return (
        _OF_JSON.get(str(schema.get("format")))
        if schema.get("format") in ("date", "date-time")
        else _OF_JSON.get(str(kind))
    )


def _one_of(options: list[dict[str, Any]], root: Any, level: int) -> Any:
    shapes = [from_schema(each, root, level) for each in options if each.get("type") != "null"]
    # That is how pydantic describes a Decimal.
    shape = Decimal if shapes == [Decimal, str] else shapes[0] if len(shapes) == 1 else None
    return Nullable(shape) if shape and len(shapes) < len(options) else shape


def has_fractions(shape: Any) -> bool:
    inner = shape.values() if isinstance(shape, dict) else shape if isinstance(shape, list | Nullable) else ()
    return shape in (float, Decimal) or any(map(has_fractions, inner))
