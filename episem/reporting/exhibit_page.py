"""A page of figures above a list of episodes. Each figure is a link to those behind it."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from episem.reporting.exhibits import Exhibit
from episem.reporting.templates import asset, cut, pack, scripts, template

_PER_CHUNK = 64
_LINE_CHARS = {"bad": 6000, "poor": 2500, "good": 2500, "none": 2500}


def exhibit_page(name: str, exhibits: Iterable[Exhibit], **figures: Any) -> Iterator[str]:
    index, chunks = [], []
    waiting = iter(exhibits)
    # Neighbours are nearly alike, so they compress well together.
    while chunk := list(islice(waiting, _PER_CHUNK)):
        index += [[each.case, each.setting, each.tone, each.finding, each.tags] for each in chunk]
        chunks.append(pack([[each.about, _cut_lines(each)] for each in chunk]))
    return template(name).generate(
        **figures,
        **scripts("exhibits.js"),
        index=pack({"per_chunk": _PER_CHUNK, "episodes": index}),
        chunks=chunks,
        style=asset("page.css") + asset("exhibits.css"),
    )


def _cut_lines(exhibit: Exhibit) -> list[tuple[str, str, str]]:
    return [(who, cut(text, _LINE_CHARS[exhibit.tone]), mark) for who, text, mark in exhibit.lines]
