"""What a run would cost, worked out without sending anything."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from episem.store.manifest import Settings
from episem.suites.pairs import Selection
from episem_auditor.usage import Prices
from episem_tasks.episode import MAX_TURNS
from episem_tasks.pair import Call, Pair
from episem_worlds.domain import Domain
from episem_worlds.reference import Reader, move_of
from episem_worlds.session import Session

# Tokenisers differ, and JSON full of ids and dates runs denser than prose.
CHARS_PER_TOKEN = (4.0, 2.5)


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


def forecast(selection: Selection, settings: Settings, prices: Prices | None) -> Forecast:
    pairs, plan = settings.own(selection.pairs), settings.plan
    families = defaultdict(list)
    for pair in pairs:
        families[pair.family_id, len(pair.critical), len(pair.steps)].append(pair)
    ends = []
    for thorough, chars_per_token in zip((False, True), CHARS_PER_TOKEN, strict=True):
        episodes = plan.repeats * sum(plan.episode_range(pair)[thorough] for pair in pairs)
        requests = chars_in = chars_out = 0
        # One pair stands for those of its family that have the same shape.
        for alike in families.values():
            sent = _one_trial(selection.domain(alike[0]), alike[0], settings, thorough=thorough)
            trials = plan.repeats * len(alike)
            requests += trials * len(sent)
            chars_in += trials * sum(read for read, _ in sent)
            chars_out += trials * sum(written for _, written in sent)
        ends.append((episodes, requests, round(chars_in / chars_per_token), round(chars_out / chars_per_token)))
    episode_span, request_span, tokens_in, tokens_out = (Span(*both) for both in zip(*ends, strict=True))
    cost = Span(*map(prices.cost, tokens_in, tokens_out)) if prices else None
    most = int(episode_span.high) * MAX_TURNS
    return Forecast(len(pairs), episode_span, request_span, most, tokens_in, tokens_out, cost)


def _one_trial(domain: Domain, pair: Pair, settings: Settings, *, thorough: bool) -> list[tuple[int, int]]:
    """For each request, the characters sent to the model and written by it."""
    sent = {}
    for condition in settings.plan.most_conditions(pair) if thorough else settings.plan.fixed_conditions(pair):
        session = Session(domain, pair, condition, settings.protocol)
        brief, reader = session.brief, Reader(pair)
        history: tuple[object, ...] = (len(brief.tools) if settings.share else condition,)
        size = len(brief.system + brief.request + json.dumps(brief.tools))
        for calls in _turns(reader, session, thorough=thorough):
            said = sum(len(json.dumps(call.model_dump())) for call in calls)
            sent[history] = size, said
            replies = session.play(move_of(*calls))
            reader.hear(replies)
            history += tuple(replies)
            size += said + sum(map(len, replies))
    return list(sent.values())


def _turns(reader: Reader, session: Session, *, thorough: bool) -> Iterator[list[Call]]:
    pair = session.pair
    may_look_up = thorough and pair.lookup.name in session.tools
    while (steps := reader.next_steps()) or may_look_up:
        if not steps:
            steps, may_look_up = [pair.lookup], False
        yield from [[step] for step in steps] if thorough else [steps]
    yield [pair.target]
