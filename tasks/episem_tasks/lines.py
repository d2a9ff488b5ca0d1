"""A record as a line of JSON. Pydantic's own reader and writer are quicker, but take no lone surrogate."""

import json
from typing import TypeVar

from pydantic import BaseModel

Record = TypeVar("Record", bound=BaseModel)


def as_line(record: BaseModel, *, compact: bool) -> str:
    """`compact` leaves out the fields that are at their defaults."""
    try:
        return record.model_dump_json(exclude_defaults=compact, ensure_ascii=True)
    except ValueError:
        return json.dumps(record.model_dump(exclude_defaults=compact))


def from_line(shape: type[Record], line: str | bytes) -> Record:
    try:
        return shape.model_validate_json(line)
    except ValueError:
        return shape.model_validate(json.loads(line))
