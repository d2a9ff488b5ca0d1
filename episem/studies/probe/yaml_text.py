"""Values and comments for a drafted file, which keep a server's or a user's text as text."""

import json
from typing import Any

from episem_tasks.errors import shorten


def quoted(value: Any) -> str:
    """JSON is YAML, once what cannot be printed is escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)


def comment(text: str) -> str:
    return shorten(" ".join("".join(each if each.isprintable() else " " for each in text).split()), 70)
