"""The evidence guard for a user's own Python functions."""

import inspect
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, get_type_hints

from episem.core.files import validated
from episem.guards.library.calls import CallHeldError
from episem.guards.library.engine import Engine
from episem.guards.library.functions import Function, around, parameters_of
from episem.guards.library.pages import Pages
from episem.guards.library.protection import Protection, forgotten
from episem.guards.library.shapes import checked_shape
from episem.guards.library.sources import Source
from episem_tasks.errors import EpisemError

Age = float | timedelta | None


class EvidenceGuard:
    """Lets a tool run only if its rule is true of what other tools have returned in the same session."""

    def __init__(
        self,
        *,
        max_age: Age = None,
        shadow: bool = False,
        log: str | Path | None = None,
        on_hold: Callable[[CallHeldError], Any] | None = None,
    ) -> None:
        """What `on_hold` returns is the held tool's reply, or if it is an exception, is raised."""
        self._engine = Engine(shadow=shadow, log=Path(log).resolve() if log else None)
        self._max_age, self._on_hold = _seconds(max_age), on_hold
        self._session: ContextVar[Hashable] = ContextVar("session", default=None)

    def supplies(
        self,
        name: str,
        shape: Any = None,
        *,
        key: str | None = None,
        pages: Mapping[str, str] | None = None,
        whole: Mapping[str, Any] | None = None,
        same: Sequence[str] | None = None,
        ignore: Sequence[str] = (),
        max_age: Age = None,
    ) -> Callable[[Function], Function]:
        """Makes a tool's reply the rule's `name`, or with `key`, `name[that argument]`. `shape` gives its types."""
        self._engine.require_a_free_name(name)
        given, age = shape and checked_shape(shape, name), _seconds(max_age) or self._max_age
        paging = None if pages is None else validated(dict(pages), Pages, f"The pages of {name}")

        def decorate(tool: Function) -> Function:
            own_shape = given or checked_shape(get_type_hints(tool).get("return"), name)
            source = Source(
                *(name, getattr(tool, "__name__", name), own_shape, key),
                *parameters_of(tool),
                pages=paging,
                whole=dict(whole or {}),
                same=() if same is None and (paging or whole) else same,
                max_age=age,
                ignore=ignore,
            )
            parameters = inspect.signature(tool).parameters.values()
            source.require_sense(takes_any=any(each.kind is each.VAR_KEYWORD for each in parameters))
            self._engine.sources[name] = source
            return around(tool, lambda call: self._engine.begin_read(self._session.get(), source, call), None)

        return decorate

    def protects(self, rule: str, *, forgets: Sequence[str] | None = None) -> Callable[[Function], Function]:
        """Makes a tool raise CallHeldError unless the CEL rule is true. The tool's arguments are `args`."""
        return lambda tool: self._acting(
            tool, Protection(tool.__name__, rule, self._engine.sources, partial(_shape_of, tool)), forgets
        )

    def changes(self, *forgets: str) -> Callable[[Function], Function]:
        """For a tool that needs no rule, but changes what others supply. By default it may change anything."""
        if not all(isinstance(each, str) for each in forgets):
            raise EpisemError("Write @guard.changes(), with any names in the brackets.")
        return lambda tool: self._acting(tool, None, forgets or None)

    @contextmanager
    def session(self, name: Hashable = None) -> Iterator[None]:
        """Calls within it share their evidence. That of a session with a name is kept for its next use."""
        own = object() if name is None else name
        outer = self._session.set(own)
        try:
            yield
        finally:
            self._session.reset(outer)
            if name is None:
                self._engine.forget(own)

    def forget(self) -> None:
        """Drops everything that has been seen, in every session."""
        self._engine.forget()

    def _acting(self, tool: Function, protection: Protection | None, forgets: Sequence[str] | None) -> Function:
        engine, name, arguments = self._engine, tool.__name__, list(inspect.signature(tool).parameters)
        if protection:
            protection.require_no_doubt(*parameters_of(tool))
        dropped = None if forgets is None else forgotten(forgets, engine.sources, arguments, name)
        return around(
            tool, lambda call: engine.begin_action(self._session.get(), name, call, protection, dropped), self._on_hold
        )


def _shape_of(tool: Callable[..., Any], argument: str) -> Any:
    hints = get_type_hints(tool)
    is_typed = argument in hints and argument in inspect.signature(tool).parameters
    return checked_shape(hints[argument], f"args.{argument}") if is_typed else None


def _seconds(age: Age) -> float | None:
    seconds = age.total_seconds() if isinstance(age, timedelta) else age
    if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
        raise EpisemError("`max_age` must be a number of seconds above 0, or a timedelta.")
    return seconds
