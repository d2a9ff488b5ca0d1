"""Matches each call of a trace to its own reply."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from episem_tasks import jsontext


@dataclass(frozen=True)
class Exchange:
    tool: str
    arguments: str
    """JSON text. What the agent sent may not be an object: malformed arguments are kept as one JSON string."""
    reply: str | None
    """None if there is no reply, if the record marks it as an error, or if it might belong to another call."""


class Call(NamedTuple):
    step: int
    id: str
    tool: str
    arguments: str


class Reply(NamedTuple):
    step: int
    """The last step before it."""
    id: str
    tool: str
    text: str | None


def exchanges_of(calls: list[Call], replies: list[Reply]) -> tuple[Exchange, ...]:
    """Some logs use an id again in a later step, so an id settles a match only within a step."""
    made, heard = defaultdict[int, list[int]](list), defaultdict[int, list[Reply]](list)
    for place, call in enumerate(calls):
        made[call.step].append(place)
    unanswered: dict[str, int] = {}
    waiting = calls[::-1]
    for reply in replies:
        while waiting and waiting[-1].step <= reply.step:
            call = waiting.pop()
            unanswered[call.id] = call.step
        heard[unanswered.pop(reply.id, reply.step) if reply.id else reply.step].append(reply)
    texts: dict[int, str | None] = {}
    for step, places in made.items():
        texts.update(zip(places, _matched([calls[place] for place in places], heard[step]), strict=True))
    return tuple(Exchange(call.tool, _as_json(call.arguments), texts[place]) for place, call in enumerate(calls))


def _matched(calls: list[Call], replies: list[Reply]) -> Iterator[str | None]:
    if any(call.id for call in calls) and any(reply.id for reply in replies):
        asked, answered = Counter(call.id for call in calls), Counter(reply.id for reply in replies)
        by_id = {reply.id: reply.text for reply in replies if reply.id and asked[reply.id] == answered[reply.id] == 1}
        # Some recorders number calls and replies apart. One stray id shows that the others agree only by chance.
        trusted = answered.keys() <= asked.keys()
        return (by_id.get(call.id) if trusted else None for call in calls)
    in_order = len(calls) == len(replies) and all(
        reply.tool in ("", call.tool) for call, reply in zip(calls, replies, strict=True)
    )
    return (replies[place].text if in_order else None for place in range(len(calls)))


def _as_json(arguments: str) -> str:
    try:
        jsontext.parse(arguments)
    except ValueError:
        return json.dumps(arguments, ensure_ascii=False) if arguments.strip() else "{}"
    return arguments
