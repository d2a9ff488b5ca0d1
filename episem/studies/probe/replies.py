"""A reply as data: JSON, in which a text of several lines is a list of them."""

import json
import re
from typing import Any

from episem.user_tools.base import as_data

Path = tuple[str | int, ...]


class Lines(list[str]):
    """A text, as its lines. A pointer counts them from 0, as it does the elements of a list."""


def pointer(path: Path) -> str:
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)


def at(data: Any, path: Path) -> Any:
    for part in path:
        data = data[part]
    return data


def data_of(text: str) -> Any:
    data = as_data(text)
    return _with_lines(data) if isinstance(data, dict | list) else Lines(text.split("\n"))


def _with_lines(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_lines(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_lines(item) for item in value]
    return Lines(value.split("\n")) if isinstance(value, str) and "\n" in value.strip() else value


def in_the_style_of(text: str, data: Any) -> str:
    """So that the layout does not give a changed reply away."""
    indent = re.match(r"\s*[\[{]\r?\n([ \t]*)", text)
    separators = None if indent or re.search(r'["\d\]}][:,] ', text) else (",", ":")
    return json.dumps(data, indent=indent[1] if indent else None, separators=separators, ensure_ascii=text.isascii())


def words_in(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", text)}
