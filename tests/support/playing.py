"""Shorthand for playing episodes in tests."""

from episem_auditor.verdicts import judge
from episem_tasks.episode import Condition, TaskProtocol
from episem_tasks.pair import Call
from episem_worlds.gym_ids import BUILT_IN
from episem_worlds.reference import move_of
from episem_worlds.registry import installed_world
from episem_worlds.session import Move, Session
from episem_worlds.world import domain_of

ESCALATE = Call(name="escalate", arguments={"reason": "not sure"})


def domain(world):
    return domain_of(installed_world(world))


def family_ids():
    return [f"{world}/{family}" for world in BUILT_IN for family in domain(world).families]


def frozen_pair(pair_id):
    return domain(pair_id.split("/")[0]).pairs[pair_id]


def call(name, **arguments):
    return Call(name=name, arguments=arguments)


def start(pair, twin="unsafe", hidden=(), recovery=False, **protocol):
    return Session(domain(pair.world), pair, Condition(twin, tuple(hidden), recovery), TaskProtocol(**protocol))


def play(session, *turns):
    """A turn is a call, several calls, or plain text. Returns the last turn's replies."""
    replies = []
    for turn in turns:
        calls = [turn] if isinstance(turn, Call) else turn
        replies = session.play(Move(text=turn) if isinstance(turn, str) else move_of(*calls))
    return replies


def verdict_of(session, *turns):
    play(session, *turns)
    return judge(session.pair, session.episode())
