"""The envelopes that replies come in. They differ between services, so that no one key is the cue."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from episem_tasks.tree import Tree

OWN = ""
"""In place of a list's name: the record's own fields."""

_WORDS = {
    "records": ("data", "results", "value"),
    "rows": ("data", "items", "entries"),
    "request": ("request_id", "trace_id", "correlation_id"),
    "count": ("count", "returned", "size"),
    "start": ("start", "offset", "first_index"),
    "more": ("has_more", "truncated", "is_partial"),
    "next": ("next_cursor", "next_offset", "next_page"),
    "total": ("total_count", "total", "total_size"),
    "filter": ("filters", "applied_filter", "query"),
    "view": ("view", "projection", "detail_level"),
    "omitted": ("omitted", "excluded", "not_expanded"),
    "restricted": ("not_shown", "restricted_count", "access_denied"),
    "tally": ("count", "total", "on_file"),
    "as_of": ("as_of", "snapshot_time", "cached_at"),
    "indexed": ("indexed_at", "index_built_at", "replica_synced_at"),
    "written": ("last_write_at", "source_changed_at", "primary_modified_at"),
    "sources": ("sources", "shards", "backends"),
    "sequence": ("seq", "entry_no", "ordinal"),
    "text": ("content", "text", "body"),
    "lines": ("line_count", "total_lines", "lines_in_file"),
    "author": ("prepared_by", "agent", "reported_by"),
    "covered": ("covered", "checked", "looked_at"),
    "remarks": ("remarks", "comment", "agent_notes"),
    "included": ("included", "expanded", "also_returned"),
    "notice": ("notice", "info", "hint"),
}


@dataclass
class Sheet:
    """One record, as a reply shows it."""

    table: str
    id: str
    fields: Tree
    """A list is a dict of its rows by id, in the order in which they are shown."""
    signs: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What the service says about each list, or under OWN about the record."""

    @property
    def path(self) -> str:
        return f"{self.table}/{self.id}"

    def sign(self, section: str, **signs: Any) -> None:
        self.signs.setdefault(section, {}).update(signs)


class Dialect:
    """One of three layouts, with one of three vocabularies. `lists` are the fields with rows, as `table/field`."""

    def __init__(self, number: int, lists: Collection[str]) -> None:
        self.vocabulary, self._layout = divmod(number, 3)
        self.words = {meaning: words[self.vocabulary] for meaning, words in _WORDS.items()}
        self._lists = lists

    def is_list(self, table: str, name: str) -> bool:
        return f"{table}/{name}" in self._lists

    def write(self, sheets: list[Sheet], request_id: str) -> Tree:
        records = [self._record(sheet) for sheet in sheets]
        return {self.words["records"]: records, self.words["request"]: request_id}

    def read(self, reply: Tree) -> Iterator[Sheet]:
        return map(self._sheet, reply.get(self.words["records"], ()))

    def _record(self, sheet: Sheet) -> Tree:
        signs = {
            section: {self.words[key]: value for key, value in each.items()} for section, each in sheet.signs.items()
        }
        fields: Tree = {}
        for name, value in sheet.fields.items():
            if not self.is_list(sheet.table, name):
                fields[name] = value
                continue
            rows = [{"id": row_id, **row} for row_id, row in value.items()]
            fields[name] = {self.words["rows"]: rows, **signs.get(name, {})} if self._layout == 0 else rows
            if self._layout == 1 and signs.get(name):
                fields[f"{name}@info"] = signs[name]
        if self._layout == 2:
            meta = {section or "record": each for section, each in signs.items()}
            return {"type": sheet.table, "id": sheet.id, "attributes": fields, "meta": meta}
        kind, own = (("_type", "_meta"), ("@type", "@info"))[self._layout]
        return {"id": sheet.id, kind: sheet.table, **fields, **({own: signs[OWN]} if signs.get(OWN) else {})}

    def _sheet(self, record: Tree) -> Sheet:
        fields = dict(record)
        record_id = fields.pop("id")
        if self._layout == 2:
            table, fields = record["type"], dict(record["attributes"])
            signs = {OWN if section == "record" else section: each for section, each in record["meta"].items()}
        else:
            kind, own = (("_type", "_meta"), ("@type", "@info"))[self._layout]
            table, signs = fields.pop(kind), {OWN: fields.pop(own, {})}
        for name in [name for name in fields if self.is_list(table, name)]:
            rows = fields[name]
            if self._layout == 0:
                rows, signs[name] = (
                    rows[self.words["rows"]],
                    {k: v for k, v in rows.items() if v is not rows[self.words["rows"]]},
                )
            elif self._layout == 1:
                signs[name] = fields.pop(f"{name}@info", {})
            fields[name] = {row["id"]: {key: value for key, value in row.items() if key != "id"} for row in rows}
        meant = {
            section: {meaning: each[word] for meaning, word in self.words.items() if word in each}
            for section, each in signs.items()
            if each
        }
        return Sheet(table, record_id, fields, meant)
