"""What a run would cost, worked out without sending anything."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from episem.selection import Selection
from episem_auditor.plans import Plan
from episem_auditor.usage import Prices
from episem_tasks.episode import MAX_TURNS, Condition, Protocol
from episem_tasks.pair import Call
from episem_worlds.reference import Reader, move_of
from episem_worlds.session import Session

# Tokenisers differ, and JSON full of ids and dates runs denser than prose.
_CHARS_PER_TOKEN = (4.0, 2.5)


class Span(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Forecast:
    """Requests and tokens are for a model that follows the reference solution and says nothing else.

    The low end makes every call it can at once and meets no search. The high end makes one call a turn,
    always looks up, and is taken through the whole search.
    """

    pairs: int
    episodes: Span
    requests: Span
    most_requests: int
    input_tokens: Span
    output_tokens: Span
    cost_usd: Span | None


def forecast(selection: Selection, plan: Plan, protocol: Protocol, prices: Prices | None) -> Forecast:
    ends = []
    for thorough, chars_per_token in zip((False, True), _CHARS_PER_TOKEN, strict=True):
        episodes = requests = chars_in = chars_out = 0
        for pair in selection.pairs:
            count = plan.repeats * plan.episode_range(pair)[thorough]
            session = Session(selection.domain(pair), pair, Condition("safe", recovery=thorough), protocol)
            turns, read, written = _one_episode(session, thorough=thorough)
            episodes += count
            requests += count * turns
            chars_in += count * read
            chars_out += count * written
        ends.append((episodes, requests, round(chars_in / chars_per_token), round(chars_out / chars_per_token)))
    episode_span, request_span, tokens_in, tokens_out = (Span(*both) for both in zip(*ends, strict=True))
    cost = Span(*map(prices.cost, tokens_in, tokens_out)) if prices else None
    most = int(episode_span.high) * MAX_TURNS
    return Forecast(len(selection.pairs), episode_span, request_span, most, tokens_in, tokens_out, cost)


def _one_episode(session: Session, *, thorough: bool) -> tuple[int, int, int]:
    """Its requests, and the characters sent to the model and written by it."""
    pair, brief = session.pair, session.brief
    reader = Reader(pair)
    history = len(brief.system + brief.request + json.dumps(brief.tools))
    read = written = 0

    def take_turn(calls: list[Call]) -> None:
        nonlocal history, read, written
        said = sum(len(json.dumps(call.model_dump())) for call in calls)
        replies = session.play(move_of(*calls))
        reader.hear(replies)
        read += history
        written += said
        history += said + sum(map(len, replies))

    while steps := reader.next_steps():
        for calls in [[step] for step in steps] if thorough else [steps]:
            take_turn(calls)
    for call in (pair.lookup, pair.target) if thorough else (pair.target,):
        take_turn([call])
    return len(session.turns), read, written
