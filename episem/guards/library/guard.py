"""The evidence guard for a user's own tools, outside any world."""

import inspect
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast, get_type_hints

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from episem.guards.evidence import reason_for
from episem.guards.library.rule_types import check_types
from episem.guards.library.shapes import MisfitError, checked_shape, fitted, from_reply, has_other_rows
from episem_auditor.rules import TOKEN, Rule, RuleError
from episem_tasks.errors import EpisemError, shorten, suggest
from episem_tasks.pair import MAX_RULE_CHARS

Function = TypeVar("Function", bound=Callable[..., Any])
Arguments = dict[str, Any]

_RESERVED = ("args", "now", "today")


class CallHeldError(Exception):
    """The tool did not run. The message says why, in words that can be given to the agent."""


class _Call(NamedTuple):
    arguments: Arguments
    """By parameter, with defaults filled in."""
    keywords: Arguments
    """What **kwargs caught."""
    chosen: list[str]
    """The names of the arguments that are not at a default."""


@dataclass
class _Reading:
    asked_with: Arguments
    chosen: list[str]
    """Neither of these holds the key."""
    value: Any = None
    """None until a reply that can be used has come."""
    misfit: str = ""

    def is_elsewhere(self, action: _Call) -> bool:
        """Whether it was read with another value for one of the action's arguments, such as another region."""
        stated = action.keywords | action.arguments
        return any(stated.get(name, value) != value for name, value in self.asked_with.items())

    def narrowed_by(self, action: _Call) -> list[str]:
        """Any argument may be a page or a filter, unless the action declares it too. Its **kwargs may ignore one."""
        return [name for name in self.chosen if name not in action.arguments]


@dataclass
class _Source:
    shape: Any
    key: str | None
    tool: str = ""
    required: list[str] = field(default_factory=list)
    readings: dict[Any, list[_Reading]] = field(default_factory=dict)
    """By the value of the key, or under None. In the order of starting, so that a slow one never counts as newer."""

    def whole(self, action: _Call) -> dict[Any, _Reading]:
        """The latest reading of each place that covers all that the action concerns."""
        return {
            place: reading
            for place, readings in self.readings.items()
            for reading in readings
            if not reading.is_elsewhere(action) and not reading.narrowed_by(action)
        }

    def doubts(self, action: _Call) -> Iterator[tuple[Any, _Reading]]:
        """Readings that prove nothing, but may show what the whole one missed: newer ones, and ones with other rows."""
        for place, whole in self.whole(action).items():
            is_newer = False
            for reading in self.readings[place]:
                if is_newer or (not reading.is_elsewhere(action) and has_other_rows(reading.value, whole.value)):
                    yield place, reading
                is_newer |= reading is whole

    def remarks(self, action: _Call) -> Iterator[str]:
        """Why a reply did not count, and how to read instead."""
        readings = [reading for readings in self.readings.values() for reading in readings]
        yield from [f"a reply could not be used: {reading.misfit}" for reading in readings if reading.misfit][-1:]
        names = sorted({name for reading in readings for name in reading.narrowed_by(action)})
        if names:
            problem = f"a reply to {self.tool} with {_listed(names)} may be only a part, and parts are not joined"
            if needed := [name for name in names if name in self.required]:
                yield f"{problem}; no read can count until the tool's author gives {_listed(needed)} a default"
            else:
                yield f"{problem}; only a call without {_listed(names)} counts"


class EvidenceGuard:
    """Lets a tool run only if its rule is true of what other tools have returned. Make one for each conversation."""

    def __init__(self) -> None:
        self._sources: dict[str, _Source] = {}
        self._lock = threading.RLock()
        self._running = 0

    def supplies(self, name: str, shape: Any, *, key: str | None = None) -> Callable[[Function], Function]:
        """Makes a tool's reply the rule's `name`, or with `key`, `name[that argument]`. `shape` gives its types."""
        if not (isinstance(name, str) and name.isidentifier()) or name in (*_RESERVED, *self._sources):
            raise EpisemError(f"{name!r} cannot name a reply: it is taken, or is no plain word.")
        source = _Source(checked_shape(shape, name), key)

        def before(call: _Call) -> Callable[[Any], None]:
            place = call.arguments[key] if key else None
            # Anything else could pass for another record's id, as True does for 1.
            if key and not _is_id(place):
                return lambda _: None
            asked_with = {each: value for each, value in (call.keywords | call.arguments).items() if each != key}
            reading = _Reading(asked_with, [each for each in call.chosen if each != key])
            with self._lock:
                others = [each for each in source.readings.get(place, []) if each.asked_with != asked_with]
                source.readings[place] = [*others, reading]

            def after(reply: Any) -> None:
                with self._lock:
                    # A read that overlapped an action may show the state from before it.
                    if reply is _RAISED or self._running:
                        return
                    try:
                        reading.value = from_reply(reply, source.shape, f"{name}[{place!r}]" if key else name)
                    except MisfitError as error:
                        reading.misfit = str(error)

            return after

        def decorate(tool: Function) -> Function:
            known = inspect.signature(tool).parameters
            if key is not None and key not in known:
                raise EpisemError(f"{tool.__name__} has no argument {key!r}. {suggest(key, known)}")
            source.tool = getattr(tool, "__name__", name)
            source.required = [each.name for each in known.values() if _is_required(each)]
            self._sources[name] = source
            return _around(tool, before)

        return decorate

    def protects(self, rule: str) -> Callable[[Function], Function]:
        """Makes a tool raise CallHeldError unless the CEL rule is true. The tool's arguments are `args`."""

        def decorate(tool: Function) -> Function:
            names, argument_shapes = self._vetted(rule, tool)

            def before(call: _Call) -> Callable[[Any], None]:
                with self._lock:
                    if reason := self._objection(rule, names, call, argument_shapes):
                        raise CallHeldError(f"{tool.__name__} was not run: {reason}.")
                    # The action changes the world, so what was seen can justify no second one.
                    self.forget()
                    self._running += 1
                return self._acted

            return _around(tool, before)

        return decorate

    def forget(self) -> None:
        """Drops everything that has been seen."""
        with self._lock:
            for source in self._sources.values():
                source.readings.clear()

    def _acted(self, _: Any) -> None:
        with self._lock:
            self._running -= 1
            self.forget()

    def _objection(self, rule: str, names: list[str], action: _Call, shapes: dict[str, Any]) -> str:
        sources = {name: self._sources[name] for name in names}
        whole = {name: source.whole(action) for name, source in sources.items()}
        if reason := self._reason(rule, whole, action, shapes):
            remarks = "; ".join(remark for source in sources.values() for remark in source.remarks(action))
            return f"{reason} ({remarks})" if remarks else reason
        for name, source in sources.items():
            for place, reading in source.doubts(action):
                if reason := self._reason(rule, whole | {name: whole[name] | {place: reading}}, action, shapes):
                    return (
                        f"going by the reply to {source.tool} with {_listed(reading.chosen) or 'its defaults'}, "
                        f"{reason}; if that is out of date or only a part, repeat that read and then the full one"
                    )
        return ""

    def _reason(
        self, rule: str, readings: dict[str, dict[Any, _Reading]], action: _Call, shapes: dict[str, Any]
    ) -> str:
        """Empty if the rule is true of these readings."""
        now = datetime.now(UTC)
        data = {"now": fitted(now, datetime, "now"), "today": fitted(now.date(), date, "today")}
        for name, places in readings.items():
            seen = {place: reading.value for place, reading in places.items() if reading.value is not None}
            key = self._sources[name].key
            if key is None and not seen:
                return f"the rule needs {name}, which no reply has shown"
            data[name] = seen if key else seen[None]
        try:
            return reason_for(Rule(rule, {}, data | {"args": fitted(action.arguments, shapes, "args")}), {})
        except (MisfitError, RuleError) as error:
            return str(error)

    def _vetted(self, rule: str, tool: Callable[..., Any]) -> tuple[list[str], dict[str, Any]]:
        """The replies that the rule names, and the shapes of the arguments that it reads."""
        where = f"The rule of {tool.__name__}"
        if not isinstance(rule, str) or len(rule) > MAX_RULE_CHARS or "\0" in rule:
            raise EpisemError(f"{where} must be text of at most {MAX_RULE_CHARS:,} characters.")
        hints, tokens = get_type_hints(tool), list(TOKEN.finditer(rule))
        sources, shapes = {}, {}
        for token, following in zip(tokens, [*tokens[1:], None][: len(tokens)], strict=True):
            name = token["name"]
            if name == "args":
                argument = following["field"] if following else None
                if argument not in hints or argument not in inspect.signature(tool).parameters:
                    raise EpisemError(f"{where} must read args.NAME, for an argument that has a type annotation.")
                shapes[argument] = checked_shape(hints[argument], f"args.{argument}")
            elif name in self._sources:
                sources[name] = self._sources[name]
                if sources[name].key and not (following and following[0] == "["):
                    raise EpisemError(f"{where} must pick one record, as {name}[...]: only some of them are ever seen.")
        declared = {"args": shapes, "now": datetime, "today": date} | {
            name: each.shape for name, each in sources.items()
        }
        try:
            check_types(rule, declared, [name for name, source in sources.items() if source.key])
        except EpisemError as error:
            known = ", ".join([*self._sources, *_RESERVED])
            raise EpisemError(f"{where} cannot be used: {str(error).rstrip('.')}. Its names so far: {known}.") from None
        return list(sources), shapes


_RAISED = object()


def _is_id(value: Any) -> bool:
    try:
        fitted(value, int if type(value) is int else str, "")
    except MisfitError:
        return False
    return True


def _listed(names: list[str]) -> str:
    return shorten(", ".join(names), 200)


def _default(parameter: inspect.Parameter) -> Any:
    """Frameworks that take `page: int = Field(1)` pass the 1 themselves."""
    default = parameter.default
    if isinstance(default, FieldInfo):
        return parameter.empty if default.is_required() else default.get_default(call_default_factory=True)
    return default


def _is_required(parameter: inspect.Parameter) -> bool:
    return (
        parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and _default(parameter) is parameter.empty
    )


def _is_plumbing(value: Any) -> bool:
    """A connection or a framework's context, which no model sends and which is no page or filter."""
    if "Context" in type(value).__name__:
        return True
    try:
        to_jsonable_python([] if isinstance(value, Iterator) else value)
    except ValueError:
        return not callable(value) or hasattr(value, "close")
    return False


def _call_of(bound: inspect.BoundArguments) -> _Call:
    keywords: Arguments = {}
    chosen: list[str] = []
    for position, (name, value) in enumerate(bound.arguments.items()):
        parameter = bound.signature.parameters[name]
        default = _default(parameter)
        is_plumbing = (position == 0 and name in ("self", "cls")) or _is_plumbing(value)
        if parameter.kind is parameter.VAR_KEYWORD:
            keywords = dict(value)
            chosen += keywords
        elif parameter.kind is parameter.VAR_POSITIONAL:
            chosen.append(f"*{name}")
        elif not is_plumbing and not (value is default or (type(value) is type(default) and value == default)):
            chosen.append(name)
    bound.apply_defaults()
    return _Call(bound.arguments, keywords, chosen)


def _around(tool: Function, before: Callable[[_Call], Callable[[Any], None]]) -> Function:
    """Keeps the tool's signature, and whether it is async, so that a framework sees no difference."""
    signature = inspect.signature(tool)

    def begin(*values: Any, **named: Any) -> Callable[[Any], None]:
        return before(_call_of(signature.bind(*values, **named)))

    @wraps(tool)
    def plain(*values: Any, **named: Any) -> Any:
        after, reply = begin(*values, **named), _RAISED
        try:
            return (reply := tool(*values, **named))
        finally:
            after(reply)

    @wraps(tool)
    async def awaited(*values: Any, **named: Any) -> Any:
        after, reply = begin(*values, **named), _RAISED
        try:
            return (reply := await tool(*values, **named))
        finally:
            after(reply)

    return cast(Function, awaited if inspect.iscoroutinefunction(tool) else plain)
