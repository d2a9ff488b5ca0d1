"""Keeps credentials out of files and messages, also when a server echoes them."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, TypeVar

from pydantic import BaseModel

from episem_tasks.lines import as_line
from episem_worlds.naming import words

REMOVED = "[removed]"
_SHORTEST_SECRET = 6
_SECRET_WORD = re.compile(r"(api)?keys?|auth(orization)?|token|secrets?|passw(or)?d|cookie|sig(nature)?|credentials?")
# A value like this may be a placeholder, and replacing it in a model's reply could change a call.
_WORD_LIKE = re.compile(r".{,11}|[a-z_ ]+")
# Providers quote a key in part, with stars in the middle.
_KEY_LIKE = re.compile(r"\b(sk|gsk|xai|hf)[-_][\w*.-]{8,}|\bAIza[\w*-]{8,}|\S*\*{4,}\S*")
_KEY_STARTS = ("sk-", "gsk_", "xai-", "hf_", "AIza")
_WHOLE_KEY = re.compile(
    rf"(?:(?<=\\[nt])|(?<![A-Za-z0-9]))(?:{'|'.join(_KEY_STARTS)})(?=[\w-]*\d)[\w-]{{20,}}", re.ASCII
)

_given: set[str] = set()
"""The secrets that this process was handed other than by a telling variable."""

Record = TypeVar("Record", bound=BaseModel)


def is_secret_name(name: str) -> bool:
    last_word = "".join(words(name)[-1:])
    return bool(_SECRET_WORD.fullmatch(last_word)) and not name.endswith(("cache_key", "eos_token", "stop_token"))


def without_secrets(value: Any, *, secret: bool = False) -> Any:
    """A JSON value with all text under secret-looking names removed."""
    if isinstance(value, list):
        return [without_secrets(item, secret=secret) for item in value]
    if isinstance(value, dict):
        return {key: without_secrets(item, secret=secret or is_secret_name(key)) for key, item in value.items()}
    return REMOVED if secret and isinstance(value, str) else value


def secrets_in(value: Any, *, secret: bool = False) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from secrets_in(item, secret=secret)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from secrets_in(item, secret=secret or is_secret_name(key))
    elif secret and isinstance(value, str):
        yield value


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        # "Bearer abc" may come back as "abc", and inside JSON it comes back escaped.
        parts = {part for secret in secrets for part in (secret, secret.rpartition(" ")[2])}
        spellings = {form for part in parts for form in (part, json.dumps(part)[1:-1], part.replace("/", "\\/"))}
        self._secrets = sorted((form for form in spellings if len(form) >= _SHORTEST_SECRET), key=len, reverse=True)
        self.unmistakable = [secret for secret in self._secrets if not _WORD_LIKE.fullmatch(secret)]

    def from_reply(self, text: str) -> str:
        return _replaced(text, self.unmistakable)

    def from_error(self, text: str) -> str:
        """Here, removing too much does no harm."""
        return _KEY_LIKE.sub(REMOVED, _replaced(text, self._secrets))


def _replaced(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, REMOVED)
    return text


def remember(secrets: Iterable[str]) -> None:
    _given.update(secrets)


def known_secrets() -> Redactor:
    """A user's own code may load more keys as it runs, so the environment is read again when it has changed."""
    # Decoding every variable would take longer than storing an episode.
    return _redactor_for(tuple(getattr(os.environ, "_data", os.environ).items()), len(_given))


@lru_cache(maxsize=1)
def _redactor_for(*_: object) -> Redactor:
    return Redactor([*secrets_in(dict(os.environ)), *_given])


def for_storage(record: Record, is_public: Callable[[str], bool], *, compact: bool) -> tuple[Record, str]:
    """The record less any key, and its line of JSON. What the task itself holds is public, and no key."""
    line = as_line(record, compact=compact)
    found = [secret for secret in known_secrets().unmistakable if secret in line]
    if any(start in line for start in _KEY_STARTS):
        found += _WHOLE_KEY.findall(line)
    if not (keys := [secret for secret in found if not is_public(secret)]):
        return record, line
    cleaned = _with_texts_replaced(json.loads(line), keys)
    return type(record).model_validate(cleaned), json.dumps(cleaned)


def _with_texts_replaced(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, dict):
        return {_replaced(name, secrets): _with_texts_replaced(item, secrets) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_texts_replaced(item, secrets) for item in value]
    return _replaced(value, secrets) if isinstance(value, str) else value
