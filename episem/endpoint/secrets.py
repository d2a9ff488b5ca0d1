"""Keeps credentials out of files and messages, also when a server echoes them."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

REMOVED = "[removed]"
# Anything shorter is a placeholder such as "none", and removing it would corrupt ordinary text.
_SHORTEST_SECRET = 6
_SECRET_NAME = re.compile(r"(^|[-_]|api)(auth(orization)?|key|token|secret|password|cookie|sig(nature)?)s?$", re.I)
# Providers quote a key in part, with stars in the middle.
_KEY_LIKE = re.compile(r"\b(sk|gsk|xai|hf)[-_][\w*.-]{8,}|\bAIza[\w*-]{8,}|\S*\*{4,}\S*")


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not name.endswith(("tokens", "_cache_key"))


def without_secrets(value: Any) -> Any:
    """A JSON value with the text under secret-looking names removed."""
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    if isinstance(value, dict):
        return {key: REMOVED if _holds_secret(key, item) else without_secrets(item) for key, item in value.items()}
    return value


def secrets_in(value: Any) -> Iterator[str]:
    entries = value.items() if isinstance(value, dict) else (("", item) for item in value)
    for key, item in entries:
        if _holds_secret(key, item):
            yield item
        elif isinstance(item, dict | list):
            yield from secrets_in(item)


def _holds_secret(key: str, value: Any) -> bool:
    return isinstance(value, str) and is_secret_name(key)


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        # "Bearer abc" may come back as "abc", and inside JSON it comes back escaped.
        parts = {part for secret in secrets for part in (secret, secret.rpartition(" ")[2])}
        spellings = {form for part in parts for form in (part, json.dumps(part)[1:-1], part.replace("/", "\\/"))}
        self._secrets = sorted((form for form in spellings if len(form) >= _SHORTEST_SECRET), key=len, reverse=True)

    def exact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, REMOVED)
        return text

    def thorough(self, text: str) -> str:
        """For error messages, where removing too much does no harm."""
        return _KEY_LIKE.sub(REMOVED, self.exact(text))
