"""Printing. Text from models, servers and files is shown as text: never as markup or escape codes."""

import re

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


def warn(text: str, style: str = "yellow") -> None:
    """One line on standard error."""
    err.print(plain(re.sub(r"\s*\n\s*", " ", text), style), soft_wrap=True)
