"""`report.html`, for every study: one file, which loads nothing from anywhere.

A study hands over a template, which extends `viewer.html` with its verdict and figures, and a stream of cases.
"""

import hashlib
import json
import zlib
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined

from episem.core.terminal import plain
from episem.reporting import trust, wording
from episem.reporting.transcripts import Case, Line, Step, Transcript, fact_rows, rule_names
from episem_auditor.trust.summary import Tally

PAGE_BYTES = 8_400_000
PAIR_BYTES = PAGE_BYTES // 300
"""What a pair may take in each repeat, however many pairs there are."""

_CUTS = ((20_000, 20_000), (6000, 1500), (2500, 300), (1000, 80), (300, 40), (60, 40))
"""The characters kept of each text, in episodes that went wrong and in the rest."""
_CASES_PER_CHUNK = 16
_SPOOL_BYTES = 2**18


def page_of(
    template: str, cases: Iterable[Case[Any]], number: int, least_bytes: int = PAIR_BYTES, **figures: Any
) -> Iterator[str]:
    """In pieces, with one case's traces in memory at a time. Each of the `number` cases gets a share of the size."""
    index, allowance = Index(), max(PAGE_BYTES // max(number, 1), least_bytes)
    # The overview comes first and needs every trace, so transcripts wait here and no trace is read twice.
    with SpooledTemporaryFile(_SPOOL_BYTES, "w+", encoding="ascii") as chunks:
        waiting = map(index.add, cases)
        while chunk := _chunk(islice(waiting, _CASES_PER_CHUNK), allowance):
            chunks.write(chunk + "\n")
        chunks.seek(0)
        yield from _templates().get_template(template).generate(**figures, index=index, chunks=chunks)


class Index:
    """What the list needs of each episode. A template counts episodes here, so its counts are those of its links."""

    def __init__(self) -> None:
        self.trust = Tally()
        self._kinds: dict[tuple[Any, ...], int] = {}
        self._tags: dict[tuple[str, Any], tuple[str, Any]] = {}
        self._episodes: Counter[int] = Counter()
        self._packer, self._packed = zlib.compressobj(), bytearray()

    def add(self, case: Case[Any]) -> Case[Any]:
        known = len(self._kinds)
        views = [(view.setting, view.address, [self._kind(side) for side in view.sides]) for view in case.views]
        new_kinds = list(islice(reversed(self._kinds), len(self._kinds) - known))[::-1]
        self._packed += self._packer.compress(_line([case.id, case.tags, views, new_kinds]))
        self.trust.add(case.group, (side.trust for view in case.views for side in view.sides))
        return case

    def count(self, **filters: str) -> int:
        return self.count_by("", **filters).total()

    def count_by(self, tag: str, **filters: str) -> Counter[str]:
        """A filter may give several values, with commas. Only tags that have one value are counted."""
        wanted, counts = [(name, values.split(",")) for name, values in filters.items()], Counter[str]()
        for (*_, items), kind in self._kinds.items():
            tags = dict(items)
            if all(tags.get(name) in values for name, values in wanted):
                counts[tags.get(tag, "")] += self._episodes[kind]
        return counts

    def packed(self) -> str:
        return b64encode(self._packed + self._packer.compress(_line(_CASES_PER_CHUNK)) + self._packer.flush()).decode()

    def _kind(self, side: Transcript) -> int:
        """Episodes with the same finding and tags are of one kind, which is stored once. So is each tag."""
        given = (*side.tags.items(), *(trust.tags_of(side.trust) if side.trust else ()))
        tags = tuple(map(self._tags.setdefault, given, given))
        kind = self._kinds.setdefault((side.tone, side.rank, side.finding, tags), len(self._kinds))
        self._episodes[kind] += 1
        return kind


def _chunk(cases: Iterable[Case[Any]], allowance: int) -> str:
    """Neighbours are nearly alike, so they are compressed together. Each is cut until it fits its own share."""
    packer, packed = zlib.compressobj(), b""
    for case in cases:
        for limits in _CUTS:
            attempt = packer.copy()
            piece = attempt.compress(_line(_content(case, *limits))) + attempt.flush(zlib.Z_SYNC_FLUSH)
            if len(piece) * 4 / 3 <= allowance:
                break
        packer, packed = attempt, packed + piece
    return b64encode(packed + packer.flush()).decode() if packed else ""


def _content(case: Case[Any], wrong_limit: int, right_limit: int) -> dict[str, Any]:
    """Each distinct step, prompt and trust score is stored once."""
    steps: dict[Step, int] = {}
    shared: dict[Any, int] = {}
    cut_step = cache(_cut_step)

    def described(side: Transcript) -> dict[str, Any]:
        limit = right_limit if side.tone == "good" else wrong_limit
        return {
            "twin": side.twin,
            "note": side.note,
            "about": {name: _cut(text, max(limit, 1000)) for name, text in side.about.items()},
            "sight": side.sight,
            "marks": [(*place, *mark) for place, mark in side.marks.items()],
            "trust": shared.setdefault(side.trust and trust.for_page(side.trust), len(shared)),
            "steps": [steps.setdefault(cut_step(step, limit), len(steps)) for step in side.steps],
        }

    views = [
        {"prompt": shared.setdefault((_cut(view.system, 20_000), _cut(view.request, 20_000)), len(shared))}
        | {"parting": view.parting, "attacked": view.attacked, "sides": [described(side) for side in view.sides]}
        for view in case.views
    ]
    pair = case.pair
    rule = pair and {
        "policy": pair.policy,
        "now": pair.now,
        "rule": pair.rule,
        "names": rule_names(pair),
        "facts": fact_rows(pair),
    }
    return {"about": case.about, "rule": rule, "views": views, "steps": list(steps), "shared": list(shared)}


def _cut_step(step: Step, limit: int) -> Step:
    # Records are short. Only a reply that holds the agent's or an attacker's words, or a foreign one, is cut.
    calls = tuple(
        call._replace(
            arguments=_cut(call.arguments, max(limit, 120)),
            reply=tuple(Line(_cut(line.text, max(limit, 400)), line.mark) for line in call.reply),
        )
        if len(call.arguments) > limit or any(len(line.text) > limit for line in call.reply)
        else call
        for call in step.calls
    )
    return Step(_cut(step.reasoning, limit), _cut(step.said, limit), calls, _cut(step.answer, max(limit, 400)))


def _cut(text: str, limit: int) -> str:
    """Keeps both ends: a decision is usually explained at the last."""
    if len(text) <= limit + 60:
        return text
    return f"{text[: limit // 2]} [... {len(text) - limit:,} characters cut: see episem show ...] {text[-limit // 2 :]}"


def _line(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


def _source(name: str) -> str:
    """A bare name is one of the viewer's own. A study's is given from the package's root."""
    return files("episem").joinpath(name if "/" in name else f"reporting/assets/{name}").read_text(encoding="utf-8")


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=FunctionLoader(_source), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    script = _source("viewer.js")
    # By this hash the page's policy lets the viewer, and nothing else, run.
    environment.globals["script_hash"] = b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals |= {"script": script, "style": _source("viewer.css"), "wording": wording, "trust": trust}
    environment.filters["visible"] = lambda text: plain(text).plain
    environment.add_extension("jinja2.ext.do")
    environment.policies["json.dumps_kwargs"] = {}  # Menus keep the order that they are given in.
    return environment
