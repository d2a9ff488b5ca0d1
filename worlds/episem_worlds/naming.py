"""Names derived from class names, and values found in prose."""

import re
from typing import Any

_STARTS = re.compile(r"(?<![\w-])(?<!\d[,.:])")
_ENDS = re.compile(r"(?![\w-]|[,.:]\d)")


def words(class_name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*", class_name)]


def kebab(class_name: str) -> str:
    return "-".join(words(class_name))


def kebab_case(phrase: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", phrase.lower()))


def plural(noun: str) -> str:
    if re.search(r"[^aeiou]y$", noun):
        return noun[:-1] + "ies"
    return noun + ("es" if re.search(r"(s|x|ch|sh)$", noun) else "s")


def mentions(text: str, value: Any) -> bool:
    """Whether the text holds the value as a word or number of its own, not as part of a longer one."""
    spellings = {str(value), f"{value:,}"} if isinstance(value, int) else {str(value)}
    text = text.lower()
    for spelling in map(str.lower, spellings):
        start = -1
        while (start := text.find(spelling, start + 1)) >= 0:
            if _STARTS.match(text, start) and _ENDS.match(text, start + len(spelling)):
                return True
    return False
