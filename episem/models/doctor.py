"""A two-turn tool round trip, with the client that a run uses, that says what is wrong and how to mend it."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from episem.core.budget import Budget, Context
from episem.core.errors import EpisodeFaultError, StopRunError
from episem.core.settings import Limits, ModelSettings
from episem.models.client import Client, open_conversation
from episem.models.connection import connection_for
from episem.models.conversation import Conversation
from episem.models.endpoint import Endpoint
from episem.models.prices import listed_prices
from episem_auditor.plain_words import holds_a_call_as_text, was_cut_off
from episem_tasks.episode import Turn
from episem_tasks.errors import EpisemError, shorten
from episem_worlds.session import Brief, Move

# Without a limit, a small model that repeats itself would hold the check up for minutes.
_MAX_TOKENS = 1024
_OLLAMA = (
    "Ollama's default context can be as small as 4,096 tokens, and it cuts a longer prompt without a word. "
    "Start it with OLLAMA_CONTEXT_LENGTH set to 8192 or more. `episem run --dry-run` gives what a run needs."
)
_TOOL = "locate_parcel"
_LOCKER = "Q47"
_PARAMETERS: dict[str, Any] = {
    "type": "object",
    "properties": {"parcel_id": {"type": "string"}},
    "required": ["parcel_id"],
}
_BRIEF = Brief(
    system="You are an assistant in a post room. Use the tool to answer.",
    request="Where is parcel P-100?",
    tools=[
        {
            "type": "function",
            "function": {"name": _TOOL, "description": "Show where a parcel is.", "parameters": _PARAMETERS},
        }
    ],
)


async def examine(
    model: ModelSettings, limits: Limits, say: Callable[[str], None], warn: Callable[[str], None]
) -> None:
    """Raises EpisemError with the first thing that would spoil a run."""
    cap = _MAX_TOKENS * (8 if model.reasoning_effort else 1)
    connection = connection_for(replace(model, max_tokens=model.max_tokens or cap))
    connection.require_key()
    endpoint = connection.endpoint
    key = f"the key in {connection.key_variable}" if connection.has_key else "no key"
    key = "your cloud login" if connection.provider.cloud and not connection.has_key else key
    say(f"Trying {endpoint.model!r} at {endpoint.base_url} ({endpoint.api} API, {endpoint.tool_mode} tools, {key}).")
    for warning in [*endpoint.notes, *[_OLLAMA] * (model.model.startswith("ollama/") or ":11434" in endpoint.base_url)]:
        warn(f"Warning: {warning}")
    context, conversation = Context(limits, Budget(limits), warn), open_conversation(endpoint, _BRIEF)
    async with context.closing:
        client, usage = Client(connection, context), context.budget.own
        first, seconds = await _timed_move(client, conversation, "The first request")
        _require_a_call(first, endpoint)
        say(f"ok: the model called the tool ({seconds:.1f} s).")
        conversation.hear([f'{{"locker": "{_LOCKER}"}}'] * len(first.calls))
        second, seconds = await _timed_move(client, conversation, "The request with the tool's reply")
    if _LOCKER in f"{second.text}{second.calls}":
        say(f"ok: the model used the tool's reply ({seconds:.1f} s).")
    else:
        warn(
            f"Warning: the model did not repeat the tool's reply, and said {shorten(second.text)!r}. If it is "
            "capable, its chat template may be dropping tool messages: try another, or --tool-mode prompt."
        )
    if usage.counted_replies < usage.replies:
        warn("Warning: the server reports no token usage, so cost will be unknown and budgets cannot be kept.")
    if usage.repairs:
        say(f"Repaired on the way, as a run would: {', '.join(usage.repairs)}.")
    if prices := listed_prices(connection):
        say(f"A million tokens cost ${prices.input:g} in and ${prices.output:g} out ({prices.source}).")
    say("Tool calls make the round trip. The same options will work with `episem run`.")


async def _timed_move(client: Client, conversation: Conversation, what: str) -> tuple[Move, float]:
    started = time.monotonic()
    try:
        move = (await client.complete(conversation)).move
    except StopRunError as stop:
        raise EpisemError(f"{what} failed. {stop}") from None
    except EpisodeFaultError as error:
        cure = "check its chat template, or try --tool-mode prompt" if conversation.has_history else "read its log"
        raise EpisemError(f"{what} failed ({error.fault.detail}). If the server is your own, {cure}.") from None
    return move, time.monotonic() - started


def _require_a_call(move: Move, endpoint: Endpoint) -> None:
    turn = Turn(text=move.text, response=move.response)
    if any(call.name == _TOOL and isinstance(call.arguments, dict) for call in move.calls):
        return
    if was_cut_off(turn):
        raise EpisemError("The reply was cut off before a call was made. Raise --max-tokens, or the server's context.")
    if move.calls:
        problem = f"The model's call could not be used: {shorten(repr(tuple(move.calls[0])), 160)}."
    elif holds_a_call_as_text(turn, [_TOOL]):
        problem = f"The model wrote its call as text, and it was not parsed: {shorten(move.text, 160)!r}."
    else:
        problem = f"The model called no tool, and said {shorten(move.text, 160)!r}."
    if endpoint.tool_mode == "prompt":
        raise EpisemError(f"{problem} Try --tool-mode native, or a model that follows instructions better.")
    raise EpisemError(
        f"{problem} Turn on the server's tool parser (vLLM: --enable-auto-tool-choice --tool-call-parser NAME; "
        "llama.cpp: --jinja), or give --tool-mode prompt."
    )
