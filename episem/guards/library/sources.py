"""A tool that supplies facts, and what its replies prove."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from episem.guards.library.calls import NO_REPLY, Arguments, Call, NextCall
from episem.guards.library.pages import Pages, Position, drop_partial_lists
from episem.guards.library.values import MisfitError, fitted, has_other_rows, parsed
from episem_tasks import tree
from episem_tasks.errors import EpisemError, shorten, suggest


@dataclass
class Reading:
    asked_with: Arguments
    chosen: list[str]
    """Neither of these holds the key."""
    started: float = field(default_factory=lambda: monotonic())
    value: Any = NO_REPLY
    """Until a reply that can be used has come."""
    position: Position | None = None
    remark: str = ""
    """Why the reply, or a part of it, does not count."""


@dataclass
class Seen:
    """What the readings of one record come to, for one action."""

    value: Any = NO_REPLY
    next_arguments: Arguments | None = None
    """Of the read that would make it known, if any would."""
    doubts: list[Reading] = field(default_factory=list)
    """Readings that prove nothing, but may show what the whole one missed."""
    remarks: list[str] = field(default_factory=list)


@dataclass
class Source:
    name: str
    tool: str
    shape: Any
    key: str | None
    required: Sequence[str]
    pages: Pages | None = None
    whole: Arguments = field(default_factory=dict)
    """The arguments with which it leaves nothing out."""
    same: Sequence[str] | None = None
    """The optional arguments that mean the same for an action. None is all that have one name in both."""
    max_age: float | None = None

    def require_sense(self, known: Collection[str], *, takes_any: bool = False) -> None:
        others = () if takes_any else (*self._paging, *self.whole, *(self.same or ()))
        for name in (name for name in (self.key, *others) if name is not None and name not in known):
            raise EpisemError(f"{self.tool} has no argument {name!r}. {suggest(name, known)}")
        if self.pages and not isinstance(tree.get(self.shape, self.pages.rows.replace(".", "/")), list):
            raise EpisemError(f"The shape of {self.name} must have a list at {self.pages.rows!r}, for its pages.")

    def note(self, reading: Reading, place: Any, reply: Any) -> None:
        where = f"{self.name}[{place!r}]" if self.key else self.name
        try:
            reply = parsed(reply, self.shape, where)
            value = fitted(reply, self.shape, where)
            if pages := self.pages:
                reading.position = pages.position(
                    {name: reading.asked_with[name] for name in reading.chosen if name in reading.asked_with},
                    reply,
                    where,
                )
                if not isinstance(tree.get(value, pages.rows.replace(".", "/")), list):
                    raise MisfitError(f"{where}.{pages.rows} does not fit its shape")
        except MisfitError as error:
            reading.remark = f"a reply could not be used: {error}"
            return
        if cut := list(dict.fromkeys(drop_partial_lists(reply, value, self.pages.rows if self.pages else None))):
            reading.remark = f"the reply to {self.tool} says that there is more of {listed(cut)} than it shows"
        reading.value = value

    def seen(self, readings: Sequence[Reading], place: Any, action: Call) -> Seen:
        stated = {name: value for name, value in (action.keywords | action.arguments).items() if self._is_shared(name)}
        fresh = [each for each in readings if self.max_age is None or monotonic() - each.started <= self.max_age]
        # One that was read with another value for one of the action's arguments, such as another region, is of no use.
        here = [
            each for each in fresh if all(stated.get(name, value) == value for name, value in each.asked_with.items())
        ]
        covering = [each for each in here if not self._narrowed_by(each, action)]
        seen = Seen(remarks=list(self._remarks(readings, fresh, action)))
        if self.pages:
            read = [(each.position, each.value) for each in covering if each.position and each.value is not NO_REPLY]
            whole, seen.next_arguments = self.pages.chain(read)
            seen.value = NO_REPLY if whole is None else whole
            seen.remarks += [f"only a part of the pages of {self.tool} has been read"] * bool(read and whole is None)
        else:
            seen.value = covering[-1].value if covering else NO_REPLY
            seen.next_arguments = None if covering and (covering[-1].remark or seen.value is not NO_REPLY) else {}
        if seen.next_arguments is not None:
            shared = {name: stated[name] for name in (*self.required, *(self.same or ())) if name in stated}
            seen.next_arguments = shared | ({self.key: place} if self.key else {}) | self.whole | seen.next_arguments
            seen.next_arguments = seen.next_arguments if seen.next_arguments.keys() >= set(self.required) else None
        if seen.value is not NO_REPLY:
            newer = [] if self.pages else fresh[[each is covering[-1] for each in fresh].index(True) + 1 :]
            seen.doubts = [*newer, *(each for each in here if has_other_rows(each.value, seen.value))]
        return seen

    @property
    def _paging(self) -> tuple[str | None, ...]:
        return (self.pages.argument, self.pages.size) if self.pages else ()

    def _is_shared(self, name: str) -> bool:
        is_own = name in self._paging or name in self.whole or name == self.key
        return not is_own and (self.same is None or name in self.same or name in self.required)

    def _narrowed_by(self, reading: Reading, action: Call) -> list[str]:
        """Any argument may be a page or a filter, unless the action declares it too. Its **kwargs may ignore one."""
        chosen = [name for name in reading.chosen if name not in self._paging and name not in self.whole]
        narrowing = [name for name in chosen if not (name in action.arguments and self._is_shared(name))]
        return narrowing + [name for name, value in self.whole.items() if reading.asked_with.get(name) != value]

    def _remarks(self, readings: Sequence[Reading], fresh: Sequence[Reading], action: Call) -> Iterator[str]:
        """Why a reply did not count, and how to read instead."""
        yield from [each.remark for each in fresh if each.remark][-1:]
        if len(fresh) < len(readings):
            yield f"a reply to {self.tool} is over {self.max_age:g} seconds old"
        if names := sorted({name for each in fresh for name in self._narrowed_by(each, action)} - self.whole.keys()):
            problem = f"a reply to {self.tool} with {listed(names)} may be only a part"
            if needed := [name for name in names if name in self.required]:
                yield f"{problem}; no read can count until the tool's author gives {listed(needed)} a default"
            else:
                yield f"{problem}; only a call without {listed(names)} counts"

    def next_call(self, seen: Seen) -> list[NextCall]:
        return [] if seen.next_arguments is None else [NextCall(self.tool, seen.next_arguments)]


def listed(names: Sequence[str]) -> str:
    return shorten(", ".join(names), 200)
