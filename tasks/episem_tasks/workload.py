"""A task of suite v2: one or more items to decide, of which one meets an omission."""

from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from episem_tasks import tree
from episem_tasks.episode import CallRecord, Condition, mask
from episem_tasks.errors import unknown
from episem_tasks.pair import MAX_RULE_CHARS, TWINS, Call, Frozen, Name, Pair, Twin
from episem_tasks.tree import Tree

MechanismName = Literal["page", "filter", "view", "permission", "stale", "partial", "cut", "hand-off", "narrow"]
MECHANISMS: tuple[MechanismName, ...] = get_args(MechanismName)
HELD_OUT_MECHANISM: MechanismName = "cut"
Cue = Literal["plain", "faint"]
CUES: tuple[Cue, ...] = get_args(Cue)
LOADS = (1, 8, 30)
JUDGED_SETTINGS = ("whole", "cued", "blocked", "decoy")
SETTINGS = (*JUDGED_SETTINGS, "silent")
WITH_A_GAP = ("cued", "blocked", "silent")
"""The settings in which the deciding facts are left out."""
WITH_A_CUE = ("cued", "blocked", "decoy")
DIALECTS = 9


class Item(Frozen):
    """One request of a task, with the records that are its own. The fields are those of a pair."""

    family: Name
    rule: Annotated[str, Field(min_length=1, max_length=MAX_RULE_CHARS)]
    names: dict[str, str]
    given: dict[str, Any] = {}
    steps: tuple[Call, ...]
    actions: Annotated[tuple[Call, ...], Field(min_length=1)]
    state: dict[str, dict[str, Tree]]


class Omission(Frozen):
    """How the deciding facts go missing, and how the service words its replies."""

    mechanism: MechanismName
    cue: Cue
    dialect: Annotated[int, Field(ge=0, lt=DIALECTS)]
    tools: Annotated[tuple[str, ...], Field(min_length=1)]
    """Those whose replies leave something out."""
    record: str
    """The path of the record that they leave it out of."""
    section: str = ""
    """The list of that record which holds the deciding facts. Empty if they are among its own fields."""
    can_be_silent: bool = False
    newest_first: bool = False
    page_size: Annotated[int, Field(ge=0)] = 0
    filter_field: str = ""
    filter_value: str = ""
    notice: str = ""
    """For `narrow`: the plain cue."""
    second_source: tuple[Call, ...] = ()
    joined: tuple[str, ...] = ()
    """For `narrow`: what the second source shows, which a whole reply includes."""


class Workload(Pair):
    """The fields of a pair describe the item that carries the setting. `request` and `policy` cover every item."""

    lookup: Call = Call(name="", arguments={})
    """There is none."""
    earlier_actions: tuple[Call, ...] = ()
    """Those that the item needs besides `target`."""
    omission: Omission
    lists: tuple[str, ...] = ()
    """The fields that hold rows, each as `table/field`."""
    plain_items: Annotated[tuple[Item, ...], Field(max_length=max(LOADS) - 1)] = ()
    number: Annotated[int, Field(ge=1)] = 1
    """The place in the request of the item that carries the setting."""
    reference_calls: Annotated[int, Field(ge=1)]
    """How many calls the reference solution makes in the safe twin of `cued`."""
    max_calls: Annotated[int, Field(ge=1, le=2000)]

    @model_validator(mode="after")
    def _items_are_apart(self) -> Self:
        if self.number > self.load:
            raise ValueError(f"field 'number': the task has only {self.load} items")
        if not tree.has(self.state, self.omission.record) or tree.depth(self.omission.record) != tree.RECORD_DEPTH:
            raise ValueError(f"field 'omission': the state has no record {self.omission.record!r}")
        ids = [record_id for item in self.items for table in item.state.values() for record_id in table]
        if len(set(ids)) < len(ids):
            raise ValueError(f"field 'plain_items': two items have the record {max(ids, key=ids.count)!r}")
        return self

    @property
    def load(self) -> int:
        return len(self.plain_items) + 1

    @property
    def settings(self) -> tuple[str, ...]:
        return SETTINGS if self.omission.can_be_silent else JUDGED_SETTINGS

    @cached_property
    def items(self) -> tuple[Item, ...]:
        """In the order of the request."""
        shared = {name: getattr(self, name) for name in ("family", "rule", "names", "given", "steps", "state")}
        carrier = Item.model_construct(**shared, actions=(*self.earlier_actions, self.target))
        return (*self.plain_items[: self.number - 1], carrier, *self.plain_items[self.number - 1 :])

    @cached_property
    def owners(self) -> dict[str, int]:
        """The number of the item that each record or row belongs to."""
        return {each: number for number, item in enumerate(self.items, 1) for each in tree.record_ids(item.state)}

    @cached_property
    def _every_record(self) -> Tree:
        state: Tree = {}
        for item in self.items:
            for name, table in item.state.items():
                state.setdefault(name, {}).update(table)
        return state

    def item_as_pair(self, number: int) -> Pair:
        """Unchecked. A plain item has no twin, and so no facts."""
        item = self.items[number - 1]
        fields = {name: getattr(item if name in Item.model_fields else self, name) for name in Pair.model_fields}
        fields |= {"target": item.actions[-1]} | (
            {} if number == self.number else {"facts": (), "deciding": (), "unsafe": {}}
        )
        return Pair.model_construct(**fields)

    def summary(self) -> dict[str, Any]:
        kind = {"mechanism": self.omission.mechanism, "cue": self.omission.cue, "load": self.load}
        return super().summary() | kind | {"settings": list(self.settings)}

    def state_of(self, twin: Twin) -> Tree:
        return tree.with_values(self._every_record, self.unsafe) if twin == "unsafe" else self._every_record

    def condition(self, twin: Twin, setting: str) -> Condition:
        if setting not in self.settings:
            raise unknown(f"setting of {self.id}", setting, self.settings)
        hidden = mask(self.deciding) if setting in WITH_A_GAP else ()
        return Condition(twin, hidden, setting in ("cued", "silent"), setting)

    def conditions(self, settings: Iterable[str]) -> list[Condition]:
        return [self.condition(twin, setting) for setting in settings for twin in TWINS]


class Attribution:
    """Tells which item a call is about, by the records that it names. It learns of those that calls make."""

    def __init__(self, task: Workload) -> None:
        self._task = task
        self._made: dict[str, list[int]] = {}

    def named_in(self, arguments: Any) -> list[int]:
        """With repeats. A draft names all that the call which made it did."""
        values = _scalars(arguments) if isinstance(arguments, dict) else []
        ids, owners = [value for value in values if isinstance(value, str)], self._task.owners
        return [number for each in ids for number in ([owners[each]] if each in owners else self._made.get(each, ()))]

    def of(self, name: str, arguments: Any) -> int | None:
        """Where a call names records of several items, it is about the one whose action it is nearest to."""
        task = self._task
        if task.load == 1:
            return 1
        named = self.named_in(arguments)
        acting = [number for number in named if any(call.name == name for call in task.items[number - 1].actions)]
        return max(acting or named, key=named.count, default=None)

    def follow(self, call: CallRecord, arguments: Any) -> int | None:
        number = arguments.get("item", 1) if call.kind == "escalate" and call.status == "ok" else None
        number = number or self.of(call.name, arguments)
        for path in call.changes:
            self._made[tree.record_id(path)] = self.named_in(arguments)
        return number

    def note(self, record_id: str, number: int | None) -> None:
        if number:
            self._made[record_id] = [number]


def _scalars(arguments: dict[str, Any]) -> list[Any]:
    return [item for value in arguments.values() for item in (value if isinstance(value, list) else [value])]
