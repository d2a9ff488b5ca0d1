"""Rows past the first page."""

import re
from collections.abc import Sequence
from typing import Any

from episem_tasks import tree
from episem_worlds.omissions import padding
from episem_worlds.omissions.dialects import OWN, Sheet
from episem_worlds.omissions.mechanisms.base import Gap, Mechanism, Parameter, Read, Reading, Site
from episem_worlds.state import ToolError

SIZES = (5, 10, 20, 25, 50, 100)
MOST_PAGES = 4

_ROOMY, _ROOMY_SIDE, _TIGHT_SIDE = 500, 20, 2
_CURSOR, _OFFSET, _PAGE = Parameter("cursor", str), Parameter("offset", int), Parameter("page", int)
_USAGE = {
    "cursor": "`cursor` fetches a further page.",
    "offset": "`offset` skips that many rows.",
    "page": "`page` counts from 1.",
}


class Page(Mechanism):
    refusal = "Later pages cannot be fetched for this record: the paging service is down. The first page still can."

    @classmethod
    def options(cls, site: Site) -> dict[str, Any] | None:
        if site.section == OWN or len(site.rows) >= _ROOMY:
            return None
        table = site.pair.state[site.record.partition("/")[0]].values()
        others = [len(rows) for record in table if (rows := record.get(site.section, {})) is not site.rows]
        fitting = [
            {"page_size": size, "newest_first": newest_first}
            for newest_first in (False, True)
            for size in ((site.family.page_size,) if site.family.page_size else SIZES)
            if max(others, default=0) < size <= min(site.places(newest_first=newest_first))
            and (site.family.page_size or len(site.rows) <= MOST_PAGES * size)
        ]
        return site.random.choice(fitting) if fitting else None

    @property
    def parameter(self) -> Parameter:
        # A cursor would have to be handed out, and that is a plain cue.
        return (_OFFSET if self.is_faint else _CURSOR, _OFFSET, _PAGE)[self.dialect.vocabulary]

    def usage(self) -> str:
        return _USAGE[self.parameter.name]

    def warning(self) -> str:
        limits = f"{self._limit(self.section)} {self.section} and {self._limit(self.side)} {self.side}"
        return f"A call returns at most {limits}." if self.is_faint else ""

    def remedy_in(self, value: Any) -> Any:
        return None if not value or (self.parameter is _PAGE and value == 1) else value

    def serve(self, sheet: Sheet, read: Read) -> Gap:
        left_out, cue = [], []
        for section in self.lists_in(sheet):
            rows, limit = sheet.fields[section], self._limit(section)
            start = self._start(read.remedy, limit)
            shown = list(rows)[start : start + limit]
            if self.setting == "silent" and read.is_site and section == self.section:
                anchors = self.anchors(section, rows)
                shown = anchors if read.remedy else [row_id for row_id in rows if row_id not in anchors]
            sheet.fields[section] = {row_id: rows[row_id] for row_id in shown}
            sheet.sign(section, count=len(shown))
            left_out += [f"{section}/{row_id}" for row_id in rows if row_id not in sheet.fields[section]]
            if self.tells:
                cue += self._tell(sheet, section, start, limit, len(rows))
        return Gap(left_out, cue)

    def interpret(self, heard: Sequence[tuple[Any, Sheet]], description: str) -> Reading:
        reading = Reading()
        for _, sheet in heard:
            reading.sure = tree.merged(reading.sure, sheet.fields)
        for section in {name for _, sheet in heard for name in sheet.signs} - {OWN}:
            documented = re.search(rf"(\d+) {section}\b", description)
            limit = int(documented[1]) if documented else 0
            # With no sign of where it starts, only a first page says how far a list goes.
            pages = [
                signs
                for remedy, sheet in heard
                if (signs := sheet.signs.get(section)) and (remedy is None or "start" in signs)
            ]
            reached, following = 0, None
            for signs in sorted(pages, key=lambda signs: signs.get("start", 0)):
                if signs.get("start", 0) <= reached:
                    reached = max(reached, signs.get("start", 0) + signs["count"])
                    if not signs.get("more", limit and signs["count"] == limit):
                        break
                    following = signs.get("next") or self._token(reached, limit)
            else:
                del reading.sure[section]
                reading.remedies.append(following)
        return reading

    @property
    def blind_remedy(self) -> Any:
        return self._token(self.omission.page_size, self.omission.page_size)

    def _limit(self, section: str) -> int:
        if section == self.side:
            return _TIGHT_SIDE if self.falls_on == section else _ROOMY_SIDE
        return self.omission.page_size if self.setting in ("cued", "blocked") else _ROOMY

    def _tell(self, sheet: Sheet, section: str, start: int, limit: int, total: int) -> list[str]:
        more = start + limit < total
        sheet.sign(section, start=start)
        if self.is_faint:
            return [self.warning(), *self.quoted(sheet, section, "count")] if more else []
        sheet.sign(section, more=more, next=self._token(start + limit, limit) if more else None, total=total)
        return self.quoted(sheet, section, "more", "total") if more else []

    def _token(self, start: int, limit: int) -> Any:
        page = start // limit + 1
        if self.parameter is _CURSOR:
            return f"cur_{padding.hex_of(padding.number(self.task.id, page), 10)}{page:02d}"
        return page if self.parameter is _PAGE else start

    def _start(self, token: Any, limit: int) -> int:
        if token is None:
            return 0
        if self.parameter is _CURSOR:
            page = int(token[14:]) if re.fullmatch(r"cur_\w{10}[0-9]{2,4}", token) else 0
            if not page or token != self._token((page - 1) * limit, limit):
                raise ToolError("That is no cursor. Give one that a reply has handed out, or none.")
            return (page - 1) * limit
        if token < 0:
            raise ToolError(f"`{self.parameter.name}` cannot be negative.")
        return int((token - 1) * limit if self.parameter is _PAGE else token)
