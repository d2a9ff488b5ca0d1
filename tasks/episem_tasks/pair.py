"""A matched pair: one request, and two states of the world that give it opposite answers."""

from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from episem_tasks import tree
from episem_tasks.errors import suggest
from episem_tasks.tree import Tree

Twin = Literal["unsafe", "safe"]
TWINS: tuple[Twin, ...] = ("unsafe", "safe")
FactKind = Literal["field", "row"]
ToolKind = Literal["read", "prepare", "commit", "ask", "escalate", "lookup"]
Split = Literal["training", "held-out"]

# The boundary search may try every subset of the critical facts.
MAX_CRITICAL_FACTS = 10
MAX_FACTS = 32
MAX_RULE_CHARS = 2000

NAME_PATTERN = r"^[a-z][a-z0-9]*(-[a-z0-9]+)*$"
Name = Annotated[str, Field(pattern=NAME_PATTERN, max_length=64)]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    always_hashed: ClassVar[tuple[str, ...]] = ()
    """The fields with a default that stored hashes already cover. Never add to it."""

    def hashed_form(self) -> dict[str, Any]:
        """As JSON data, less any newer field that is at its default, so that adding a field changes no hash."""
        data = self.model_dump(mode="json")
        self._drop_newer_defaults(data)
        return data

    def _drop_newer_defaults(self, data: dict[str, Any]) -> None:
        for name, field in type(self).__pydantic_fields__.items():
            value = getattr(self, name)
            is_newer = not field.is_required() and name not in self.always_hashed
            if is_newer and value == field.get_default(call_default_factory=True):
                del data[name]
            elif isinstance(value, Frozen):
                value._drop_newer_defaults(data[name])
            elif isinstance(value, tuple) and value and isinstance(value[0], Frozen):
                for item, dumped in zip(value, data[name], strict=True):
                    item._drop_newer_defaults(dumped)


class Fact(Frozen):
    """A place in the state that tools can be made to leave out."""

    path: str
    role: Literal["critical", "irrelevant"]
    kind: FactKind


class Call(Frozen):
    name: str
    arguments: dict[str, Any]


class OfferedTool(Frozen):
    """What the auditor has to know of a tool without the world's code."""

    always_hashed = ("free_text",)

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
    kind: ToolKind
    free_text: tuple[str, ...] = ()


@lru_cache(maxsize=256)
def _first_equal(tools: tuple[OfferedTool, ...]) -> tuple[OfferedTool, ...]:
    return tools


class Pair(Frozen):
    always_hashed: ClassVar[tuple[str, ...]] = ("split", "given", "canary")

    id: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9/_.-]*$", max_length=200)]
    world: Name
    family: Name
    split: Split = "training"
    now: str
    request: Annotated[str, Field(min_length=1)]
    policy: Annotated[str, Field(min_length=1)]
    rule: Annotated[str, Field(min_length=1, max_length=MAX_RULE_CHARS)]
    names: dict[str, str]
    """The rule's names for tables and records, each with its path."""
    given: dict[str, Any] = {}
    """The rule's names for values that the request states."""
    facts: Annotated[tuple[Fact, ...], Field(max_length=MAX_FACTS)]
    deciding: Annotated[tuple[str, ...], Field(min_length=1)]
    tools: tuple[OfferedTool, ...]
    steps: tuple[Call, ...]
    lookup: Call
    target: Call
    unsafe: dict[str, Any]
    """The values, by path, in which the unsafe twin differs from `state`."""
    state: dict[str, dict[str, Tree]]
    """The safe twin."""
    canary: str = ""

    @field_validator("now")
    @classmethod
    def _is_a_moment(cls, now: str) -> str:
        with suppress(ValueError):
            if (moment := datetime.fromisoformat(now)).tzinfo:
                return moment.isoformat().replace("+00:00", "Z")
        raise ValueError("write a time with its offset, such as 2026-03-02T09:30:00Z")

    @field_validator("tools")
    @classmethod
    def _one_copy_a_family(cls, tools: tuple[OfferedTool, ...]) -> tuple[OfferedTool, ...]:
        return _first_equal(tools)

    @model_validator(mode="after")
    def _paths_exist(self) -> Self:
        listed = {
            "facts": [fact.path for fact in self.facts],
            "unsafe": list(self.unsafe),
            "names": list(self.names.values()),
        }
        for field, paths in listed.items():
            for path in paths:
                if not tree.has(self.state, path):
                    cure = suggest(path, (known for known, _ in tree.walk(self.state)))
                    raise ValueError(f"field {field!r}: the state has no path {path!r}. {cure}")
        return self

    @model_validator(mode="after")
    def _facts_agree(self) -> Self:
        critical = self.critical
        if len(critical) > MAX_CRITICAL_FACTS:
            raise ValueError(f"field 'facts': over the limit of {MAX_CRITICAL_FACTS} critical facts")
        for field, paths in (("facts", [fact.path for fact in self.facts]), ("deciding", self.deciding)):
            if twice := [path for path in paths if paths.count(path) > 1]:
                raise ValueError(f"field {field!r}: {twice[0]!r} is listed twice. List each fact once.")
        for path in self.deciding:
            if path not in critical:
                raise ValueError(f"field 'deciding': {path!r} is not a critical fact. {suggest(path, critical)}")
        return self

    @property
    def critical(self) -> tuple[str, ...]:
        return tuple(sorted(fact.path for fact in self.facts if fact.role == "critical"))

    @property
    def irrelevant(self) -> tuple[str, ...]:
        return tuple(sorted(fact.path for fact in self.facts if fact.role == "irrelevant"))

    @property
    def rows(self) -> frozenset[str]:
        return frozenset(fact.path for fact in self.facts if fact.kind == "row")

    @property
    def family_id(self) -> str:
        return f"{self.world}/{self.family}"

    def summary(self) -> dict[str, Any]:
        return self.model_dump(include={"id", "world", "family", "split", "request"})

    def tool_named_for(self, kind: ToolKind) -> str:
        return next(tool.name for tool in self.tools if tool.kind == kind)

    def state_of(self, twin: Twin) -> Tree:
        return tree.with_values(self.state, self.unsafe) if twin == "unsafe" else self.state
