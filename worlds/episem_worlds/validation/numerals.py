"""Refuses a rule that takes a quantity for text. A Decimal is text in the state, where '100.00' <= '20.00' holds."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from cel_expr_python import cel
from cel_expr_python.ext.ext_bindings import ExtBindings

from episem_auditor.rule_functions import EXTENSION
from episem_auditor.rules import TOKEN
from episem_tasks import tree
from episem_tasks.errors import shorten
from episem_tasks.pair import TWINS, Pair
from episem_tasks.tree import Tree
from episem_worlds.domain import Domain

_QUANTITY = re.compile(
    r"""
      [-+]?[$€£¥]?[-+]?\.?\d[\d,._]*([eE][-+]?\d+)?(/\d+)?\ ?([A-Za-z]+|%)?  # 1.50, 1/3, $20, 5 kg, 10.0.0.2
    | [-+]?(s?NaN|Infinity)
    | -?PT?\d[\d.YMWDTHS]*[YMWDHS]                                           # A timedelta.
    | (?=.*::|(.*:){7})[\da-f:]+(/\d+)?                                      # An IPv6 address.
    """,
    re.VERBOSE,
)
_DECIMAL = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")
_INDEX_BY_NAME = re.compile(r"""(?<=[\w\])])\[\s*(['"])([A-Za-z_]\w*)\1\s*\]""")
_MISUSE = re.compile(r"no matching overload for '(_[<>]=?_|_[-+*/%]_|-_|whole_sum|string)'")
# A type that CEL can neither order nor compute with.
_OPAQUE = cel.Type.Map(cel.Type.BOOL, cel.Type.BOOL)
_TYPES = {"one": _OPAQUE, "list": cel.Type.List(_OPAQUE), "map": cel.Type.Map(cel.Type.STRING, _OPAQUE)}
_CURE = "Store a whole number with its unit in the name, such as `amount_cents: int` or `wait_minutes: int`."


class _Read(NamedTuple):
    """A place in the rule that reads quantities written as text."""

    end: int
    name: str
    form: str
    texts: list[str]


def problems(domain: Domain, pair: Pair) -> Iterator[str]:
    yield from misuses(pair, [pair.state_of(twin) for twin in TWINS])


def misuses(pair: Pair, states: list[Tree]) -> Iterator[str]:
    rule = _INDEX_BY_NAME.sub(r".\2", pair.rule)
    reads = list(_reads(rule, pair, states))
    names = frozenset({*pair.names, *pair.given, "now", "today"})
    culprits = [read for read in reads if _is_misused(_marked(rule, [read]), names)]
    # The branches of `?:` and the items of a list keep their type only if all of them have it.
    if not culprits and reads and _is_misused(_marked(rule, sorted([*reads, *_literals(rule)])), names):
        culprits = reads
    for read in culprits:
        yield (
            f"the rule orders or computes with {read.name!r}, which is the text {shorten(read.texts[0])!r}. "
            f"A Decimal, Fraction or timedelta is stored as text, and as text '100' is less than '20'. {_CURE}"
        )
    if not culprits:
        yield from _two_spellings(rule, reads)


def quantities(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in quantities(item)]
    return [value] if isinstance(value, str) and len(value) <= 200 and _QUANTITY.fullmatch(value) else []


def _reads(rule: str, pair: Pair, states: list[Tree]) -> Iterator[_Read]:
    named = {name: [tree.get(state, path) for state in states] for name, path in pair.names.items()}
    named |= {name: [value] for name, value in pair.given.items()}
    # The values that the expression so far may stand for. A variable may stand for anything under the rule's names.
    anything = [node for values in named.values() for value in values for node in _nodes(value)]
    current = anything
    indexed: list[list[Any]] = []
    for token in TOKEN.finditer(rule):
        if field := token["field"]:
            current = [node[field] for node in current if isinstance(node, dict) and field in node]
        elif token["name"] in named:
            current = named[token["name"]]
        elif token[0] == "]" and indexed and (tables := indexed.pop()) is not anything:
            current = [row for table in tables if isinstance(table, dict) for row in table.values()]
        else:
            indexed += [current] * (token[0] == "[")
            current = anything
        if field or token["name"] in pair.given:
            yield from _read_of(token, current)


def _nodes(value: Any) -> Iterator[Tree]:
    if isinstance(value, dict):
        yield value
        for item in value.values():
            yield from _nodes(item)


def _read_of(token: re.Match[str], values: list[Any]) -> Iterator[_Read]:
    """Nothing for a collection of rows, whose fields are read further on in the rule."""
    for form, kind in (("one", str), ("list", list), ("map", dict)):
        found: list[Any] = [value for value in values if isinstance(value, kind)]
        if kind is dict:
            is_indexed = token.string[token.end() :].lstrip().startswith("[")
            found = [item for value in found for item in value.values() if is_indexed and isinstance(item, str)]
        if texts := quantities(found):
            yield _Read(token.end(), token["field"] or token["name"], form, texts)
            return


def _literals(rule: str) -> Iterator[_Read]:
    """The quantities that the rule spells out, other than beside an operator."""
    for token in TOKEN.finditer(rule):
        before, after = rule[: token.start()].rstrip()[-1:], rule[token.end() :].lstrip()[:1]
        if token[0][0] in "'\"" and quantities(token[0][1:-1]) and not {before, after} & set("<=>+"):
            yield _Read(token.end(), token[0], "one", [])


def _marked(rule: str, reads: list[_Read]) -> str:
    for read in reversed(reads):
        rule = f"{rule[: read.end]}.opaque_{read.form}(){rule[read.end :]}"
    return TOKEN.sub(lambda token: "whole_sum(" if token["function"] == "sum" else token[0], rule)


@lru_cache(maxsize=1024)
def _is_misused(marked_rule: str, names: frozenset[str]) -> bool:
    """CEL's type checker follows a value through variables and macros, and no `&&` or `||` steps over it."""
    functions = [
        cel.FunctionDecl(f"opaque_{form}", [cel.Overload(f"opaque_{form}", kind, [cel.Type.DYN], is_member=True)])
        for form, kind in _TYPES.items()
    ]
    whole_sum = cel.FunctionDecl("whole_sum", [cel.Overload("whole_sum", cel.Type.INT, [cel.Type.List(cel.Type.INT)])])
    extensions = [EXTENSION, ExtBindings(), cel.CelExtension("numerals", [*functions, whole_sum])]
    try:
        cel.NewEnv(variables=dict.fromkeys(sorted(names), cel.Type.DYN), extensions=extensions).compile(marked_rule)
    except (RuntimeError, TypeError) as error:
        return bool(_MISUSE.search(str(error)))
    return False


def _two_spellings(rule: str, reads: list[_Read]) -> Iterator[str]:
    """Numerals may be tested for equality, as account numbers are, unless one number is written in two ways."""
    tokens = list(TOKEN.finditer(rule))
    if any(token["function"] == "double" for token in tokens):
        return
    literals = [token[0][1:-1] for token in tokens if token[0][0] in "'\""]
    spellings = {Decimal(text): text for text in literals if _DECIMAL.fullmatch(text)}
    for read in reads:
        for text in filter(_DECIMAL.fullmatch, read.texts):
            if (other := spellings.setdefault(Decimal(text), text)) != text:
                yield f"the rule reads {read.name!r} as text, and as text {text!r} is not {other!r}. {_CURE}"
