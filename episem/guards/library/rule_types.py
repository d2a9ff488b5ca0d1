"""Type-checks a user's rule against the declared shapes. Unchecked, CEL says that "7" is not 7, and lets that pass."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import date, datetime
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext.ext_bindings import ExtBindings

from episem_auditor.rule_functions import EXTENSION
from episem_auditor.rules import TOKEN
from episem_tasks.errors import EpisemError, shorten, suggest

# A stand-in with no `in`, size() or macros, which would each take a missing field for an absent one.
_RECORD = cel.Type.DURATION
_SCALARS = {
    str: cel.Type.STRING,
    bool: cel.Type.BOOL,
    int: cel.Type.INT,
    float: cel.Type.DOUBLE,
    date: cel.Type.INT,
    datetime: cel.Type.INT,
}


def check_types(rule: str, shapes: Mapping[str, Any], keyed: Collection[str]) -> None:
    """CEL can type only protobuf's fields, so each field is checked as a function that returns its type."""
    fields: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, shape in (field for each in shapes.values() for field in _fields(each)):
        fields[name][_type(shape).name()] = shape

    def as_function(token: re.Match[str]) -> str:
        if token["function"] in ("has", "dyn"):
            raise EpisemError(f"it uses {token['function']}(), which can give an answer about what was never seen")
        if (name := token["field"]) is None:
            return token[0]
        if name not in fields:
            raise EpisemError(f"it reads {name!r}, which no shape or annotation declares. {suggest(name, fields)}")
        if len(fields[name]) > 1:
            raise EpisemError(f"it reads {name!r}, which is declared with two types. Rename one, or make them agree")
        return f".field_{name}()"

    text = TOKEN.sub(as_function, rule)
    getters = [
        cel.FunctionDecl(f"field_{name}", [cel.Overload(f"field_{name}", _type(shape), [_RECORD], is_member=True)])
        for name, kinds in fields.items()
        for shape in list(kinds.values())[:1]
    ]
    variables = {
        name: cel.Type.Map(cel.Type.DYN, _type(shape)) if name in keyed else _type(shape)
        for name, shape in shapes.items()
    }
    extensions = [EXTENSION, ExtBindings(), cel.CelExtension("fields", getters)]
    try:
        result = cel.NewEnv(variables=variables, extensions=extensions).compile(text).return_type()
    except (RuntimeError, TypeError) as error:
        problem = re.sub(r"^.*?<input>:\d+:\d+:|\(in container ''\)|field_", "", str(error).splitlines()[0]).strip()
        raise EpisemError(
            f"it does not compile: {shorten(problem.replace('google.protobuf.Duration', 'record'), 200)}"
        ) from None
    if result != cel.Type.BOOL:
        raise EpisemError("it must give true or false")


def _type(shape: Any) -> cel.Type:
    if isinstance(shape, list):
        return cel.Type.List(_type(shape[0]))
    return _RECORD if isinstance(shape, dict) else _SCALARS[shape]


def _fields(shape: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(shape, list):
        yield from _fields(shape[0])
    for name, inner in shape.items() if isinstance(shape, dict) else ():
        yield name, inner
        yield from _fields(inner)
