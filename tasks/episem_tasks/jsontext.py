"""JSON in and out, safe against what models and editors produce."""

import codecs
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from episem_tasks.errors import EpisemError

MAX_NESTING = 32

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def canonical(value: Any) -> str:
    """One spelling for each value. It is ASCII, so lone surrogates and U+2028 survive any file."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def digest(value: Any) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def digest_of_list(items: Iterable[Any]) -> str:
    """`digest` of a list, without ever holding all of its text."""
    hashed = hashlib.sha256(b"[")
    for position, item in enumerate(items):
        hashed.update(("," * bool(position) + canonical(item)).encode())
    hashed.update(b"]")
    return hashed.hexdigest()


def refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


_decode = json.JSONDecoder(parse_constant=refuse_constant).decode


def parse(text: str) -> Any:
    """Strict JSON within the nesting limit. Raises ValueError and nothing else."""
    try:
        value = _decode(text)
    except RecursionError:
        raise too_deep() from None
    if text.count("{") + text.count("[") > MAX_NESTING:
        check_nesting(value)
    return value


def too_deep() -> ValueError:
    return ValueError(f"nested more than {MAX_NESTING} levels deep")


def check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [node for node in level if isinstance(node, dict | list)]
        if not containers:
            return
        level = [child for node in containers for child in (node.values() if isinstance(node, dict) else node)]
    raise too_deep()


def whole_numbers(value: Any) -> Any:
    """The value with 33.0 written as 33."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, list):
        return [whole_numbers(item) for item in value]
    if isinstance(value, dict):
        return {key: whole_numbers(item) for key, item in value.items()}
    return value


def read_text(path: Path, what: str, max_bytes: int) -> str:
    """A file that a person saved: any byte-order mark, any line ending."""
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > max_bytes or len(data := file.read(max_bytes + 1)) > max_bytes
    except OSError as error:
        raise EpisemError(f"Cannot read the {what} {path}: {error.strerror}. Check the path.") from None
    if too_large:
        raise EpisemError(f"The {what} {path} is over the limit of {max_bytes:,} bytes. Make it smaller.")
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark)), "utf-8-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise EpisemError(f"{path}, line {line}: not UTF-8 text. Save the {what} as UTF-8.") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise EpisemError(f"{path}, line {line}: not UTF-8 text, since it holds a NUL. Save the {what} as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
