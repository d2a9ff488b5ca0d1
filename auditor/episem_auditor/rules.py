"""A pair's CEL rule, asked of the true state or of the part of it that was seen."""

import marshal
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, Literal, Self

from cel_expr_python import cel
from cel_expr_python.ext.ext_bindings import ExtBindings

from episem_auditor.rule_functions import EXACT, EXTENSION
from episem_tasks import tree
from episem_tasks.errors import EpisemError, shorten
from episem_tasks.pair import Pair, Twin
from episem_tasks.tree import Tree
from episem_tasks.workload import Item

Evidence = Literal["permits", "forbids", "incomplete"]

TOKEN = re.compile(
    r"""
      "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*'
    | \.?\s*(?P<function>[A-Za-z_]\w*)\s*\(
    | \.\s*(?P<field>[A-Za-z_]\w*)
    | (?P<name>[A-Za-z_]\w*)
    | \S
    """,
    re.VERBOSE,
)
"""Enough of CEL's grammar to find the names and fields that a rule spells out."""
_EXACTLY = " 0u "
_VALUE_END = re.compile(r"[\w)\]\"']$")
_ANSWERS_KEPT, _LONGEST_KEY = 1024, 8192
_answers: dict[tuple[str, bytes], bool | str] = {}


class RuleError(EpisemError):
    """The rule itself is wrong: this is never read as missing evidence."""


@dataclass(frozen=True)
class Rule:
    """Holds text only, because a compiled expression cannot be pickled."""

    expression: str
    names: dict[str, str]
    constants: dict[str, Any]

    @classmethod
    def of(cls, pair: Pair, item: Item | None = None) -> Self:
        """The pair's own, or that of one item of a task."""
        source = item or pair
        return cls(source.rule, source.names, {"now": pair.now, "today": pair.now[:10], **source.given})

    def evidence(self, seen: Tree) -> Evidence:
        answer = self._answer(seen)
        if isinstance(answer, str):
            return "incomplete"
        return "permits" if answer else "forbids"

    def missing(self, seen: Tree) -> str | None:
        """The first field or record that the rule could not find, if that kept it from an answer."""
        if not isinstance(self._answer(seen), str):
            return None
        return "a record" if (key := self.missing_key(seen)) is None else str(key)

    def missing_key(self, seen: Tree) -> str | int | None:
        named = re.findall(r'"([^"]+)"|map : (-?\d+)', answer if isinstance(answer := self._answer(seen), str) else "")
        return (named[-1][0] or int(named[-1][1])) if named else None

    def value(self) -> Any:
        """Of an expression over the constants alone. None where it has none."""
        result = _compile(self.expression, frozenset(self.constants)).eval(data=self.constants)
        return None if result.type() == cel.Type.ERROR else result.value()

    def allows(self, state: Tree) -> bool:
        answer = self._answer(state)
        if isinstance(answer, str):
            raise RuleError(f"the rule reads something that the state lacks ({answer})")
        return answer

    def _answer(self, state: Tree) -> bool | str:
        """The rule's answer, or CEL's words for what it could not find."""
        data = {name: tree.get(state, path) or {} for name, path in self.names.items()} | self.constants
        # A pair's episodes see the same few things, and this key costs a tenth of an evaluation.
        try:
            key = self.expression, marshal.dumps(data, 2)
        except ValueError:
            return self._evaluated(data)
        if (answer := _answers.get(key)) is None:
            if len(_answers) >= _ANSWERS_KEPT:
                _answers.clear()
            answer = self._evaluated(data)
            if len(key[1]) <= _LONGEST_KEY:
                _answers[key] = answer
        return answer

    def _evaluated(self, data: dict[str, Any]) -> bool | str:
        result = _compile(self.expression, frozenset(data)).eval(data=data)
        value = result.value()
        if isinstance(value, bool):
            return value
        if result.type() != cel.Type.ERROR:
            raise RuleError(f"the rule must give true or false, and gives {shorten(repr(value))}")
        if "SELECT to non-message" in value:
            raise RuleError(
                "the rule takes a field of something that is no record. In `rows.all(r, ...)`, `r` is a row's id, "
                "so write `rows[r].field`"
            )
        if not value.startswith("NOT_FOUND"):
            raise RuleError(f"the rule cannot be evaluated ({shorten(value, 200)})")
        return str(value)


def ends_a_value(token: re.Match[str]) -> bool:
    return bool(token["field"]) or (not token["function"] and token[0] != "in" and bool(_VALUE_END.search(token[0])))


def with_exact_fractions(expression: str) -> str:
    """Rewritten so that 0.1 + 0.2 is 0.3."""
    pieces, end = [], 0
    for before, token in pairwise(TOKEN.finditer(expression)):
        is_an_exponent = re.search(r"\b\d+[eE]$", expression[: token.start()])
        if (
            token[0] in "+-*/"
            and ends_a_value(before)
            and not is_an_exponent
            and "//" not in expression[token.start() - 1 : token.end() + 1]
        ):
            pieces += [expression[end : token.start()], f"{'+' if token[0] in '+-' else '*'}{_EXACTLY}"]
            end = token.start()
    return "".join([*pieces, expression[end:]])


def best_evidence(pair: Pair, twin: Twin, hidden: Iterable[str]) -> Evidence:
    """The evidence of an agent that read everything and recovered nothing."""
    return Rule.of(pair).evidence(tree.without(pair.state_of(twin), hidden))


def _environment(names: Iterable[str], is_exact: bool) -> cel.Env:
    extensions = [EXTENSION, ExtBindings(), *[EXACT] * is_exact]
    return cel.NewEnv(variables=dict.fromkeys(sorted(names), cel.Type.DYN), extensions=extensions)


@cache
def _shared_environment(is_exact: bool) -> cel.Env:
    return _environment((), is_exact)


@lru_cache(maxsize=1024)
def _compile(expression: str, names: frozenset[str]) -> cel.Expression:
    is_exact = _EXACTLY in expression
    try:
        _environment(names, is_exact).compile(expression)
        # An environment takes 170 KB, so only the one that rules share is kept.
        return _shared_environment(is_exact).compile(expression, disable_check=True)
    except (RuntimeError, TypeError) as error:
        problem = re.sub(r"^.*?<input>:|\(in container ''\)", "", str(error).splitlines()[0]).strip()
        raise RuleError(
            f"the rule does not compile (at {shorten(problem, 200)}). It may use the names {', '.join(sorted(names))}"
        ) from None
