"""What the ways of talking to a server have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

from episem.models.failures import Kind, ServerError, classify
from episem_auditor.credit import is_empty
from episem_auditor.finish_reasons import ending_of, is_whole
from episem_tasks import jsontext
from episem_tasks.episode import Response
from episem_tasks.errors import shorten
from episem_worlds.repairs import CallReader, WireCall
from episem_worlds.session import Attempt, Brief, Move

NO_READABLE_REPLY = "(no readable reply)"
"""Stands in the history for an empty turn, which strict servers refuse."""
CUT_OFF = "(cut off at the length limit)"
"""Stands for the arguments of a call that the model did not finish."""

# By what an API calls its input: its name for the output, and where it puts reasoning and cached tokens.
_USAGE_NAMES = {
    "prompt_tokens": (
        "completion_tokens",
        ("completion_tokens_details", "reasoning_tokens"),
        ("prompt_tokens_details", "cached_tokens"),
    ),
    "input_tokens": (
        "output_tokens",
        ("output_tokens_details", "reasoning_tokens"),
        ("input_tokens_details", "cached_tokens"),
    ),
    "prompt_token_count": ("candidates_token_count", ("thoughts_token_count",), ("cached_content_token_count",)),
}


class Conversation(ABC):
    """One episode's history, in the form that one API takes."""

    path: str

    def __init__(self, brief: Brief) -> None:
        self._reader = CallReader(brief.tools)
        self._awaiting: list[WireCall] = []
        self.has_history = False
        self.echoed_fields: set[str] = set()
        """The server's own optional fields that are being sent back to it."""
        self.sends_null = False

    @abstractmethod
    def body(self, dropped: Collection[str]) -> dict[str, Any]:
        """The next request, less what the server has refused: echoed fields, or null content."""

    @abstractmethod
    def take(self, payload: dict[str, Any]) -> Move:
        """Reads a reply into the history. If it is no reply, raises ServerError and changes nothing."""

    @abstractmethod
    def hear(self, replies: list[str]) -> None:
        """Adds the world's replies to the last move."""

    def take_stored(self, response: Response) -> Move:
        """Reads the reply that an earlier episode got at this point."""
        return self.take(self.as_payload(response) | {"model": response.model, "usage": {"input_tokens": 1}})

    def as_payload(self, response: Response) -> dict[str, Any]:
        """By default, in the form of Chat Completions."""
        return {"choices": [{"message": response.message, "finish_reason": response.finish_reason}]}

    def take_unparsed_call(self, words: str, **tokens: Any) -> Move:
        """The server kept the model's words to itself, so the history gets only the world's error."""
        return Move([Attempt("", words)], response=Response(message=None, **tokens))

    def _move(self, payload: dict[str, Any], message: Any, text: str, finish: str | None, repairs: list[str]) -> Move:
        about = {"model": string_at(payload, "model"), "finish_reason": finish, **tokens_in(payload)}
        response = Response(message=message, repairs=tuple(repairs), **about)
        return Move([call.attempt for call in self._awaiting], text, response)


def require_a_whole_reply(payload: dict[str, Any], message: Any, reasons: list[Any], *, has_calls: bool) -> str | None:
    """Gives the finish reason that says most against the reply, or raises ServerError if that is a fault."""
    if not has_calls and is_empty(message) and not tokens_in(payload):
        raise ServerError(Kind.TRANSIENT, "the reply holds no content and no usage")
    for reason in reasons:
        if not is_whole(reason, has_calls=has_calls):
            stated = "no finish_reason" if reason is None else f"finish_reason {shorten(repr(reason))}"
            raise ServerError(Kind.UNKNOWN_ENDING, f"the reply ended with {stated}")
    finish: str | None = min(reasons, key=lambda each: (ending_of(each) != "cut off", ending_of(each) != "called"))
    return finish


def no_reply(payload: Any) -> ServerError:
    return classify(200, jsontext.canonical(payload), {})


def text_of(content: Any) -> str:
    """A message's words, whether it came as a string or as a list of parts."""
    if isinstance(content, list):
        return "".join(text_of(part) for part in content)
    if isinstance(content, dict) and content.get("type", "text") in ("text", "output_text", "refusal"):
        return text_of(content.get("text") or content.get("refusal"))
    return content if isinstance(content, str) else ""


def tokens_in(payload: dict[str, Any]) -> dict[str, Any]:
    """The token counts of a reply from any API, as the fields of a Response."""
    usage = payload.get("usage")
    if not isinstance(usage, dict):
        return {}
    name = next((name for name in _USAGE_NAMES if _count(usage, name)), "input_tokens")
    output, reasoning, cached = _USAGE_NAMES[name]
    details = usage.get(f"{name}_details")
    sent, written = _count(usage, name) or 0, _count(usage, output)
    read = (
        _count(usage, *cached)
        or _count(usage, "cache_read_input_tokens")
        or _count(usage, "prompt_cache_hit_tokens")
        or 0
    )
    stored = _count(details, "cache_write_tokens") or _count(usage, "cache_creation_input_tokens") or 0
    if name == "input_tokens" and details is None:
        # The Messages API alone counts these apart from the input.
        sent += read + stored
    # No request is empty, so zero is a server's way of not saying.
    if not sent:
        return {}
    thought = _count(usage, *reasoning)
    if name == "prompt_token_count":
        # Gemini leaves out a count of zero, and counts thoughts apart from the answer.
        thought = thought or 0
        written = (written or 0) + thought
    elif written is not None:
        # Some servers count reasoning in the total alone, and bill it as output.
        written = max(written, (_count(usage, "total_tokens") or 0) - sent)
    return {
        "input_tokens": sent,
        "output_tokens": written,
        "reasoning_tokens": _count(usage, "output_tokens_details", "thinking_tokens") if thought is None else thought,
        "cached_tokens": min(read, sent),
        "cache_write_tokens": min(stored, max(0, sent - read)),
    }


def _count(usage: Any, *keys: str) -> int | None:
    for key in keys:
        usage = usage.get(key) if isinstance(usage, dict) else None
    usage = jsontext.whole_numbers(usage)
    return usage if type(usage) is int and 0 <= usage < 2**53 else None


def string_at(source: dict[str, Any], key: str) -> str | None:
    return source[key] if isinstance(source.get(key), str) else None
