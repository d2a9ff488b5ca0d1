"""Reads the JSON files that guards and their evaluation take, with errors that say where the fault is."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from episem.new_files import write_new
from episem_tasks import jsontext
from episem_tasks.errors import EpisemError, explain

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
