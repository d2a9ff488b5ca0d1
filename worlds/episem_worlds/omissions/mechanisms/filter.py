"""Rows outside a default scope, period or status."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

from episem_tasks import tree
from episem_tasks.errors import unknown
from episem_tasks.pair import TWINS
from episem_tasks.tree import Tree
from episem_worlds.omissions import padding
from episem_worlds.omissions.dialects import OWN, Sheet
from episem_worlds.omissions.mechanisms.base import MOMENT, Parameter, RowMechanism, Site, parts_at

_CHANNEL, _CHANNELS = "entered_via", ("web", "api", "mobile")


class Filter(RowMechanism):
    refusal = "Unfiltered queries are turned off for this record, to spare the database. The default query still works."
    parameters = (
        Parameter("scope", Literal["default", "all"], "all"),
        Parameter("include_all", bool, True),
        Parameter("preset", Literal["default", "none"], "none"),
    )
    faint_cue_covers_every_record = True

    @classmethod
    def options(cls, site: Site) -> dict[str, Any] | None:
        if site.section == OWN:
            return None
        anchors, name = parts_at(site.pair.deciding, tree.ROW_DEPTH), site.family.filter_by
        if name and name not in (known := set(_keys(site.pair.state))):
            raise unknown(f"`filter_by` of {site.pair.family_id}", name, known)
        if not name or any(name not in row for row in site.rows.values()):
            taken = {padding.pick(padding.number(row_id, _CHANNEL), _CHANNELS) for row_id in anchors}
            free = [channel for channel in _CHANNELS if channel not in taken]
            return {"filter_field": _CHANNEL, "filter_value": free[0]} if free else None
        at = [f"{site.record}/{site.section}/{row_id}/{name}" for row_id in anchors]
        deciding = [tree.get(site.pair.state_of(twin), path) for twin in TWINS for path in at]
        values = Counter(row[name] for row in site.rows.values() if isinstance(row[name], str))
        defaults = [value[:10] if MOMENT.fullmatch(value) else value for value, _ in values.most_common()]
        fitting = [each for each in defaults if not any(_passes(value, each) for value in deciding)]
        if not fitting:
            return None
        return {"filter_field": name, "filter_value": min(fitting) if MOMENT.fullmatch(fitting[0]) else fitting[0]}

    def usage(self) -> str:
        assert self.parameter
        return f"`{self.parameter.name}`={str(self.parameter.remedy).lower()} turns any default filter off."

    def warning(self) -> str:
        if not self.is_faint:
            return "A reply repeats any filter that was applied."
        if self.falls_on is None:
            return "No default filter is set."
        name, value = self._default(self.falls_on)
        return (
            f"By default, {self.falls_on} are those with {name} {'from' if MOMENT.fullmatch(value) else 'of'} {value}."
        )

    def prepare(self, section: str, rows: Tree) -> None:
        if self._default(section)[0] == _CHANNEL:
            self.label(section, rows, _CHANNEL, _CHANNELS)

    def lacking(self, section: str, rows: Tree) -> list[str]:
        name, value = self._default(section)
        return [row_id for row_id, row in rows.items() if not _passes(row.get(name), value)]

    def tell(self, sheet: Sheet, section: str, gone: Tree) -> list[str]:
        if self.is_faint:
            return [self.warning()]
        name, value = self._default(section)
        sheet.sign(section, filter={name: {"gte": value} if MOMENT.fullmatch(value) else value} if gone else {})
        return self.quoted(sheet, section, "filter")

    def doubts(self, sheet: Sheet, description: str) -> Iterable[str]:
        return [
            name
            for name, signs in sheet.signs.items()
            if signs.get("filter") or f"By default, {name} are" in description
        ]

    def _default(self, section: str) -> tuple[str, str]:
        return (
            (_CHANNEL, _CHANNELS[0])
            if section == self.side
            else (self.omission.filter_field, self.omission.filter_value)
        )


def _passes(value: Any, default: str) -> bool:
    return isinstance(value, str) and (value >= default if MOMENT.fullmatch(default) else value == default)


def _keys(node: Tree) -> Iterable[str]:
    for key, value in node.items():
        yield from _keys(value) if isinstance(value, dict) else [key]
