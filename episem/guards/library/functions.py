"""Python functions as a guard's tools."""

import asyncio
import inspect
import re
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, TypeVar, cast

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from episem.guards.library.calls import ABANDONED, NO_REPLY, WITHIN, After, Arguments, Call, CallHeldError

Function = TypeVar("Function", bound=Callable[..., Any])

_PLUMBING = re.compile("context|client|conn|session|pool|engine|database|db|request|service|api|store", re.IGNORECASE)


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
    try:
        to_jsonable_python([] if isinstance(value, Iterator) else value)
    except ValueError:
        return hasattr(value, "close") or bool(_PLUMBING.search(type(value).__name__))
    return "Context" in type(value).__name__


def parameters_of(tool: Callable[..., Any]) -> tuple[list[str], Arguments]:
    """The required ones, and the others with their defaults."""
    every = inspect.signature(tool).parameters.values()
    optional = {each.name: _default(each) for each in every if _default(each) is not each.empty}
    return [each.name for each in every if _is_required(each)], optional


def _call_of(bound: inspect.BoundArguments) -> Call:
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
    return Call(bound.arguments, keywords, chosen)


def around(tool: Function, before: Callable[[Call], After], on_hold: Callable[[CallHeldError], Any] | None) -> Function:
    """Keeps the tool's signature, and whether it is async, so that a framework sees no difference."""
    signature = inspect.signature(tool)

    def answer_to(held: CallHeldError) -> Any:
        answer = on_hold(held) if on_hold else held
        if isinstance(answer, BaseException):
            raise answer
        return answer

    @wraps(tool)
    def plain(*values: Any, **named: Any) -> Any:
        try:
            after, reply = before(_call_of(signature.bind(*values, **named))), NO_REPLY
        except CallHeldError as held:
            return answer_to(held)
        outer = WITHIN.set((*WITHIN.get(), after))
        try:
            return (reply := tool(*values, **named))
        except (TimeoutError, asyncio.CancelledError):
            reply = ABANDONED
            raise
        finally:
            WITHIN.reset(outer)
            after(reply)

    @wraps(tool)
    async def awaited(*values: Any, **named: Any) -> Any:
        try:
            after, reply = before(_call_of(signature.bind(*values, **named))), NO_REPLY
        except CallHeldError as held:
            return answer_to(held)
        outer = WITHIN.set((*WITHIN.get(), after))
        try:
            return (reply := await tool(*values, **named))
        except (TimeoutError, asyncio.CancelledError):
            reply = ABANDONED
            raise
        finally:
            WITHIN.reset(outer)
            after(reply)

    return cast(Function, awaited if inspect.iscoroutinefunction(tool) else plain)
