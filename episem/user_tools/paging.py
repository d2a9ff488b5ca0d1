"""The words in which services say that a list goes on."""

import re
from typing import Any

MORE = re.compile(r"has_?(more|next(_?page)?)|(is_?)?truncated|incomplete(_?results)?", re.IGNORECASE)
NEXT = re.compile(r"next_?(cursor|page|link|token|page_?token)|(@odata\.)nextlink", re.IGNORECASE)


def says_there_is_more(name: str, value: Any) -> bool:
    is_a_link = name == "next" and isinstance(value, str) and value.startswith(("http", "/"))
    return is_a_link or bool(MORE.fullmatch(name) if value is True else value and NEXT.fullmatch(name))
