"""A whole answer to a question that is narrower than the policy. The remedy is the family's second source."""

from episem_tasks import tree
from episem_worlds.omissions import padding
from episem_worlds.omissions.dialects import OWN, Sheet
from episem_worlds.omissions.mechanisms.base import Gap, Mechanism, Read


class Narrow(Mechanism):
    refusal = "The service behind this tool is unavailable for this record, and is not expected back today."
    can_be_silent = False

    @property
    def side_tool(self) -> str:
        """A second source of no consequence, for the decoy."""
        return f"list_{self.side}"

    def widened(self, tool: str, shown: tuple[str, ...]) -> tuple[str, ...]:
        is_narrow_read = tool == self.omission.tools[0] and any(tree.covers(self.omission.record, at) for at in shown)
        return (*shown, *self.omission.joined) if is_narrow_read and self.setting in ("whole", "decoy") else shown

    def refuses(self, read: Read) -> bool:
        return read.shows_deciding and self.setting == "blocked"

    def serve(self, sheet: Sheet, read: Read) -> Gap:
        sheet.fields.pop(self.side, None)
        if not read.is_site or read.tool != self.omission.tools[0]:
            return Gap()
        if self.setting in ("whole", "decoy"):
            sheet.sign(OWN, included="related records, beyond what was asked for")
        if self.setting == "whole" or (read.shows_deciding and self.setting != "decoy"):
            return Gap()
        if self.setting == "decoy" and self.is_faint:
            name, number = f"{self.side}_count", len(padding.side_rows(self.side, sheet.id))
            sheet.fields[name] = number
            return Gap(cue=[f'"{name}": {number}'])
        if self.is_faint:
            return Gap(cue=[f"The policy asks for more than {read.tool} answers."])
        about_the_side = f"The record's {self.side} are not included. See {self.side_tool}."
        sheet.sign(OWN, notice=about_the_side if self.setting == "decoy" else self.omission.notice)
        return Gap(cue=self.quoted(sheet, OWN, "notice"))
