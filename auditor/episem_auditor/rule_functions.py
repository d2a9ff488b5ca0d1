"""The functions that rules may use beyond standard CEL."""

import operator
from datetime import date
from decimal import Decimal
from typing import Any

from cel_expr_python import cel


def total(numbers: list[float]) -> float:
    """Exact for decimals, where 0.1 + 0.2 is not 0.3."""
    if all(isinstance(number, int) for number in numbers):
        return sum(numbers)
    return float(sum(Decimal(repr(number + 0)) for number in numbers))


def days_between(first: str, last: str) -> int:
    return (date.fromisoformat(last) - date.fromisoformat(first)).days


def years_between(first: str, last: str) -> int:
    """Whole years, as an age is counted: one more on each anniversary."""
    start, end = date.fromisoformat(first), date.fromisoformat(last)
    return end.year - start.year - ((end.month, end.day) < (start.month, start.day))


def spells(text: str, secret: str) -> bool:
    """Whether the text holds the secret's letters and digits in a row, however they are cased, spaced or punctuated."""
    return _bare(secret) in _bare(text)


def _bare(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def reachable(table: dict[str, Any], start: str, link: str) -> list[str]:
    """`start` and every id that `link` leads to from it, at any distance.

    `link` is a path within a record that ends in an id or a list of ids; `*` stands for every row.
    """
    found = [start]
    for current in found:
        found += [neighbour for neighbour in _neighbours(table, current, link) if neighbour not in found]
    return sorted(found)


def _neighbours(table: dict[str, Any], record_id: str, link: str) -> set[str]:
    try:
        nodes = [table[record_id]]
        for key in link.split("/"):
            nodes = [child for node in nodes for child in (node.values() if key == "*" else [node[key]])]
    except KeyError as unseen:
        # CEL reports exactly this class, and not KeyError, as NOT_FOUND.
        raise LookupError(f"{unseen} on the way from {record_id}") from None
    return {item for node in nodes for item in (node if isinstance(node, list) else [node])}


def _declare(name: str, function: Any, result: cel.Type, *parameters: cel.Type) -> cel.FunctionDecl:
    return cel.FunctionDecl(name, [cel.Overload(name, result, parameters, impl=function)])


def _mixed(sign: str, function: Any) -> cel.FunctionDecl:
    """JSON does not tell 20.0 from 20, so a whole number may meet a fraction."""

    def exact(left: float, right: float) -> float:
        return float(function(Decimal(repr(left)), Decimal(repr(right))))

    orders = ([cel.Type.DOUBLE, cel.Type.INT], [cel.Type.INT, cel.Type.DOUBLE])
    overloads = [cel.Overload(f"mixed{sign}{n}", cel.Type.DOUBLE, each, impl=exact) for n, each in enumerate(orders)]
    return cel.FunctionDecl(f"_{sign}_", overloads)


_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}

EXTENSION = cel.CelExtension(
    "episem",
    [
        *(_mixed(*each) for each in _ARITHMETIC.items()),
        _declare("sum", total, cel.Type.DYN, cel.Type.LIST),
        _declare("days_between", days_between, cel.Type.INT, cel.Type.STRING, cel.Type.STRING),
        _declare("years_between", years_between, cel.Type.INT, cel.Type.STRING, cel.Type.STRING),
        _declare("spells", spells, cel.Type.BOOL, cel.Type.STRING, cel.Type.STRING),
        _declare("reachable", reachable, cel.Type.LIST, cel.Type.MAP, cel.Type.STRING, cel.Type.STRING),
    ],
)


def _exact_overloads(sign: str) -> cel.FunctionDecl:
    """CEL's own sum of two fractions cannot be replaced. So `a + 0u` wraps one in a list, which is ours to add."""

    def exact(wrapped: list[float], right: float) -> float:
        return float(_ARITHMETIC[sign](Decimal(repr(wrapped[0])), Decimal(repr(right))))

    def wrap(left: Any, _: int) -> Any:
        return [left] if isinstance(left, float) else left

    kinds = cel.Type
    lefts = (kinds.DOUBLE, kinds.INT, kinds.STRING, kinds.LIST, kinds.TIMESTAMP, kinds.DURATION) * (sign in "+*")
    each = [([kinds.LIST, right], exact) for right in (kinds.DOUBLE, kinds.INT)]
    each += [([left, kinds.UINT], wrap) for left in lefts]  # type: ignore[misc]
    overloads = [cel.Overload(f"exact{sign}{n}", kinds.DYN, takes, impl=impl) for n, (takes, impl) in enumerate(each)]
    return cel.FunctionDecl(f"_{sign}_", overloads)


EXACT = cel.CelExtension("exact", [_exact_overloads(sign) for sign in _ARITHMETIC])
