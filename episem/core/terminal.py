"""Printing. Text from models, servers and files is shown as text: never as markup or escape codes."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import PurePath

from pydantic import BaseModel
from rich.console import Console
from rich.text import Text

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], text), style=style)


def say(text: str = "", style: str = "") -> None:
    """Unwrapped, so that a path or an id can be copied whole."""
    out.print(plain(text, style), soft_wrap=True)


def paragraph(*lines: str, style: str = "") -> None:
    for line in lines:
        out.print(plain(line, style))


def warn(text: str, style: str = "yellow") -> None:
    """One line on standard error."""
    err.print(plain(re.sub(r"\s*\n\s*", " ", text), style), soft_wrap=True)


def warn_of(warnings: Iterable[str]) -> None:
    for warning in warnings:
        warn(f"Warning: {warning}")


def print_json(value: object) -> None:
    """JSON data, which may hold pydantic models and paths. It is written as ASCII, so it carries no escape code."""
    sys.stdout.write(json.dumps(value, indent=2, allow_nan=False, default=_as_json_data) + "\n")
    sys.stdout.flush()


@contextmanager
def keeping_stdout_clear(for_json: bool) -> Iterator[None]:
    """A user's world may print, and that must not end up in front of the JSON."""
    with redirect_stdout(sys.stderr if for_json else sys.stdout):
        yield


def _as_json_data(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, PurePath):
        return str(value)
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")
