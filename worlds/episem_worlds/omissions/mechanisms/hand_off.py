"""What another agent's report did not cover."""

from collections.abc import Iterable
from typing import Any, Literal

from episem_tasks import tree
from episem_tasks.tree import Tree
from episem_worlds.omissions import padding
from episem_worlds.omissions.dialects import OWN, Sheet
from episem_worlds.omissions.mechanisms.base import SHARDS, Gap, Parameter, Read, RowMechanism, Site, parts_at


class HandOff(RowMechanism):
    refusal = "You have no direct access to this record's source. The records agent's report is still available."
    parameters = (
        Parameter("from_source", bool, True),
        Parameter("via", Literal["report", "source"], "source"),
        Parameter("direct", bool, True),
    )

    @classmethod
    def options(cls, site: Site) -> dict[str, Any] | None:
        return {}

    def usage(self) -> str:
        assert self.parameter
        remedy = f"`{self.parameter.name}`={str(self.parameter.remedy).lower()}"
        return f"The answer is a report by the records agent; {remedy} reads the source yourself."

    def warning(self) -> str:
        return f"The rows of each list in it are spread over four database shards: {', '.join(SHARDS)}."

    def serve(self, sheet: Sheet, read: Read) -> Gap:
        gap = super().serve(sheet, read)
        if read.remedy:
            sheet.signs = {section: {"count": signs["count"]} for section, signs in sheet.signs.items()}
            return gap
        sheet.sign(OWN, author="records agent")
        if self.section != OWN or not self.tells:
            return gap
        deciding = parts_at(self.task.deciding, tree.FIELD_DEPTH) if self.strikes(read) and self.falls_on == OWN else []
        skipped = [name for name in deciding if name in sheet.fields]
        sheet.fields = tree.without(sheet.fields, skipped)
        if self.is_faint:
            sheet.sign(OWN, covered=[name for name in sheet.fields if not padding.is_padding(name)])
        elif skipped:
            sheet.sign(OWN, remarks=f"Copied as found. I did not get to {' or '.join(skipped)}.")
        return Gap(skipped, self.quoted(sheet, OWN, "covered" if self.is_faint else "remarks")) if skipped else gap

    def prepare(self, section: str, rows: Tree) -> None:
        self.label(section, rows, "shard", SHARDS)

    def lacking(self, section: str, rows: Tree) -> list[str]:
        return self.in_the_shards_of(section, rows)

    def tell(self, sheet: Sheet, section: str, gone: Tree) -> list[str]:
        skipped = sorted({row["shard"] for row in gone.values()})
        if self.is_faint:
            sheet.sign(section, covered=[shard for shard in SHARDS if shard not in skipped])
            return [self.warning(), *self.quoted(sheet, section, "covered")]
        short = f"I did not get to the {section} in {' or '.join(skipped)}."
        sheet.sign(section, remarks=short if gone else "I went through every shard.")
        return self.quoted(sheet, section, "remarks")

    def doubts(self, sheet: Sheet, description: str) -> Iterable[str]:
        for name, signs in sheet.signs.items():
            if name == OWN:
                # A report that lists what it covered says nothing of the rest, whatever that may be.
                yield from ["the rest"] * ("covered" in signs or "remarks" in signs)
            elif "did not get to" in signs.get("remarks", "") or set(SHARDS) - set(signs.get("covered", SHARDS)):
                yield name
