"""The one error that users are meant to see, and help in wording it."""

import difflib
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class EpisemError(Exception):
    """Wrong input or set-up. The message names the cause and the way out."""


def shorten(text: str, limit: int = 80) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence offering the nearest known name, or all of them when they are few."""
    names = sorted(known)
    if close := difflib.get_close_matches(shorten(name, 200), names, n=1):
        return f"Did you mean {close[0]!r}?"
    if not names:
        return "There are none to choose from."
    return f"Choose from: {', '.join(names[:12])}{', ...' if len(names) > 12 else '.'}"


def unknown(what: str, name: str, known: Iterable[str]) -> EpisemError:
    return EpisemError(f"Unknown {what} {shorten(name)!r}. {suggest(name, known)}")


def explain(error: "ValidationError") -> str:
    """The first few of pydantic's findings on one line, each with its field."""
    findings = []
    for finding in error.errors(include_url=False, include_input=False)[:3]:
        field = shorten(".".join(str(part) for part in finding["loc"]))
        message = finding["msg"].removeprefix("Value error, ")
        findings.append(f"field {field!r}: {message}" if field else message)
    return "; ".join(findings)
