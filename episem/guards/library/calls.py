"""A call as the guard sees it, and the error with which it holds one."""

import json
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

Arguments = dict[str, Any]
After = Callable[[Any], None]
"""Is given a call's reply, or NO_REPLY if it failed."""

NO_REPLY: Any = object()
ABANDONED: Any = object()
"""In place of the reply to a call that was given up on, and may still take effect."""
WITHIN: ContextVar[tuple[After, ...]] = ContextVar("within", default=())
"""The calls that this code runs inside, since one tool may call another."""


class Call(NamedTuple):
    arguments: Arguments
    """By parameter, with defaults filled in."""
    keywords: Arguments
    """What **kwargs caught."""
    chosen: list[str]
    """The names of the arguments that are not at a default."""


class NextCall(NamedTuple):
    tool: str
    arguments: Arguments

    def __str__(self) -> str:
        return f"{self.tool} with {json.dumps(self.arguments, default=str)}"


class CallHeldError(Exception):
    """The tool did not run. The message says why and what to call next, in words that can be given to the agent."""

    def __init__(
        self, *message: object, tool: str = "", kind: str = "", reason: str = "", next_calls: Sequence[NextCall] = ()
    ) -> None:
        then = f" Call {', and '.join(map(str, next_calls))}. Then try again." * bool(next_calls)
        super().__init__(*message or [f"{tool} was not run: {reason}.{then}"])
        self.tool = tool
        self.kind = kind
        """forbidden, unproven, busy or broken."""
        self.reason = reason
        self.next_calls = list(next_calls)
