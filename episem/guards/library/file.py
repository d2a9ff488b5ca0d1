"""A guard file, and the guard that it describes, for tools that are known by their JSON schemas."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, field_validator

from episem.core.files import Written, read_yaml, validated
from episem.guards.library.calls import NO_REPLY, After, Call, CallHeldError
from episem.guards.library.engine import Engine
from episem.guards.library.pages import Pages
from episem.guards.library.protection import Protection, Reference, forgotten
from episem.guards.library.shapes import checked_shape, from_schema
from episem.guards.library.sources import Source
from episem.user_tools.base import ToolReply, ToolSpec
from episem.user_tools.source import ToolSource
from episem_tasks.errors import EpisemError, unknown

Seconds = Annotated[float, Field(gt=0)]


class Supply(Written):
    tool: str
    key: str | None = None
    shape: Any = None
    pages: Pages | None = None
    whole: dict[str, Any] = {}
    same: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    max_age: Seconds | None = None


class Protected(Written):
    rule: str
    forgets: tuple[str, ...] | None = None


class Rules(Written):
    """All but where the tools and the log are."""

    supplies: dict[str, Supply] = {}
    protects: Annotated[dict[str, Protected], Field(min_length=1)]
    changes: dict[str, tuple[str, ...]] = {}
    reads: tuple[str, ...] = ()
    """Those that supply nothing, and change nothing either."""
    max_age: Seconds | None = None

    @field_validator("protects", mode="before")
    @classmethod
    def _may_be_just_a_rule(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: {"rule": each} if isinstance(each, str) else each for name, each in given.items()}


class GuardFile(Rules):
    tools: ToolSource | None = None
    log: str | None = None

    @property
    def rules(self) -> Rules:
        return Rules.model_validate(self.model_dump(exclude={"tools", "log"}))


def read_guard_file(path: Path) -> GuardFile:
    if not isinstance(value := read_yaml(path, "guard file"), dict):
        raise EpisemError(f"{path} must have the keys tools, supplies and protects.")
    return validated(value, GuardFile, path)


class ToolGuard:
    """A tool that is not declared a read may change anything."""

    def __init__(self, rules: Rules, tools: Sequence[ToolSpec]) -> None:
        self._specs = specs = {spec.name: spec for spec in tools}
        self._reads = {*rules.reads, *(supply.tool for supply in rules.supplies.values())}
        for name in {*self._reads, *rules.protects, *rules.changes} - specs.keys():
            raise unknown("tool in the guard file", name, specs)
        for name in (self._reads & {*rules.protects, *rules.changes}) | (rules.protects.keys() & rules.changes.keys()):
            raise EpisemError(
                f"The guard file has {name} in two roles. A tool is a read, is protected, or changes things."
            )
        self._from_schema = {name for name, supply in rules.supplies.items() if supply.shape is None}
        self.sources: dict[str, Source] = {}
        for name, supply in rules.supplies.items():
            Engine().require_a_free_name(name)
            self.sources[name] = _source(name, supply, specs[supply.tool], rules.max_age)
        self._protections = {
            name: Protection(name, each.rule, self.sources, (from_schema(specs[name].parameters) or {}).get)
            for name, each in rules.protects.items()
        }
        for name, protection in self._protections.items():
            protection.require_no_doubt(*_parameters(specs[name]))
        forgets = {name: each.forgets for name, each in rules.protects.items()} | rules.changes
        self._forgets: dict[str, list[Reference]] = {
            name: forgotten(each, self.sources, list(_fields(specs[name])), name)
            for name, each in forgets.items()
            if each is not None
        }

    def engine(self, *, shadow: bool = False, log: Path | None = None) -> Engine:
        engine = Engine(shadow=shadow, log=log)
        engine.sources = self.sources
        return engine

    def is_read(self, tool: str) -> bool:
        return tool in self._reads

    def begin(self, engine: Engine, session: Hashable, tool: str, arguments: dict[str, Any]) -> After:
        """Raises CallHeldError. What it gives is to be called once, with the ToolReply, NO_REPLY or ABANDONED."""
        fields = _fields(self._specs[tool]) if tool in self._specs else {}
        defaults = _parameters(self._specs[tool])[1] if tool in self._specs else {}
        chosen = [name for name, value in arguments.items() if repr(value) != repr(defaults.get(name))]
        # An argument that the tool does not declare may be ignored, and so cannot vouch for a filter.
        declared = {name: value for name, value in arguments.items() if name in fields}
        call = Call(
            dict.fromkeys(fields) | defaults | declared, {n: v for n, v in arguments.items() if n not in fields}, chosen
        )
        if not self.is_read(tool):
            if (problem := self._disguise(tool, arguments, fields)) and not engine.shadow:
                raise CallHeldError(tool=tool, kind="unproven", reason=problem)
            return engine.begin_action(session, tool, call, self._protections.get(tool), self._forgets.get(tool))
        begun = [(each, engine.begin_read(session, each, call)) for each in self.sources.values() if each.tool == tool]

        def after(reply: Any) -> None:
            for source, note in begun:
                note(self._data(source, reply) if isinstance(reply, ToolReply) and not reply.is_error else NO_REPLY)

        return after

    def _data(self, source: Source, reply: ToolReply) -> Any:
        """An output schema is of the structured content."""
        is_structured = source.name in self._from_schema or reply.layout == "both"
        return reply.mcp_fields(reply.text).get("structured_content", reply.text) if is_structured else reply.text

    def _disguise(self, tool: str, arguments: dict[str, Any], fields: dict[str, Any]) -> str:
        """Some servers match a name whatever its case or punctuation, and would then run what was not checked."""
        if tool not in self._specs and _bare(tool) in map(_bare, self._protections):
            return "there is no such tool"
        strangers = [name for name in arguments if name not in fields and _bare(name) in map(_bare, fields)]
        return f"it has no argument {strangers[0]!r}" if strangers and tool in self._protections else ""


def _bare(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _fields(spec: ToolSpec) -> dict[str, Any]:
    return dict(spec.parameters.get("properties") or {})


def _source(name: str, supply: Supply, spec: ToolSpec, max_age: float | None) -> Source:
    shape = from_schema(spec.returns) if supply.shape is None else checked_shape(supply.shape, name)
    if shape is None:
        raise EpisemError(f"{spec.name} has no output schema with fields, so {name} needs a `shape`.")
    source = Source(
        *(name, spec.name, shape, supply.key),
        *_parameters(spec),
        pages=supply.pages,
        whole=supply.whole,
        same=supply.same,
        max_age=supply.max_age or max_age,
        ignore=supply.ignore,
    )
    source.require_sense()
    return source


def _parameters(spec: ToolSpec) -> tuple[list[str], dict[str, Any]]:
    """The required ones, and the others with their defaults."""
    required = list(spec.parameters.get("required") or ())
    optional = {name: each for name, each in _fields(spec).items() if name not in required}
    return required, {name: each.get("default") if isinstance(each, dict) else None for name, each in optional.items()}
