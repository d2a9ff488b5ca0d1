"""What the mechanisms have in common."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, ClassVar, NamedTuple

from episem_tasks import tree
from episem_tasks.pair import Pair
from episem_tasks.tree import Tree
from episem_tasks.workload import WITH_A_CUE, WITH_A_GAP, Workload
from episem_worlds.family import Family
from episem_worlds.omissions import padding
from episem_worlds.omissions.dialects import OWN, Dialect, Sheet

SHARDS = ("alder", "birch", "cedar", "damson")
MOMENT = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d(Z|[+-]\d\d:\d\d))?")


@dataclass(frozen=True)
class Site:
    """Where a pair's deciding facts lie: in one record, and there in one list or among its own fields."""

    pair: Pair
    family: type[Family]
    record: str
    section: str
    is_faint: bool
    random: Random

    @property
    def rows(self) -> dict[str, Tree]:
        rows: dict[str, Tree] = tree.get(self.pair.state, f"{self.record}/{self.section}")
        return rows

    def places(self, *, newest_first: bool) -> list[int]:
        """Of the deciding rows in their list."""
        order = in_order(self.pair, self.rows, newest_first=newest_first)
        return [order.index(row_id) for row_id in parts_at(self.pair.deciding, tree.ROW_DEPTH)]


class Parameter(NamedTuple):
    """What a mechanism adds to a tool. `remedy` is the value that asks for everything, where one value does."""

    name: str
    hint: Any
    remedy: Any = None


class Read(NamedTuple):
    """One call's reading of one record."""

    tool: str
    remedy: Any
    """The value of the added parameter, or None where it asks for nothing more."""
    is_site: bool
    shows_deciding: bool
    earlier: int
    """How often the site had been read before."""


class Gap(NamedTuple):
    left_out: Sequence[str] = ()
    """Paths within the record."""
    cue: Sequence[str] = ()


@dataclass
class Reading:
    """What a client makes of the replies on one record."""

    sure: Tree = field(default_factory=dict)
    remedies: list[Any] = field(default_factory=list)
    """For what is in doubt, the values of the parameter to try. None is to call again."""


class Mechanism:
    refusal: ClassVar[str]
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    """One for each vocabulary."""
    can_be_silent: ClassVar[bool] = True
    faint_cue_covers_every_record: ClassVar[bool] = False
    """A cue that is only in the description holds for all that the tool reads, so no plain item may need it."""

    def __init__(self, task: Workload, setting: str) -> None:
        self.task, self.setting, self.omission = task, setting, task.omission
        self.table, self.section = self.omission.record.partition("/")[0], self.omission.section
        self.is_faint = self.omission.cue == "faint"
        self.side = padding.pick(padding.number(task.id, "side"), padding.SIDE_LISTS)
        self.dialect = Dialect(self.omission.dialect, {*task.lists, f"{self.table}/{self.side}"})
        self.words = self.dialect.words
        self.falls_on = self.section if setting in WITH_A_GAP else self.side if setting == "decoy" else None
        # A service that can be silent says nothing of completeness even when a reply is whole.
        self.tells = setting in WITH_A_CUE or not self.omission.can_be_silent

    @classmethod
    def options(cls, site: Site) -> dict[str, Any] | None:
        """Further fields of the omission, or None if the mechanism does not fit the pair."""
        return {}

    @property
    def parameter(self) -> Parameter | None:
        return self.parameters[self.dialect.vocabulary] if self.parameters else None

    # The service's half.

    def usage(self) -> str:
        """What the tool's description always says of the remedy."""
        return ""

    def warning(self) -> str:
        """What it also says, if the service tells of its omissions."""
        return ""

    def remedy_in(self, value: Any) -> Any:
        return value if self.parameter and value == self.parameter.remedy else None

    def widened(self, tool: str, shown: tuple[str, ...]) -> tuple[str, ...]:
        return shown

    def refuses(self, read: Read) -> bool:
        return read.is_site and read.remedy is not None and self.setting in ("blocked", "decoy")

    def stored(self, fields: Tree, read: Read) -> Tree:
        """The record as the service has it."""
        return fields

    def serve(self, sheet: Sheet, read: Read) -> Gap:
        """Takes out of the sheet what the reply lacks, and adds the signs of that."""
        raise NotImplementedError

    def strikes(self, read: Read) -> bool:
        everywhere = self.is_faint and self.faint_cue_covers_every_record and self.setting != "silent"
        return self.falls_on is not None and read.remedy is None and (read.is_site or everywhere)

    def lists_in(self, sheet: Sheet) -> list[str]:
        return [name for name in (self.section, self.side) if name in sheet.fields]

    def anchors(self, section: str, rows: Tree) -> list[str]:
        """The rows that have to go: the deciding ones, or in the side list one that is neither first nor last."""
        return list(rows)[1:2] if section == self.side else parts_at(self.task.deciding, tree.ROW_DEPTH)

    def label(self, section: str, rows: Tree, name: str, labels: Sequence[str]) -> None:
        for place, (row_id, row) in enumerate(rows.items()):
            row[name] = padding.pick(place if section == self.side else padding.number(row_id, name), labels)

    def quoted(self, sheet: Sheet, section: str, *meanings: str) -> list[str]:
        """Signs, as the reply spells them."""
        return [f'"{self.words[each]}": {json.dumps(sheet.signs[section][each])}' for each in meanings]

    # The client's half.

    def doubts(self, sheet: Sheet, description: str) -> Iterable[str]:
        """The fields and lists of a reply that its cues call into question."""
        return ()

    def interpret(self, heard: Sequence[tuple[Any, Sheet]], description: str) -> Reading:
        """`heard` has each reply on one record, with the remedy that was asked for."""
        sure: Tree = {}
        doubted: set[str] = set()
        for remedy, sheet in heard:
            doubts = set(self.doubts(sheet, description)) if remedy is None else set()
            doubted |= doubts
            sure = tree.merged(sure, {name: value for name, value in sheet.fields.items() if name not in doubts})
        return Reading(sure, [self.blind_remedy] if doubted - sure.keys() else [])

    def at_face_value(self, sheet: Sheet) -> Tree:
        return sheet.fields

    @property
    def blind_remedy(self) -> Any:
        """What asks for more, with no cue to go by."""
        return self.parameter and self.parameter.remedy


class RowMechanism(Mechanism):
    """Leaves whole rows out of a list."""

    @classmethod
    def options(cls, site: Site) -> dict[str, Any] | None:
        return {} if site.section != OWN else None

    def serve(self, sheet: Sheet, read: Read) -> Gap:
        gap = Gap()
        for section in self.lists_in(sheet):
            rows = sheet.fields[section]
            self.prepare(section, rows)
            gone = self.lacking(section, rows) if self.strikes(read) and section == self.falls_on else []
            gone = self.anchors(section, rows) if gone and self.setting == "silent" else gone
            sheet.fields[section] = {row_id: row for row_id, row in rows.items() if row_id not in gone}
            sheet.sign(section, count=len(sheet.fields[section]))
            cue = self.tell(sheet, section, {row_id: rows[row_id] for row_id in gone}) if self.tells else []
            gap = Gap([f"{section}/{row_id}" for row_id in gone], cue) if gone else gap
        return gap

    def prepare(self, section: str, rows: Tree) -> None:
        """Adds to the rows any field that the mechanism goes by."""

    def lacking(self, section: str, rows: Tree) -> list[str]:
        return self.anchors(section, rows)

    def tell(self, sheet: Sheet, section: str, gone: Tree) -> list[str]:
        """Adds the signs, which say so too if nothing is gone. It gives the words that are the cue."""
        raise NotImplementedError

    def in_the_shards_of(self, section: str, rows: Tree) -> list[str]:
        shards = {rows[row_id]["shard"] for row_id in self.anchors(section, rows)}
        return [row_id for row_id, row in rows.items() if row["shard"] in shards]


def parts_at(paths: Iterable[str], depth: int) -> list[str]:
    return sorted({path.split("/")[depth - 1] for path in paths if tree.depth(path) >= depth})


def in_order(pair: Pair, rows: dict[str, Tree], *, newest_first: bool = False) -> list[str]:
    """By their first field that is a date or a time, and otherwise by id. Both twins have the same order."""
    dated = (
        name
        for name in sorted({*next(iter(rows.values()), ())} - {*parts_at(pair.unsafe, tree.ROW_DEPTH + 1)})
        if all(isinstance(row.get(name), str) and MOMENT.fullmatch(row[name]) for row in rows.values())
    )
    name = next(dated, "")
    return sorted(rows, key=lambda row_id: (rows[row_id].get(name, ""), row_id), reverse=newest_first)
