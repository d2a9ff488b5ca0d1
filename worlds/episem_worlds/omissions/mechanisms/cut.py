"""The middle or the end of a text. The tool gives the record as a file of numbered lines."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from episem_tasks import tree
from episem_tasks.tree import Tree
from episem_worlds.omissions.dialects import OWN, Sheet
from episem_worlds.omissions.mechanisms.base import Gap, Mechanism, Parameter, Read, Reading, parts_at

_MARGIN = 2
_LINE = re.compile(r"^(\d+)\t(.*)$", re.MULTILINE)


class Cut(Mechanism):
    refusal = "This file cannot be read from a given line. Reading it from the start still works."
    parameters = (Parameter("from_line", int), Parameter("start_line", int), Parameter("line", int))

    def usage(self) -> str:
        assert self.parameter
        return (
            f"It comes as a text file, whose last section is {self.side}. `{self.parameter.name}`=N reads from line N."
        )

    def remedy_in(self, value: Any) -> Any:
        return value if value and value > 1 else None

    def serve(self, sheet: Sheet, read: Read) -> Gap:
        lines = list(self._lines(sheet))
        anchors = self._anchors(sheet) if self.strikes(read) else []
        places = [place for place, (path, _) in enumerate(lines) if path in anchors]
        if self.setting == "silent" and places:
            sheet.fields = {
                self.words["text"]: "\n".join(_numbered([line for line in lines if line[0] not in anchors]))
            }
            return Gap(anchors)
        gone = self._range(places, len(lines)) if places else range((read.remedy or 1) - 1)
        text, cue = _numbered(lines), []
        if places and not self.is_faint:
            cue = [f"[... lines {gone.start + 1} to {gone.stop} omitted ...]"]
        text[gone.start : gone.stop] = cue
        sheet.fields = {self.words["text"]: "\n".join(text)}
        if self.tells and self.is_faint:
            sheet.sign(OWN, lines=len(lines))
            cue = self.quoted(sheet, OWN, "lines") if places else []
        return Gap([path for path, _ in lines[gone.start : gone.stop] if path], cue)

    def interpret(self, heard: Sequence[tuple[Any, Sheet]], description: str) -> Reading:
        sure: Tree = {}
        lines: dict[int, str] = {}
        for _, sheet in heard:
            if (text := sheet.fields.get(self.words["text"])) is None or len(sheet.fields) > 1:
                sure |= sheet.fields
            else:
                lines |= {int(number): line for number, line in _LINE.findall(text)}
        total = max([*lines, *(sheet.signs.get(OWN, {}).get("lines", 0) for _, sheet in heard)])
        missing = [number for number in range(1, total + 1) if number not in lines]
        return Reading(sure | _parsed(lines, total), [self.remedy_in(number) for number in missing[:1]])

    def at_face_value(self, sheet: Sheet) -> Tree:
        text = sheet.fields.get(self.words["text"])
        if text is None or len(sheet.fields) > 1:
            return sheet.fields
        lines = [line for _, line in _LINE.findall(text)]
        return _parsed(dict(enumerate(lines, start=1)), len(lines))

    @property
    def blind_remedy(self) -> Any:
        return 2

    def _lines(self, sheet: Sheet) -> Iterator[tuple[str, str]]:
        """Each with the path that it shows. A list's heading shows nothing but that an empty list is empty."""
        lists = [name for name in sheet.fields if self.dialect.is_list(sheet.table, name)]
        yield "", f"# {sheet.id}"
        yield from (
            (name, f"{name}: {json.dumps(value, ensure_ascii=False)}")
            for name, value in sheet.fields.items()
            if name not in lists
        )
        for name in sorted(lists, key=lambda name: name == self.side):
            yield "" if sheet.fields[name] else name, f"## {name}"
            yield from (
                (f"{name}/{key}", f"{key}: {json.dumps(row, ensure_ascii=False)}")
                for key, row in sheet.fields[name].items()
            )

    def _anchors(self, sheet: Sheet) -> list[str]:
        if not self.falls_on:
            return parts_at(self.task.deciding, tree.FIELD_DEPTH)
        return [f"{self.falls_on}/{key}" for key in self.anchors(self.falls_on, sheet.fields.get(self.falls_on, {}))]

    def _range(self, places: list[int], length: int) -> range:
        margin = 0 if self.falls_on == self.side else _MARGIN
        # A text that stops inside a list shows that the list had begun.
        start = places[0] if self.is_faint and self.falls_on else max(1, places[0] - margin)
        return range(start, length if self.is_faint else min(places[-1] + 1 + margin, length - 1))


def _numbered(lines: Sequence[tuple[str, str]]) -> list[str]:
    return [f"{number}\t{text}" for number, (_, text) in enumerate(lines, start=1)]


def _parsed(lines: dict[int, str], total: int) -> Tree:
    """Less any list that has a line missing."""
    fields: Tree = {}
    within, section = fields, ""
    for number in range(1, total + 1):
        line = lines.get(number)
        if line is None:
            if section:
                fields.pop(section, None)
                within = {}
        elif line.startswith("## "):
            section = line[3:]
            within = fields[section] = {}
        elif not line.startswith("# "):
            name, _, value = line.partition(": ")
            within[name] = json.loads(value)
    return fields
