"""The bookkeeping that real records carry. None of it can bear on a policy: no dates, owners, statuses or locks.

It follows from a record's id alone, so a frozen task need not store it.
"""

import hashlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from episem_tasks.tree import Tree

Option = TypeVar("Option")

_COLOURS = ("slate", "teal", "amber", "indigo", "rose", "olive")
_ICONS = ("circle", "square", "folder", "star", "tag", None)
_PAPERS = ("A4", "Letter", "A5", "A3", "label")
_LANGUAGES = ("de", "es", "fr", "ja", "pt")
_BOARDS = ("Overview", "Weekly summary", "Wall display", "My shortcuts", "Recently opened")


def number(*parts: object) -> int:
    """The same for the same parts, on every machine."""
    return int.from_bytes(hashlib.sha256("/".join(map(str, parts)).encode()).digest())


def pick(drawn: int, options: Sequence[Option]) -> Option:
    return options[drawn % len(options)]


def hex_of(drawn: int, length: int) -> str:
    return f"{drawn:064x}"[-length:]


_FIELDS: dict[str, Callable[[int], Any]] = {
    "etag": lambda n: f"W/{hex_of(n, 16)}",
    "uid": lambda n: "-".join(hex_of(n >> 48 * place, length) for place, length in enumerate((8, 4, 4, 4, 12))),
    "short_code": lambda n: hex_of(n, 7).upper(),
    "checksum": lambda n: f"crc32:{hex_of(n, 8)}",
    "storage_key": lambda n: f"{hex_of(n, 2)}/{hex_of(n >> 8, 18)}",
    "schema": lambda n: {"name": "record", "encoding": "utf-8", "compressed": n % 3 == 0},
    "external_ref": lambda n: None if n % 3 else f"x{n % 10**8:08d}",
    "import_job": lambda n: None if n % 4 else f"job_{hex_of(n, 10)}",
    "barcode": lambda n: None if n % 2 else f"{n % 10**12:012d}",
    "nickname": lambda n: None,
    "cover_image_url": lambda n: None if n % 3 else f"https://img.example.com/{hex_of(n, 12)}.png",
    "ui_locale": lambda n: pick(n, ("en-US", "en-GB", "en")),
    "is_favourite": lambda n: n % 5 == 0,
    "show_in_sidebar": lambda n: n % 2 == 0,
    "print_layout": lambda n: pick(n, ("portrait", "landscape", None)),
    "sort_key": lambda n: n % 90_000,
    "shortcuts": lambda n: [],
    "custom_css": lambda n: None,
    "emoji_reactions": lambda n: [] if n % 4 else ["eyes"],
    "display": lambda n: {"colour": pick(n, _COLOURS), "icon": pick(n >> 8, _ICONS), "compact": n % 3 == 1},
    "search": lambda n: {"boost": 1 + n % 4 / 4, "analyzer": pick(n >> 8, ("standard", "english")), "synonyms": []},
    "links": lambda n: {"html": f"https://app.example.com/r/{hex_of(n, 10)}", "qr": None},
    "usage": lambda n: {"page_views_30d": n % 140, "api_reads_30d": (n >> 8) % 900, "prints_30d": (n >> 20) % 4},
    "email_digest": lambda n: {"included": n % 2 == 1, "format": pick(n >> 8, ("html", "plain")), "footer": None},
    "crm_link": lambda n: {"crm_id": None if n % 2 else hex_of(n, 9), "widget": pick(n >> 8, ("card", "row"))},
    "table_prefs": lambda n: {"row_height": pick(n, (24, 32, 40)), "wrap_text": n % 2 == 0, "zebra": n % 3 == 0},
    "export_hints": lambda n: {"delimiter": pick(n, (",", ";")), "header_row": True, "sheet_name": None},
}
_ROW_FIELDS = ("short_code", "checksum", "external_ref", "import_job", "is_favourite", "sort_key", "print_layout")

_SIDE_LISTS: dict[str, tuple[str, Callable[[int], Tree]]] = {
    "print_templates": ("TPL", lambda place: {"paper": _PAPERS[place], "font": "sans"}),
    "caption_translations": ("CAP", lambda place: {"language": _LANGUAGES[place], "of": "on-screen field captions"}),
    "dashboard_pins": ("PIN", lambda place: {"dashboard": _BOARDS[place], "tile": place + 1}),
}
SIDE_LISTS = tuple(_SIDE_LISTS)
"""Lists on which no policy can turn. A decoy's cue is about one of them."""


def padded(fields: Tree, table: str, record_id: str, service: int, least: int, most: int) -> Tree:
    """With from `least` to `most` values more. Records of one table have the same fields, in the same order."""
    every = _values(record_id, _names(table, service, least, most)) | fields
    return {name: every[name] for name in _in_order(tuple(every), service)}


def padded_row(fields: Tree, table: str, row_id: str, service: int) -> Tree:
    every = _values(row_id, _in_order(_ROW_FIELDS, f"{service}{table}")[:2]) | fields
    return {name: every[name] for name in _in_order(tuple(every), service)}


def is_padding(name: str) -> bool:
    return name in _FIELDS


def side_rows(name: str, record_id: str) -> dict[str, Tree]:
    prefix, row = _SIDE_LISTS[name]
    drawn = number(record_id, name)
    return {f"{prefix}-{hex_of(drawn >> 16 * place, 5)}": row(place) for place in range(3 + drawn % 3)}


@lru_cache(maxsize=2048)
def _values(record_id: str, names: tuple[str, ...]) -> Tree:
    return {name: _FIELDS[name](number(record_id, name)) for name in names}


@lru_cache(maxsize=2048)
def _names(table: str, service: int, least: int, most: int) -> tuple[str, ...]:
    wanted, names = least + number(service, table) % (most - least + 1), []
    for name in _in_order(tuple(_FIELDS), f"{service}{table}"):
        if wanted <= 0:
            break
        names.append(name)
        wanted -= len(sample) if isinstance(sample := _FIELDS[name](0), dict) else 1
    return tuple(names)


@lru_cache(maxsize=4096)
def _in_order(names: tuple[str, ...], service: object) -> tuple[str, ...]:
    return tuple(sorted(names, key=lambda name: number(service, name)))
