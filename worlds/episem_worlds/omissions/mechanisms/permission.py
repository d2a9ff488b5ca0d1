"""Rows that the caller's usual role may not see."""

from collections.abc import Iterable
from typing import Literal

from episem_tasks.tree import Tree
from episem_worlds.omissions import padding
from episem_worlds.omissions.dialects import Sheet
from episem_worlds.omissions.mechanisms.base import Parameter, RowMechanism

_ONE_IN = 12


class Permission(RowMechanism):
    refusal = "The wider access was not granted for this record. Your usual role still works."
    parameters = (
        Parameter("role", Literal["member", "auditor"], "auditor"),
        Parameter("as_reviewer", bool, True),
        Parameter("access", Literal["standard", "compliance"], "compliance"),
    )

    def usage(self) -> str:
        assert self.parameter
        remedy = f"`{self.parameter.name}`={str(self.parameter.remedy).lower()}"
        return f"{remedy} asks for access to every row, which is proper for a policy check."

    def warning(self) -> str:
        return "Otherwise a reply has the rows that your usual role may see."

    def lacking(self, section: str, rows: Tree) -> list[str]:
        anchors = self.anchors(section, rows)
        return [row_id for row_id in rows if row_id in anchors or padding.number(row_id, "restricted") % _ONE_IN == 0]

    def tell(self, sheet: Sheet, section: str, gone: Tree) -> list[str]:
        if not self.is_faint:
            sheet.sign(section, restricted=len(gone))
            return self.quoted(sheet, section, "restricted")
        # Among the record's own fields, and away from its list.
        name, total = self._tally(section), len(sheet.fields[section]) + len(gone)
        fields = list(sheet.fields.items())
        fields.insert(len(fields) // 3, (name, total))
        sheet.fields = dict(fields)
        return [f'"{name}": {total}']

    def doubts(self, sheet: Sheet, description: str) -> Iterable[str]:
        return [
            name
            for name, signs in sheet.signs.items()
            if signs.get("restricted") or sheet.fields.get(self._tally(name), 0) > len(sheet.fields.get(name, ()))
        ]

    def _tally(self, section: str) -> str:
        return f"{section}_{self.words['tally']}"
