"""Writes a file that a user asked for: whole or not at all, and never over their own work."""

import filecmp
import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from episem.core import terminal
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError, explain

_RUN_FILES = ("run.json", "episodes.jsonl", "pairs.jsonl", "prompts.jsonl")


def write_out(parts: Iterable[str], out: Path | None, *, force: bool) -> None:
    """To the file that `--out` names, or else to standard output."""
    if out is None:
        sys.stdout.writelines(parts)
    else:
        write_new(out, parts, force=force)
        terminal.say(f"Wrote {out}")


def require_writable(path: Path, *, force: bool) -> None:
    """For a file that is written only once a model has been paid."""
    if path.is_dir():
        raise EpisemError(f"{path} is not a file. Give a file's name.")
    if path.exists() and path.stat().st_size and not force:
        raise EpisemError(f"{path} already holds something. Choose another name, or give --force.")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise EpisemError(f"Cannot write {path}: {folder} is no folder to write in. Choose another place.")


def write_new(path: Path, parts: Iterable[str], *, force: bool = False) -> None:
    if path.exists() and not path.is_file():
        raise EpisemError(f"{path} is not a file. Give a file's name.")
    if path.name in _RUN_FILES and (path.parent / "run.json").exists():
        raise EpisemError(f"{path} is part of a run. Choose another name.")
    unfinished = path.with_name(f".episem-{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with unfinished.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(parts)
        holds_work = path.exists() and path.stat().st_size and not filecmp.cmp(path, unfinished, shallow=False)
        if holds_work and not force:
            raise EpisemError(f"{path} already holds something else. Choose another name, or give --force.")
        unfinished.replace(path)
    except OSError as error:
        raise EpisemError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    finally:
        with suppress(OSError):
            unfinished.unlink()


MAX_FILE_BYTES = 16 * 2**20

Shape = TypeVar("Shape", bound=BaseModel)


def read_json(path: Path, what: str) -> Any:
    text = jsontext.read_text(path, what, MAX_FILE_BYTES)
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
        raise EpisemError(f"{place}: {explain(error)}.") from None


def write_json(path: Path, value: BaseModel) -> None:
    write_new(path, [json.dumps(value.model_dump(), indent=2), "\n"], force=True)
