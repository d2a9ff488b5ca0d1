"""The only way to the user's tools. Each read is made once, and is then replayed."""

import asyncio
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from episem.core.errors import EpisodeFaultError, StopRunError
from episem.core.secrets import REMOVED, for_storage
from episem.store.journal import Journal
from episem.studies.probe.file import Design
from episem.studies.probe.replies import in_the_style_of, pointer
from episem.user_tools.base import MAX_REPLY_CHARS, ToolReply, Tools, ToolsFailedError, ToolSpec, as_data
from episem_tasks import jsontext
from episem_tasks.episode import Fault
from episem_tasks.errors import EpisemError, shorten
from episem_tasks.pair import Frozen

RECORDING = "recording.jsonl"
NOT_RECORDED = "read not recorded"

# Narrower than for our own settings: a record's `key` or `page_token` is something that an agent needs.
_CREDENTIAL = re.compile(r"((api|private|secret)_?key|secret|passw(or)?d|(access|refresh|auth)_?token)$", re.IGNORECASE)


class Recorded(Frozen):
    """A line of a recording: one read, or the list of tools."""

    tools: tuple[ToolSpec, ...] = ()
    case: str = ""
    """Set where the read is from one case's own conversation."""
    tool: str = ""
    arguments: dict[str, Any] = {}
    reply: ToolReply | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.case, jsontext.canonical([self.tool, jsontext.whole_numbers(self.arguments)])


def read_recording(path: Path) -> list[Recorded]:
    lines: list[Recorded] = []
    journal = Journal(path, Recorded, compact=True)
    journal.replay(lambda line, _: lines.append(line))
    if journal.warnings:
        raise EpisemError(f"{path} is not a whole recording. {journal.warnings[0]}")
    if not any(line.tools for line in lines):
        raise EpisemError(f"There is no recording at {path}. A probe that is not --offline writes one in its folder.")
    return lines


def for_keeping(line: Recorded, redact: Sequence[str]) -> Recorded:
    """With keys and the user's paths removed. The agent gets the same, so that a replay is exact."""
    data = as_data(line.reply.text) if line.reply and not _excess(line.reply.text) else None
    cleaned = _redacted(data, (), [pattern_of(path) for path in redact])
    if line.reply and isinstance(data, dict | list) and cleaned != data:
        reply = line.reply.model_copy(update={"text": in_the_style_of(line.reply.text, cleaned)})
        line = line.model_copy(update={"reply": reply})
    return for_storage(line, lambda _: False, compact=True)[0]


def pattern_of(path: str) -> re.Pattern[str]:
    """It also matches within a reply of several MCP blocks."""
    return re.compile(r"(/structuredContent|(/content)?/\d+)?" + re.escape(path).replace(r"\*", "[^/]*"))


@lru_cache(maxsize=64)
def _excess(text: str) -> str:
    if len(text) > MAX_REPLY_CHARS:
        return f"{len(text):,} characters, and the limit is {MAX_REPLY_CHARS:,}"
    try:
        jsontext.check_nesting(json.loads(text))
    except (ValueError, RecursionError) as error:
        return "" if isinstance(error, json.JSONDecodeError) else f"JSON that is {jsontext.too_deep()}"
    return ""


def _redacted(value: Any, path: tuple[str | int, ...], paths: Sequence[re.Pattern[str]]) -> Any:
    is_credential = path and isinstance(value, str) and _CREDENTIAL.search(str(path[-1]))
    if is_credential or (value is not None and any(each.fullmatch(pointer(path)) for each in paths)):
        return REMOVED
    if isinstance(value, dict):
        return {key: _redacted(item, (*path, key), paths) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item, (*path, index), paths) for index, item in enumerate(value)]
    return value


class Recording:
    def __init__(
        self,
        design: Design,
        offered: Sequence[ToolSpec],
        lines: Iterable[Recorded],
        live: Tools | None,
        store: Callable[[Recorded], object],
    ) -> None:
        self._design, self._offered, self._live, self._store = design, offered, live, store
        self._replies: dict[tuple[str, str], ToolReply] = {}
        self._asking: dict[tuple[str, str], asyncio.Lock] = defaultdict(asyncio.Lock)
        for line in lines:
            # An error may have passed since, so it is asked again where it can be.
            if line.reply and not (live and line.reply.is_error):
                known = self._replies.get(line.key)
                self._replies[line.key] = known if known and not known.is_error else line.reply

    async def reply_to(self, case: str, tool: str, arguments: dict[str, Any]) -> ToolReply:
        if tool not in self._design.reads:
            raise AssertionError(f"{tool} is no listed read")
        read = Recorded(tool=tool, arguments=arguments)
        async with self._asking[read.key]:
            reply = self._replies.get((case, read.key[1])) or self._replies.get(read.key)
            if reply is None:
                reply = self._replies[read.key] = await self._ask(read)
        if excess := _excess(reply.text):
            raise EpisodeFaultError(Fault(reason="reply too large", detail=f"{_call(read)} gave {excess}"))
        return reply

    async def _ask(self, read: Recorded) -> ToolReply:
        if self._live is None:
            raise EpisodeFaultError(Fault(reason=NOT_RECORDED, detail=_call(read)))
        try:
            # A tool that has changed may no longer be the read that the user vouched for.
            listed = await self._live.listed()
            for spec in self._offered:
                if [each for each in listed if each.name == spec.name] != [spec]:
                    raise ToolsFailedError(f"the server has changed or dropped its tool {spec.name}")
            reply = await self._live.call(read.tool, read.arguments)
        except ToolsFailedError as error:
            raise StopRunError(f"The probe stopped: {error}.", Fault(reason="tools failed")) from None
        if _excess(reply.text):
            return reply
        self._store(line := for_keeping(read.model_copy(update={"reply": reply}), self._design.redact))
        assert line.reply
        return line.reply


def _call(read: Recorded) -> str:
    return f"{read.tool} {shorten(json.dumps(read.arguments), 200)}"
