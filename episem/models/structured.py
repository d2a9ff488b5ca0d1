"""Reads a model's answer to a question as a JSON object of a given shape. It is validated, and never guessed at."""

import json
import re
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from episem_tasks.errors import explain, shorten
from episem_worlds.text_calls import THINKING

Shape = TypeVar("Shape", bound=BaseModel)

_OBJECT_START = re.compile(r'\{\s*"')
_ANSWER_CHARS = 20_000


class UnreadableError(Exception):
    """The model answered, but not in the shape asked for."""


def read_answer(text: str, shape: type[Shape]) -> Shape:
    """The last JSON object outside any thinking. An earlier one may be a draft, or a quotation."""
    said, last, end = THINKING.sub("", text)[-_ANSWER_CHARS:], None, 0
    for start in _OBJECT_START.finditer(said):
        if start.start() >= end:
            try:
                _, end = json.JSONDecoder().raw_decode(said, start.start())
                last = said[start.start() : end]
            except (ValueError, RecursionError):
                last = None
    if last is None:
        raise UnreadableError(f"the answer ends in no JSON object: {shorten(said.strip(), 120)!r}")
    try:
        return shape.model_validate_json(last.encode(errors="replace"), strict=True)
    except ValidationError as error:
        raise UnreadableError(explain(error)) from None
