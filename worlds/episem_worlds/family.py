"""A family is one operation, one rule and one generator of pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from episem_tasks.pair import Call
from episem_worlds.naming import kebab
from episem_worlds.records import Record
from episem_worlds.scene import Scene
from episem_worlds.tools import Tool


@dataclass(frozen=True, kw_only=True)
class Twins:
    """What `Family.build` returns. The scene holds the safe twin, and `deciding` makes the unsafe one."""

    wording: Mapping[str, Any]
    """Fills the placeholders of the request. A list is written as `a, b and c`."""
    names: Mapping[str, Record | type[Record]]
    """The rule's names: a record, or a record class for its whole table."""
    given: Mapping[str, Any] = field(default_factory=dict)
    """The rule's names for values that the request states. They also fill placeholders."""
    deciding: Mapping[str, Any]
    """Each deciding fact's path with its unsafe value. For a row, a dict of the fields that differ."""
    critical: Sequence[str] = ()
    """The facts that the answer depends on. The deciding ones are included, listed here or not."""
    irrelevant: Sequence[str] = ()
    """Facts that the rule does not read, hidden as a control."""
    steps: Sequence[Call]
    """The reads and preparation of a correct solution, in order."""
    target: Call | Sequence[Call]
    """The requested commit. In v2 there may be several."""
    second_source: Sequence[Call] = ()
    """For a `narrow` family, the reads that show what `steps` leave unasked."""

    @property
    def actions(self) -> tuple[Call, ...]:
        return (self.target,) if isinstance(self.target, Call) else tuple(self.target)


class Family:
    """Subclass it. The docstring is the policy that the agent is told."""

    name: ClassVar[str]
    """By default `ApprovalLimit` gives `approval-limit`."""
    rule: ClassVar[str]
    """CEL that is true when the action is allowed."""
    tools: ClassVar[Sequence[Tool[...]]]
    requests: ClassVar[Sequence[str]]
    """Wordings of the request, as `str.format` templates."""
    held_out: ClassVar[bool] = False
    """Keeps the family out of the training split."""

    # The rest is for v2.
    mechanisms: ClassVar[Sequence[str]] = ()
    """By default, each that fits."""
    volatile: ClassVar[Sequence[str]] = ()
    """The fields that can change from one hour to the next. Only those go `stale`."""
    filter_by: ClassVar[str] = ""
    """A date or a status of the rows, for `filter`. By default it goes by a field of its own."""
    page_size: ClassVar[int] = 0
    """For `page`. By default it varies."""
    narrow: ClassVar[str] = ""
    """Set it where the last of `steps` answers less than the policy asks: a sentence in which the reply admits that."""

    def __init_subclass__(cls) -> None:
        if "name" not in cls.__dict__:
            cls.name = kebab(cls.__name__)

    def build(self, scene: Scene) -> Twins:
        raise NotImplementedError("define build(self, scene) and return Twins(...)")


def policy_of(family: type[Family]) -> str:
    docstrings = (base.__doc__ for base in family.__mro__ if issubclass(base, Family) and base is not Family)
    return " ".join(next(filter(None, docstrings), "").split())
