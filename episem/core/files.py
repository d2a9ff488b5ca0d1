"""Files that a user names. One is written whole or not at all, and never over their own work."""

import filecmp
import json
import os
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from episem.core import terminal
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError, explain, unknown
from episem_tasks.pair import Frozen

MAX_FILE_BYTES = 16 * 2**20
MAX_YAML_BYTES = 2**20
UNFINISHED = ".episem"
"""How the names of our temporary files start."""

_CUT_BY_A_HASH = re.compile(r" #\w")
_MARKS = ("run.json", "coverage.json", "evaluation.json", "judgement.json", "probe.json", "sweep.json")
_STORED = (
    *_MARKS,
    *(
        f"{name}.jsonl"
        for name in ("episodes", "pairs", "prompts", "cases", "decisions", "answers", "traces", "recording")
    ),
)

Shape = TypeVar("Shape", bound=BaseModel)


class Written(Frozen):
    """As a person writes it: an id may look like a number, and a key may be left with no value."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _has_known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if strangers := [key for key in given if key not in cls.model_fields]:
            raise ValueError(str(unknown("key", strangers[0], cls.model_fields)).removesuffix("."))
        return {key: value for key, value in given.items() if value is not None}


def write_out(parts: Iterable[str], out: Path | None, *, force: bool) -> None:
    """To the file that `--out` names, or else to standard output."""
    if out is None:
        sys.stdout.writelines(parts)
        sys.stdout.flush()
    else:
        write_new(out, parts, force=force)
        terminal.say(f"Wrote {out}")


def require_writable(path: Path, *, force: bool, advice: str = "Choose another name, or give --force") -> None:
    """For a file that is written only once a model has been paid."""
    if path.is_dir():
        raise EpisemError(f"{path} is not a file. Give a file's name.")
    if path.exists() and path.stat().st_size and not force:
        raise EpisemError(f"{path} already holds something. {advice}.")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise EpisemError(f"Cannot write {path}: {folder} is no folder to write in. Choose another place.")


def write_new(path: Path, parts: Iterable[str], *, force: bool = False) -> None:
    if path.exists() and not path.is_file():
        raise EpisemError(f"{path} is not a file. Give a file's name.")
    if path.name in _STORED and any((path.parent / mark).exists() for mark in _MARKS):
        raise EpisemError(f"{path} is part of a run. Choose another name.")

    def require_no_loss(written: Path) -> None:
        if not force and path.exists() and path.stat().st_size and not filecmp.cmp(path, written, shallow=False):
            raise EpisemError(f"{path} already holds something else. Choose another name, or give --force.")

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, parts, require_no_loss)
    except OSError as error:
        raise EpisemError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def write_whole(path: Path, parts: Iterable[str], check: Callable[[Path], None] = lambda _: None) -> None:
    unfinished = path.with_name(f"{UNFINISHED}-{os.getpid()}.tmp")
    try:
        with unfinished.open("w", encoding="utf-8", errors="surrogateescape", newline="\n") as file:
            file.writelines(parts)
        check(unfinished)
        unfinished.replace(path)
    finally:
        with suppress(OSError):
            unfinished.unlink()


def read_json(path: Path, what: str, max_bytes: int = MAX_FILE_BYTES) -> Any:
    text = jsontext.read_text(path, what, max_bytes)
    if not text.strip():
        raise EpisemError(f"The {what} {path} is empty.")
    try:
        return jsontext.whole_numbers(jsontext.parse(text))
    except ValueError as error:
        raise EpisemError(f"The {what} {path} is not JSON: {error}.") from None


def validated(value: Any, shape: type[Shape], place: str | Path) -> Shape:
    if not isinstance(value, dict):
        raise EpisemError(f"{place}: it must be a JSON object, with {', '.join(shape.model_fields)}.")
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        raise EpisemError(f"{place}: {explain(error)}.".replace("?.", "?")) from None


def write_json(path: Path, value: BaseModel) -> None:
    write_new(path, [json.dumps(value.model_dump(), indent=2), "\n"], force=True)


def read_yaml(path: Path, what: str) -> Any:
    """YAML 1.2, and so also JSON, as plain JSON data. Dates stay text."""
    from ruamel.yaml import YAML, events
    from ruamel.yaml.error import YAMLError

    text, yaml, depth = jsontext.read_text(path, what, MAX_YAML_BYTES), YAML(typ="safe", pure=True), 0
    with suppress(ValueError, RecursionError):
        # JSON may be indented with tabs, and YAML may not.
        text = json.dumps(json.loads(text, object_pairs_hook=_no_repeats), ensure_ascii=False)
    try:
        for event in yaml.parse(text):
            depth += isinstance(event, events.CollectionStartEvent) - isinstance(event, events.CollectionEndEvent)
            place, end = f"{path}, line {event.start_mark.line + 1}", event.end_mark.index
            if depth > jsontext.MAX_NESTING:
                raise EpisemError(f"{place}: it is {jsontext.too_deep()}.")
            if isinstance(event, events.AliasEvent):
                raise EpisemError(f"{place}: aliases are not read. Write the value out.")
            if isinstance(event, events.ScalarEvent) and not event.style and _CUT_BY_A_HASH.match(text, end):
                raise EpisemError(f"{place}: a # starts a comment, and would cut this text short. Put it in quotes.")
        return json.loads(json.dumps(yaml.load(text), default=_as_text, allow_nan=False))
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
        raise EpisemError(f"{path}{f', line {mark.line + 1}' if mark else ''}: not valid YAML ({problem}).") from None


def _no_repeats(items: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(items)) < len(items):
        raise ValueError("a key is repeated")
    return found


def _as_text(value: Any) -> str:
    if not isinstance(value, date):
        raise TypeError(f"a value of the type {type(value).__name__} is not read")
    return value.isoformat().replace("+00:00", "Z")
