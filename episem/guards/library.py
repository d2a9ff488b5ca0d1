"""The evidence guard for a user's own tools, outside any world."""

import inspect
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast, get_type_hints

from episem.guards.evidence import reason_for
from episem.guards.rule_types import check_types
from episem.guards.shapes import MisfitError, checked_shape, fitted, from_reply
from episem_auditor.rules import TOKEN, Rule, RuleError
from episem_tasks.errors import EpisemError, suggest
from episem_tasks.pair import MAX_RULE_CHARS

Function = TypeVar("Function", bound=Callable[..., Any])
Arguments = dict[str, Any]

_RESERVED = ("args", "now", "today")


class CallHeldError(Exception):
    """The tool did not run. The message says why, in words that can be given to the agent."""


class _Reading(NamedTuple):
    value: Any
    asked_with: Arguments
    """Other than the key."""


@dataclass
class _Source:
    shape: Any
    key: str | None
    seen: dict[Any, _Reading] = field(default_factory=dict)
    """By the value of the key, or under None."""
    misfits: dict[Any, str] = field(default_factory=dict)
    latest: dict[Any, object] = field(default_factory=dict)
    """The read that was started last. A slower, older one may not overwrite it."""

    def about(self, arguments: Arguments) -> dict[Any, Any]:
        """Leaves out what was read with another value for one of these arguments, such as another region."""
        return {
            place: reading.value
            for place, reading in self.seen.items()
            if all(arguments.get(name, value) == value for name, value in reading.asked_with.items())
        }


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

        def before(arguments: Arguments) -> Callable[[Any], None]:
            place, ticket = arguments[key] if key else None, object()
            # Anything else could pass for another record's id, as True does for 1.
            if key and not _is_id(place):
                return lambda _: None
            with self._lock:
                source.seen.pop(place, None)
                source.misfits.pop(place, None)
                source.latest[place] = ticket

            def after(reply: Any) -> None:
                with self._lock:
                    # A read that overlapped an action may show the state from before it.
                    if reply is _RAISED or source.latest.get(place) is not ticket or self._running:
                        return
                    try:
                        value = from_reply(reply, source.shape, f"{name}[{place!r}]" if key else name)
                        source.seen[place] = _Reading(value, {k: v for k, v in arguments.items() if k != key})
                    except MisfitError as error:
                        source.misfits[place] = str(error)

            return after

        def decorate(tool: Function) -> Function:
            if key is not None and key not in (known := inspect.signature(tool).parameters):
                raise EpisemError(f"{tool.__name__} has no argument {key!r}. {suggest(key, known)}")
            self._sources[name] = source
            return _around(tool, before)

        return decorate

    def protects(self, rule: str) -> Callable[[Function], Function]:
        """Makes a tool raise CallHeldError unless the CEL rule is true. The tool's arguments are `args`."""

        def decorate(tool: Function) -> Function:
            names, argument_shapes = self._vetted(rule, tool)

            def before(arguments: Arguments) -> Callable[[Any], None]:
                with self._lock:
                    if reason := self._objection(rule, names, arguments, argument_shapes):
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
                for kept in (source.seen, source.misfits, source.latest):
                    kept.clear()

    def _acted(self, _: Any) -> None:
        with self._lock:
            self._running -= 1
            self.forget()

    def _objection(self, rule: str, names: list[str], arguments: Arguments, shapes: dict[str, Any]) -> str:
        sources = {name: self._sources[name] for name in names}
        misfits = [misfit for source in sources.values() for misfit in source.misfits.values()]
        aside = f" (a reply could not be used: {misfits[-1]})" if misfits else ""
        now = datetime.now(UTC)
        data = {"now": fitted(now, datetime, "now"), "today": fitted(now.date(), date, "today")}
        for name, source in sources.items():
            seen = source.about(arguments)
            if source.key is None and not seen:
                return f"the rule needs {name}, which no reply has shown{aside}"
            data[name] = seen if source.key else seen[None]
        try:
            reason = reason_for(Rule(rule, {}, data | {"args": fitted(arguments, shapes, "args")}), {})
        except (MisfitError, RuleError) as error:
            return str(error)
        return reason and reason + aside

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


def _around(tool: Function, before: Callable[[Arguments], Callable[[Any], None]]) -> Function:
    """Keeps the tool's signature, and whether it is async, so that a framework sees no difference."""
    signature = inspect.signature(tool)

    def begin(*values: Any, **named: Any) -> Callable[[Any], None]:
        bound = signature.bind(*values, **named)
        bound.apply_defaults()
        return before(bound.arguments)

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
