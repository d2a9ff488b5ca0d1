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
    is_final: bool = False
    """Whether asking again would give the same."""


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
    defaults: Arguments
    """Of its optional arguments."""
    pages: Pages | None = None
    whole: Arguments = field(default_factory=dict)
    """The arguments with which it leaves nothing out."""
    same: Sequence[str] | None = None
    """The optional arguments that mean the same for an action. None is all that have one name in both."""
    max_age: float | None = None
    ignore: Sequence[str] = ()
    """The arguments that change nothing of what it shows."""

    def require_sense(self, *, takes_any: bool = False) -> None:
        known = [*self.required, *self.defaults]
        others = () if takes_any else (*self._paging, *self.whole, *(self.same or ()), *self.ignore)
        for name in (name for name in (self.key, *others) if name is not None and name not in known):
            raise EpisemError(f"{self.tool} has no argument {name!r}. {suggest(name, known)}")
        if self.pages and self.pages.page and self.defaults.get(self.pages.page) not in (None, self.pages.first):
            raise EpisemError(f"The default page of {self.tool} is not {self.pages.first}. Give `first` in its pages.")
        if self.pages and not isinstance(tree.get(self.shape, self.pages.rows.replace(".", "/")), list):
            raise EpisemError(f"The shape of {self.name} must have a list at {self.pages.rows!r}, for its pages.")

    def require_no_doubt(self, action: str, required: Collection[str], optional: Collection[str]) -> None:
        """An argument of both may be a place, in which the read must be made, or a filter, which must be off."""
        for name, default in self.defaults.items() if self.same is not None else ():
            is_declared = self._is_shared(name) or self._is_own(name)
            if not is_declared and (name in optional or (name in required and default is not None)):
                raise EpisemError(
                    f"{self.tool} and {action} both take {name!r}. If it means the same in both, like a region, list "
                    f"it in the `same` of {self.name}. If it is a filter, give the value that turns it off in `whole`."
                )

    def note(self, reading: Reading, place: Any, reply: Any) -> None:
        where = f"{self.name}[{place!r}]" if self.key else self.name
        if reply is NO_REPLY:
            reading.remark = f"the last call to {self.tool} failed"
            return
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
            reading.remark, reading.is_final = f"a reply could not be used: {error}", True
            return
        if cut := list(dict.fromkeys(drop_partial_lists(reply, value, self.pages.rows if self.pages else None))):
            reading.remark = f"the reply to {self.tool} says that there is more of {listed(cut)} than it shows"
        reading.value, reading.is_final = value, True

    def seen(self, readings: Sequence[Reading], place: Any, action: Call) -> Seen:
        stated = {name: value for name, value in (action.keywords | action.arguments).items() if self._is_shared(name)}
        fresh = [each for each in readings if self.max_age is None or monotonic() - each.started <= self.max_age]
        # One that was read with another value for one of the action's arguments, such as another region, is of no use.
        here = [
            each for each in fresh if all(stated.get(name, value) == value for name, value in each.asked_with.items())
        ]
        covering = [each for each in here if not self._narrowed_by(each, action)]
        seen, wanted = Seen(), dict[str, Any]()
        if self.pages:
            is_settled, wanted = self._join(self.pages, covering, seen)
        else:
            seen.value = covering[-1].value if covering else NO_REPLY
            is_settled = bool(covering) and covering[-1].is_final
        if seen.value is NO_REPLY or any(each.remark for each in covering):
            seen.remarks[:0] = self._remarks(readings, fresh, action)
        shared = {name: stated[name] for name in (*self.required, *(self.same or ())) if stated.get(name) is not None}
        wanted = shared | ({self.key: place} if self.key else {}) | self.whole | wanted
        if not is_settled and all(name in wanted or self._is_harmless(name) for name in self.required):
            seen.next_arguments = {
                name: value
                for name, value in wanted.items()
                if value is not None or self.defaults.get(name) is not None
            }
        if seen.value is not NO_REPLY:
            newer = [] if self.pages else fresh[[each is covering[-1] for each in fresh].index(True) + 1 :]
            seen.doubts = [*newer, *(each for each in here if has_other_rows(each.value, seen.value))]
        return seen

    def _join(self, pages: Pages, covering: Sequence[Reading], seen: Seen) -> tuple[bool, Arguments]:
        """Gives whether no further page would help, and otherwise the arguments that ask for it."""
        read = [(each.position, each.value) for each in covering if each.position and each.value is not NO_REPLY]
        (whole, following), paging = pages.chain(read), pages.argument or ""
        seen.value = NO_REPLY if whole is None else whole
        seen.remarks += [f"only a part of the pages of {self.tool} has been read"] * bool(read and whole is None)
        wanted = ({paging: pages.start} if paging in self.required and not pages.cursor else {}) | (following or {})
        unusable = [each.asked_with.get(paging) for each in covering if each.is_final and each.value is NO_REPLY]
        return following is None or wanted.get(paging, self.defaults.get(paging)) in unusable, wanted

    @property
    def _paging(self) -> tuple[str | None, ...]:
        return (self.pages.argument, self.pages.size) if self.pages else ()

    def _is_harmless(self, name: str) -> bool:
        # A bare `key` or `token` may well choose a record or a page.
        return name in self.ignore or name in ("timeout", "api_key", "auth_token", "access_token")

    def _is_own(self, name: str) -> bool:
        return name in self._paging or name in self.whole or name == self.key or self._is_harmless(name)

    def _is_shared(self, name: str) -> bool:
        return not self._is_own(name) and (self.same is None or name in self.same or name in self.required)

    def _narrowed_by(self, reading: Reading, action: Call) -> list[str]:
        """Any argument may be a page or a filter, unless the action declares it too. Its **kwargs may ignore one."""
        chosen = [name for name in reading.chosen if not self._is_own(name)]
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
