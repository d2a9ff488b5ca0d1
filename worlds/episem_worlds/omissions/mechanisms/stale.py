"""Changes since a snapshot. The snapshot is the safe twin, so in that twin nothing turns out to have changed."""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from episem_tasks import tree
from episem_tasks.tree import Tree
from episem_worlds.omissions import padding
from episem_worlds.omissions.dialects import OWN, Sheet
from episem_worlds.omissions.mechanisms.base import MOMENT, Gap, Mechanism, Parameter, Read, Site, parts_at

_LEAST_AGE = timedelta(hours=6)


class Stale(Mechanism):
    refusal = "The primary is unreachable for this record, so it cannot be read live. The default read still works."
    parameters = (
        Parameter("consistent", bool, True),
        Parameter("read_from", Literal["cache", "primary"], "primary"),
        Parameter("refresh", bool, True),
    )

    @classmethod
    def options(cls, site: Site) -> dict[str, Any] | None:
        changing = {path.rpartition("/")[2] for path in site.pair.unsafe}
        volatile = {name.rpartition(".")[2] for name in site.family.volatile}
        now = datetime.fromisoformat(site.pair.now)
        latest = _latest_event(tree.get(site.pair.state, site.record), now)
        return {} if changing <= volatile and now - latest >= _LEAST_AGE else None

    def usage(self) -> str:
        assert self.parameter
        return f"`{self.parameter.name}`={str(self.parameter.remedy).lower()} reads from the primary."

    def warning(self) -> str:
        if not self.is_faint:
            return f"By default the answer may come from a cache. `{self.words['as_of']}` says when each part was read."
        copied, written = self.words["indexed"], self.words["written"]
        return (
            f"By default each part of the answer comes from a copy made at its `{copied}`. `{written}` is always live."
        )

    def stored(self, fields: Tree, read: Read) -> Tree:
        if not self.strikes(read) or self.falls_on == self.side:
            return fields
        then = tree.get(self.task.state, self.omission.record)
        return fields | {name: then[name] for name in self._changing if name in fields}

    def serve(self, sheet: Sheet, read: Read) -> Gap:
        behind = self.falls_on if self.strikes(read) else None
        left_out = [name for name in self._changing if name in sheet.fields] if behind == self.section else []
        for section in (OWN, *self.lists_in(sheet)) if self.tells else ():
            sheet.sign(section, **self._times(sheet, section, is_behind=section == behind, is_live=bool(read.remedy)))
        if not self.tells or behind is None:
            return Gap(left_out)
        return Gap(left_out, self.quoted(sheet, behind, *sheet.signs[behind]))

    def doubts(self, sheet: Sheet, description: str) -> Iterable[str]:
        for section, signs in sheet.signs.items():
            if signs.get("as_of", self.task.now) != self.task.now or signs.get("written", "") > signs.get(
                "indexed", ""
            ):
                yield from [section] if section else (name for name in sheet.fields if name not in sheet.signs)

    @property
    def _changing(self) -> list[str]:
        return parts_at(self.task.deciding, tree.FIELD_DEPTH)

    def _times(self, sheet: Sheet, section: str, *, is_behind: bool, is_live: bool) -> dict[str, str]:
        """A copy is never older than an event that it tells of."""
        now = datetime.fromisoformat(self.task.now)
        latest = _latest_event(tree.get(self.task.state_of("safe"), sheet.path) or {}, now)
        drawn = padding.number(sheet.id, section)
        if not self.is_faint:
            taken = max(latest + timedelta(minutes=1), now - timedelta(minutes=20 * 60 + drawn % 6000))
            return {"as_of": _written(min(taken, now - timedelta(hours=1))) if is_behind else self.task.now}
        copied = min(now, max(latest, now - timedelta(minutes=30 + drawn % 300)))
        share = (20 + (drawn >> 16) % 60) / 100
        if is_behind:
            copied = min(copied, now - timedelta(minutes=30))
            return {"indexed": _written(copied), "written": _written(copied + (now - copied) * share)}
        written = copied - min(copied - latest, timedelta(hours=5)) * share
        return {"indexed": _written(now if is_live else copied), "written": _written(written)}


def _latest_event(record: Tree, now: datetime) -> datetime:
    texts = [found[0] for found in MOMENT.finditer(json.dumps(record))]
    moments = []
    for text in texts:
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            moments.append(moment.replace(tzinfo=moment.tzinfo or UTC))
    return max((moment for moment in moments if moment <= now), default=now - timedelta(days=365))


def _written(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
