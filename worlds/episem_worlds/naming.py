"""Names derived from class names, and values found in prose."""

import re
from decimal import Decimal
from typing import Any

_STARTS = re.compile(r"(?<![\w-])(?<!\d[,.:])")
_ENDS = re.compile(r"(?![\w-]|[,.:]\d)")
_MONEY = re.compile(r"[$€£](\d+(?:,\d{3})*(?:\.\d+)?)|(?<![\w.,-])(\d+(?:,\d{3})*\.\d\d)(?!\d)")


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


def states(text: str, value: Any) -> bool:
    """Also as money: `$20.01` states 20.01, and 2001 in cents. `$20` states 2000."""
    if mentions(text, value) or isinstance(value, bool) or not isinstance(value, int | float):
        return mentions(text, value)
    amounts = {Decimal(found.replace(",", "")) for forms in _MONEY.findall(text) for found in forms if found}
    return any(Decimal(repr(value)) in (amount, amount * 100) for amount in amounts)
