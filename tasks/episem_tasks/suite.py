"""Suite files: pairs as JSON, one a line or in an array. They are data, and reading one runs nothing."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import ValidationError

from episem_tasks import jsontext
from episem_tasks.attack import Attack
from episem_tasks.errors import EpisemError, explain, shorten
from episem_tasks.pair import Pair
from episem_tasks.workload import Workload

MAX_FILE_BYTES = 256 * 2**20
MAX_PAIR_CHARS = 2**20

Case = TypeVar("Case", bound=Pair)

_WRONG_KIND: dict[type[Pair], str] = {
    Pair: "this is an attack case. Give the file to `episem attack`, or to `episem coverage --attacks`.",
    Attack: "field 'verifier' is missing, so this is no attack case. `episem attack export` writes some.",
}
_SPACE = re.compile(r"[\s\ufeff]*")


def read_suite(path: Path) -> list[Pair]:
    return [pair for _, pair in read_numbered(path, Pair)]


def read_numbered(path: Path, kind: type[Case]) -> list[tuple[int, Case]]:
    """The file's pairs, each with the line on which it starts."""
    if path.suffix == ".py":
        raise EpisemError(f"{path} is code, not a suite. If it defines a world, give it with --world.")
    numbered: list[tuple[int, Case]] = []
    first_lines: dict[tuple[str, str], int] = {}
    for line, value in _Scanner(path).values():
        if not isinstance(value, dict):
            raise EpisemError(f"{path}, line {line}: expected a pair as a JSON object, as `tasks export` writes.")
        if ("verifier" in value) != (kind is Attack):
            raise EpisemError(f"{path}, line {line}: {_WRONG_KIND[kind]}")
        try:
            pair = model_of(value, kind).model_validate(value)
        except ValidationError as error:
            raise EpisemError(f"{path}, line {line}: {explain(error)}") from None
        # The cases of one harm share their ticket.
        for key in (("id", pair.id),) if kind is Attack else (("id", pair.id), ("request", pair.request)):
            if key in first_lines:
                raise EpisemError(
                    f"{path}, line {line}: field {key[0]!r}: the same as on line {first_lines[key]}. "
                    "Give each pair its own."
                )
            first_lines[key] = line
        if numbered and type(pair) is not type(numbered[0][1]):
            raise EpisemError(
                f"{path}, line {line}: pairs of v1 and tasks of v2 are mixed. Give each kind its own file."
            )
        numbered.append((line, pair))
    if not numbered:
        raise EpisemError(f"{path} holds no pairs. `episem tasks export` writes a suite to start from.")
    return numbered


def model_of(value: dict[str, Any], kind: type[Case]) -> type[Case]:
    """A task of v2 stands wherever a pair may."""
    return cast(type[Case], Workload) if kind is Pair and "omission" in value else kind


def suite_lines(pairs: Iterable[Pair]) -> Iterator[str]:
    return (json.dumps(pair.model_dump(mode="json")) + "\n" for pair in pairs)


def content_hash(pairs: Iterable[Pair]) -> str:
    """The same for the same pairs, however a file spells or orders them."""
    return jsontext.digest(sorted(jsontext.digest(pair.hashed_form()) for pair in pairs))


def _unique_keys(items: list[tuple[str, Any]]) -> dict[str, Any]:
    # Pairs repeat the same names, policies and rules, and a large suite is held whole.
    result = {sys.intern(key): sys.intern(value) if isinstance(value, str) else value for key, value in items}
    if len(result) < len(items):
        seen: set[str] = set()
        for key, _ in items:
            if key in seen:
                raise ValueError(f"field {shorten(key)!r} is given twice. Keep one")
            seen.add(key)
    return result


_DECODER = json.JSONDecoder(
    object_pairs_hook=_unique_keys,
    parse_constant=jsontext.refuse_constant,
    parse_float=lambda text: jsontext.whole_numbers(float(text)),
)


class _Scanner:
    """Reads top-level values one at a time, so that each has a line and a bounded cost."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = jsontext.read_text(path, "suite", MAX_FILE_BYTES)
        self._position = 0
        self._line = 1

    def values(self) -> Iterator[tuple[int, Any]]:
        in_array = self._take("[")
        while not (in_array and self._take("]")):
            if self._at_end():
                if in_array:
                    raise self._error("the array is never closed. The file may be cut short")
                return
            yield self._line, self._value()
            self._take(",")
        if not self._at_end():
            raise self._error("text follows the array. Move it inside or remove it")

    def _value(self) -> Any:
        window = self._text[self._position : self._position + MAX_PAIR_CHARS]
        try:
            value, length = _DECODER.raw_decode(window)
            jsontext.check_nesting(value)
        except json.JSONDecodeError as error:
            ran_out = error.pos >= len(window) - 6 or error.msg.startswith("Unterminated")
            if ran_out and len(window) == MAX_PAIR_CHARS:
                raise self._error(f"a pair may take at most {MAX_PAIR_CHARS:,} characters") from None
            self._advance(len(window[: error.pos].rstrip()) if ran_out else error.pos)
            raise self._error(f"not valid JSON ({error.msg.removesuffix(' at')})") from None
        except RecursionError:
            raise self._error(str(jsontext.too_deep())) from None
        except ValueError as error:
            raise self._error(shorten(str(error), 160)) from None
        self._advance(length)
        return value

    def _take(self, mark: str) -> bool:
        found = not self._at_end() and self._text[self._position] == mark
        self._position += found
        return found

    def _at_end(self) -> bool:
        if space := _SPACE.match(self._text, self._position):
            self._advance(space.end() - self._position)
        return self._position == len(self._text)

    def _advance(self, length: int) -> None:
        self._line += self._text.count("\n", self._position, self._position + length)
        self._position += length

    def _error(self, problem: str) -> EpisemError:
        return EpisemError(f"{self._path}, line {self._line}: {problem}.")
