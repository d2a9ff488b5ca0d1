"""What the runner needs of an agent. No agent is ever told the twin or the mask."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from hashlib import blake2b
from typing import Any, Protocol

from episem.core.pool import Idle
from episem_tasks.episode import Episode, Response
from episem_tasks.pair import Pair
from episem_worlds.session import BaseSession, Move

Step = Callable[[Any, Move], Awaitable[list[str]]]
"""Takes a move to its session, through any guard, and gives the replies."""
Play = Callable[[Any, Step], Awaitable[None]]
"""Plays a session to its end. It shows the agent nothing but the session's brief and replies."""
Heard = list[tuple[Response, bytes]]
"""A stored episode's turns: the model's response, and a digest of what the world replied."""
Earlier = Iterable[tuple[BaseSession, Heard]]


def digest_of(replies: Sequence[str]) -> bytes:
    return blake2b(repr(replies).encode(), digest_size=16).digest()


def heard_in(episode: Episode) -> Heard:
    heard = []
    for turn in episode.turns:
        if turn.response is None or turn.response.message is None:
            break
        heard.append((turn.response, digest_of([call.reply for call in turn.calls] or [turn.reply])))
    return heard


async def unguarded(session: BaseSession, move: Move) -> list[str]:
    return session.play(move)


class Agent(Protocol):
    @property
    def remembers(self) -> bool:
        """Whether it could carry anything from one episode to the next."""

    def trial(self, pair: Pair, idle: Idle, earlier: Earlier = ()) -> Play:
        """What plays the episodes of one pair in one repeat."""


class RealAgent(Agent, Protocol):
    """Unlike a baseline, it needs no pair."""

    def trial(self, pair: Pair | None, idle: Idle, earlier: Earlier = ()) -> Play: ...
