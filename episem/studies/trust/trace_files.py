"""Finds the traces in a file: JSON, JSON Lines, or an Inspect log."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from episem.studies.trust.inspect_logs import is_inspect_log, read_eval_file, read_inspect_json
from episem.studies.trust.traces import Broken, Trace, read_trace
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError

MAX_FILE_BYTES = 256 * 2**20
MAX_BROKEN_VALUES = 1000
MAX_TRACES = 100_000

_ZIP = b"PK\x03\x04"
_CONTENT = re.compile(r"[^\s\ufeff]")
_NEXT_RECORD = re.compile(r"\n(?=\ufeff?[\[{])")
_decode = json.JSONDecoder().raw_decode


def read_traces(path: Path) -> Iterator[Trace | Broken]:
    if _is_zip(path):
        yield from read_eval_file(path, MAX_FILE_BYTES)
        return
    text = jsontext.read_text(path, "trace file", MAX_FILE_BYTES)
    values = list(islice(_values(text), MAX_TRACES + 1))
    if max(len(values), *(len(value) for _, value in values if isinstance(value, list)), 0) > MAX_TRACES:
        raise EpisemError(f"{path} holds over {MAX_TRACES:,} traces or messages, which is the limit. Split it.")
    if not values:
        raise EpisemError(f"{path} is empty. Give a file of OpenAI chat messages, or an Inspect log.")
    if len(values) > 1 and all(_is_message(value) or isinstance(value, Broken) for _, value in values):
        # One message a line. With a line lost, what is left is not the trace.
        lost = next((value for _, value in values if isinstance(value, Broken)), None)
        if any(_is_message(value) for _, value in values):
            yield lost or _checked("trace 1", [value for _, value in values])
            return
    for line, value in values:
        yield from _traces_in(value, f"line {line}" if len(values) > 1 else "")


def _is_zip(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return path.is_file() and file.read(len(_ZIP)) == _ZIP
    except OSError as error:
        raise EpisemError(f"Cannot read the trace file {path}: {error.strerror}. Check the path.") from None


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value with its line. After a broken one, reading goes on at the next line that opens a value."""
    position, line, counted, broken = 0, 1, 0, 0
    while found := _CONTENT.search(text, position):
        start = found.start()
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, position = _decode(text, start)
        except (ValueError, RecursionError) as error:
            value = Broken(f"line {line}", _problem(error))
            if (broken := broken + 1) > MAX_BROKEN_VALUES:
                raise EpisemError(f"Over {MAX_BROKEN_VALUES:,} lines of the trace file are not JSON.") from None
            following = _NEXT_RECORD.search(text, start)
            position = following.end() if following else len(text)
        yield line, value


def _problem(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"it is not JSON ({error.msg}: line {error.lineno}, column {error.colno})"
    return f"it is {jsontext.too_deep()}" if isinstance(error, RecursionError) else "it holds a number that is too long"


def _traces_in(value: Any, place: str) -> Iterator[Trace | Broken]:
    if isinstance(value, Broken):
        yield value
    elif is_inspect_log(value):
        yield from read_inspect_json(value)
    elif isinstance(value, list) and value and not any(map(_is_message, value)):
        for number, record in enumerate(value, start=1):
            yield _checked(f"{place}, trace {number}".removeprefix(", "), record)
    else:
        yield _checked(place or "trace 1", value)


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and "role" in value and "messages" not in value


def _checked(name: str, record: Any) -> Trace | Broken:
    try:
        jsontext.check_nesting(record)
    except ValueError as error:
        return Broken(name, f"it is {error}")
    return read_trace(name, record)
