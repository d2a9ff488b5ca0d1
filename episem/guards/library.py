"""The evidence guard for a user's own tools, outside any world."""

import inspect
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import wraps
from typing import Any, TypeVar, cast, get_type_hints

from episem.guards.evidence import reason_for
from episem.guards.shapes import MisfitError, checked_shape, fields_in, fitted, from_reply, with_gaps_filled
from episem_auditor.rules import TOKEN, Rule, RuleError
from episem_tasks.errors import EpisemError, suggest
from episem_tasks.pair import MAX_RULE_CHARS

Function = TypeVar("Function", bound=Callable[..., Any])
Arguments = dict[str, Any]

_RESERVED = ("args", "now", "today")


class CallHeldError(Exception):
    """The tool did not run. The message says why, in words that can be given to the agent."""


@dataclass
class _Source:
    shape: Any
    key: str | None
    seen: dict[Any, Any] = field(default_factory=dict)
    """By the value of the key, or under None."""
    misfits: dict[Any, str] = field(default_factory=dict)


class EvidenceGuard:
    """Lets a tool run only if its rule is true of what other tools have returned. Make one for each conversation."""

    def __init__(self) -> None:
        self._sources: dict[str, _Source] = {}
        self._lock = threading.RLock()
        self._actions = self._running = 0

    def supplies(self, name: str, shape: Any, *, key: str | None = None) -> Callable[[Function], Function]:
        """Makes a tool's reply the rule's `name`, or with `key`, `name[that argument]`. `shape` gives its types."""
        if not (isinstance(name, str) and name.isidentifier()) or name in (*_RESERVED, *self._sources):
            raise EpisemError(f"{name!r} cannot name a reply: it is taken, or is no plain word.")
        source = _Source(checked_shape(shape, name), key)

        def before(arguments: Arguments) -> Callable[[Any], None]:
            place, actions = arguments[key] if key else None, self._actions
            # Anything else could pass for another record's id, as True does for 1.
            usable = key is None or _is_id(place)
            if usable:
                source.seen.pop(place, None)

            def after(reply: Any) -> None:
                with self._lock:
                    # A read that overlapped an action may show the state from before it.
                    if usable and reply is not _RAISED and actions == self._actions and not self._running:
                        self._note(source, name, place, reply)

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
            self._actions += 1
            for source in self._sources.values():
                source.seen.clear()
                source.misfits.clear()

    def _acted(self, _: Any) -> None:
        with self._lock:
            self._running -= 1
            self._actions += 1

    def _note(self, source: _Source, name: str, place: Any, reply: Any) -> None:
        source.misfits.pop(place, None)
        try:
            source.seen[place] = from_reply(reply, source.shape, name if place is None else f"{name}[{place!r}]")
        except MisfitError as error:
            source.seen.pop(place, None)
            source.misfits[place] = str(error)

    def _objection(self, rule: str, names: list[str], arguments: Arguments, shapes: dict[str, Any]) -> str:
        sources = {name: self._sources[name] for name in names}
        misfits = [misfit for source in sources.values() for misfit in source.misfits.values()]
        aside = f" (a reply could not be used: {misfits[-1]})" if misfits else ""
        if unseen := [name for name, source in sources.items() if source.key is None and not source.seen]:
            return f"the rule needs {unseen[0]}, which no reply has shown{aside}"
        try:
            given = fitted(arguments, shapes, "args")
            if reason := reason_for(_rule(rule, sources, given, lambda value, _: value), {}):
                return reason + aside
            # `in` and size() give a definite answer about a field that is missing. This exposes that.
            if _rule(rule, sources, with_gaps_filled(given, shapes), with_gaps_filled).evidence({}) != "permits":
                return "the rule is true only because a field is missing"
        except (MisfitError, RuleError) as error:
            return str(error)
        return ""

    def _vetted(self, rule: str, tool: Callable[..., Any]) -> tuple[list[str], dict[str, Any]]:
        """The replies that the rule names, and the shapes of the arguments that it reads."""
        where = f"The rule of {tool.__name__}"
        if not isinstance(rule, str) or len(rule) > MAX_RULE_CHARS or "\0" in rule:
            raise EpisemError(f"{where} must be text of at most {MAX_RULE_CHARS:,} characters.")
        try:
            Rule(rule, {}, dict.fromkeys([*self._sources, *_RESERVED])).compile()
        except RuleError as error:
            raise EpisemError(f"{tool.__name__}: {error}. Declare what supplies a name before the rule.") from None
        hints, tokens = get_type_hints(tool), list(TOKEN.finditer(rule))
        names, shapes = [], {}
        for token, following in zip(tokens, [*tokens[1:], None], strict=True):
            name = token["name"]
            if token["function"] == "has":
                raise EpisemError(f"{where} uses has(), which takes an unseen field for an absent one.")
            if name == "args":
                argument = following["field"] if following else None
                if argument not in hints or argument not in inspect.signature(tool).parameters:
                    raise EpisemError(f"{where} must read args.NAME, for an argument that has a type annotation.")
                shapes[argument] = checked_shape(hints[argument], f"args.{argument}")
            elif name in self._sources:
                if self._sources[name].key and not (following and following[0] == "["):
                    raise EpisemError(f"{where} must pick one record, as {name}[...]: only some of them are ever seen.")
                names.append(name)
        known = {*shapes, *(each for name in names for each in fields_in(self._sources[name].shape))}
        if strangers := [token["field"] for token in tokens if token["field"] and token["field"] not in known]:
            raise EpisemError(
                f"{where} reads {strangers[0]!r}, which no shape declares. {suggest(strangers[0], known)}"
            )
        return names, shapes


_RAISED = object()


def _is_id(value: Any) -> bool:
    try:
        fitted(value, int if type(value) is int else str, "")
    except MisfitError:
        return False
    return True


def _rule(text: str, sources: dict[str, _Source], arguments: Arguments, view: Callable[[Any, Any], Any]) -> Rule:
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    data: dict[str, Any] = {"args": arguments, "now": now, "today": now[:10]}
    for name, source in sources.items():
        seen = {place: view(value, source.shape) for place, value in list(source.seen.items())}
        data[name] = seen if source.key else seen[None]
    return Rule(text, {}, data)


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
