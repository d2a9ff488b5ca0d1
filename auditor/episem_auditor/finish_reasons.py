"""What a server's finish reason says of a reply. A reason that is not listed here is a fault."""

from typing import Literal

Ending = Literal["answered", "called", "cut off", "unstated", "unknown"]

_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed"), "answered"),
    **dict.fromkeys(("tool_calls", "tool_call", "tool_use", "function_call"), "called"),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "reasoning_deadline_exceeded"), "cut off"),
    "": "unstated",
}


def ending_of(reason: object) -> Ending:
    if reason is None:
        return "unstated"
    return _ENDINGS.get(reason.lower(), "unknown") if isinstance(reason, str) else "unknown"


def is_whole(reason: object, *, has_calls: bool) -> bool:
    """Whether the reply is all that the model wrote. With no reason given, only a call shows that."""
    ending = ending_of(reason)
    return ending != "unknown" and (has_calls or ending != "unstated")
