"""Type-checks a user's rule against the declared shapes. Unchecked, CEL says that "7" is not 7, and lets that pass."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import date, datetime
from decimal import Decimal
from itertools import pairwise
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext.ext_bindings import ExtBindings

from episem.guards.library.shapes import Nullable
from episem_auditor.rule_functions import EXTENSION
from episem_auditor.rules import TOKEN, ends_a_value
from episem_tasks.errors import EpisemError, shorten, suggest

# A stand-in with no `in`, size() or macros, which would each take a missing field for an absent one.
_RECORD = cel.Type.DURATION
_SCALARS = {
    str: cel.Type.STRING,
    bool: cel.Type.BOOL,
    int: cel.Type.INT,
    float: cel.Type.DOUBLE,
    Decimal: cel.Type.DOUBLE,
    date: cel.Type.INT,
    datetime: cel.Type.INT,
}
_QUOTED_KEY = re.compile(r"""\[\s*(?:"([^"\\]*)"|'([^'\\]*)')\s*\]""")
_NULL_TEST = re.compile(r"\s*[!=]=\s*null\b")
_ORDERINGS = ("<", "<=", ">", ">=")


def check_types(rule: str, shapes: Mapping[str, Any], keyed: Collection[str]) -> None:
    """CEL can type only protobuf's fields, so each field is checked as a function that returns its type."""
    fields: dict[bool, dict[str, list[Any]]] = {True: defaultdict(list), False: defaultdict(list)}
    for root, shape in shapes.items():
        for name, inner, is_outermost in _fields(shape):
            fields[root == "args" and is_outermost][name].append(inner)
    getters, pieces, end = list[cel.FunctionDecl](), list[str](), 0
    for before, token in pairwise([None, *TOKEN.finditer(rule)]):
        assert token
        if token["function"] in ("has", "dyn"):
            raise EpisemError(f"it uses {token['function']}(), which can give an answer about what was never seen")
        owner = before["name"] if before else None
        key = _QUOTED_KEY.match(rule, token.start()) if before and ends_a_value(before) and owner not in keyed else None
        name, known = (key[1] or key[2] or "") if key else token["field"], fields[owner == "args"]
        # A misspelt source is left for the compiler to name.
        if name is None or (key and owner and owner not in shapes and name not in known):
            continue
        null_test = _NULL_TEST.match(rule, (key or token).end())
        function = f"field_{re.sub(r'[^A-Za-z0-9_]', '_', name)}_{len(getters)}"
        result = _type_of_field(name, known, is_null_test=bool(null_test))
        getters.append(cel.FunctionDecl(function, [cel.Overload(function, result, [_RECORD], is_member=True)]))
        pieces += [rule[end : token.start()], f".{function}()"]
        end = (null_test or key or token).end()
    types = {name: _type(shape) for name, shape in shapes.items()}
    variables = {name: cel.Type.Map(cel.Type.DYN, each) if name in keyed else each for name, each in types.items()}
    _compile("".join([*pieces, rule[end:]]), variables, getters)


def _type_of_field(name: str, known: Mapping[str, list[Any]], *, is_null_test: bool) -> cel.Type:
    if name not in known:
        raise EpisemError(f"it reads {name!r}, which no shape or annotation declares. {suggest(name, known)}")
    if is_null_test and not any(isinstance(shape, Nullable) for shape in known[name]):
        raise EpisemError(
            f"it compares {name!r} with null, which its shape does not allow. Declare that it may be null"
        )
    kinds = {_type(shape).name(): _type(shape) for shape in known[name]}
    if is_null_test or kinds.keys() == {cel.Type.INT.name(), cel.Type.DOUBLE.name()}:
        return cel.Type.BOOL if is_null_test else cel.Type.DOUBLE
    if len(kinds) > 1:
        raise EpisemError(f"it reads {name!r}, which is declared with two types. Leave one out, or make them agree")
    return kinds.popitem()[1]


def _type(shape: Any) -> cel.Type:
    if isinstance(shape, Nullable | list):
        return cel.Type.List(_type(shape[0])) if isinstance(shape, list) else _type(shape.shape)
    return _RECORD if isinstance(shape, dict) else _SCALARS[shape]


def _fields(shape: Any, *, is_outermost: bool = True) -> Iterator[tuple[str, Any, bool]]:
    if isinstance(shape, Nullable | list):
        yield from _fields(shape[0], is_outermost=False)
    for name, inner in shape.items() if isinstance(shape, dict) else ():
        yield name, inner, is_outermost
        yield from _fields(inner, is_outermost=False)


def _compile(text: str, variables: dict[str, cel.Type], getters: list[cel.FunctionDecl]) -> None:
    # A fraction may be ordered against a whole number, as it is when the rule runs.
    mixed = ([cel.Type.DOUBLE, cel.Type.INT], [cel.Type.INT, cel.Type.DOUBLE])
    orderings = [
        cel.FunctionDecl(
            f"_{sign}_", [cel.Overload(f"mixed{sign}{n}", cel.Type.BOOL, each) for n, each in enumerate(mixed)]
        )
        for sign in _ORDERINGS
    ]
    extensions = [EXTENSION, ExtBindings(), cel.CelExtension("fields", [*getters, *orderings])]
    try:
        result = cel.NewEnv(variables=variables, extensions=extensions).compile(text).return_type()
    except (RuntimeError, TypeError) as error:
        problem = re.sub(r"^.*?<input>:\d+:\d+:|\(in container ''\)", "", str(error).splitlines()[0]).strip()
        problem = re.sub(r"\bfield_(\w+)_\d+", r"\1", problem).replace("google.protobuf.Duration", "record")
        raise EpisemError(f"it does not compile: {shorten(problem, 200)}") from None
    if result != cel.Type.BOOL:
        raise EpisemError("it must give true or false")
