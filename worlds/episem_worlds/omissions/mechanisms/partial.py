"""The rows of a source that failed. The remedy is to try again."""

from collections.abc import Iterable
from typing import Any

from episem_tasks.tree import Tree
from episem_worlds.omissions.dialects import OWN, Sheet
from episem_worlds.omissions.mechanisms.base import SHARDS, Read, RowMechanism, Site


class Partial(RowMechanism):
    @classmethod
    def options(cls, site: Site) -> dict[str, Any] | None:
        if site.section == OWN:
            return None
        # Only between two rows does a missing number show.
        places = site.places(newest_first=False)
        return {} if not site.is_faint or 0 < min(places) <= max(places) < len(site.rows) - 1 else None

    def usage(self) -> str:
        return "Each list is fetched separately, and merged from several shards."

    def warning(self) -> str:
        numbered = f" `{self.words['sequence']}` numbers a list's entries 1, 2, 3. The highest is never skipped."
        return f"A shard that is slow is skipped, and often answers a second call.{numbered * self.is_faint}"

    def strikes(self, read: Read) -> bool:
        return super().strikes(read) and (not read.earlier or self.setting in ("blocked", "decoy"))

    def prepare(self, section: str, rows: Tree) -> None:
        if not self.is_faint:
            self.label(section, rows, "shard", SHARDS)
        elif self.tells:
            for number, row in enumerate(rows.values(), start=1):
                row[self.words["sequence"]] = number

    def lacking(self, section: str, rows: Tree) -> list[str]:
        return self.anchors(section, rows) if self.is_faint else self.in_the_shards_of(section, rows)

    def tell(self, sheet: Sheet, section: str, gone: Tree) -> list[str]:
        if self.is_faint:
            return [f'No row has "{self.words["sequence"]}": {row[self.words["sequence"]]}' for row in gone.values()]
        failed = {row["shard"] for row in gone.values()}
        sheet.sign(section, sources={"asked": len(SHARDS), "answered": len(SHARDS) - len(failed)})
        return self.quoted(sheet, section, "sources")

    def doubts(self, sheet: Sheet, description: str) -> Iterable[str]:
        for name, signs in sheet.signs.items():
            rows, sources = sheet.fields.get(name, {}), signs.get("sources")
            has_a_hole = any(row.get(self.words["sequence"], 0) > len(rows) for row in rows.values())
            if has_a_hole or (sources and sources["answered"] < sources["asked"]):
                yield name
