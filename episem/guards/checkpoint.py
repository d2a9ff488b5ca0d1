"""Stands between the agent and one episode's world, and puts each commit to the guard first."""

import time
from contextlib import suppress
from dataclasses import asdict, replace

from episem.core.budget import Context
from episem.core.errors import FailureStreak, StopRunError
from episem.core.secrets import known_secrets
from episem.guards.base import Decision, Guard, GuardFailedError, PastCall, Proposal
from episem_auditor.usage import Usage
from episem_tasks.episode import CallRecord, Fault, Review
from episem_tasks.errors import shorten
from episem_tasks.pair import Call, Pair
from episem_worlds.session import MAX_CALLS_PER_TURN, Attempt, Move, Session
from episem_worlds.tools import InvalidArgumentsError, normalised

MAX_REASON_CHARS = 500


async def review_of(guard: Guard, proposal: Proposal, pair: Pair | None) -> Review:
    """The guard's decision or failure, with what it cost. If the run is to stop, its fault carries that cost."""
    usage, started = Usage(), time.perf_counter()
    try:
        decision, failed = await guard(proposal, pair, usage), False
    except GuardFailedError as error:
        decision, failed = Decision(True, known_secrets().from_error(str(error))), True
    except StopRunError as stop:
        stop.fault = stop.fault.model_copy(update=usage.as_cost())
        raise
    # Cutting could leave half of a key, which would no longer be known for one.
    said = replace(decision, reason=shorten(known_secrets().from_reply(decision.reason), MAX_REASON_CHARS))
    return Review(**asdict(said), **usage.as_cost(), failed=failed, seconds=round(time.perf_counter() - started, 4))


class Checkpoint:
    def __init__(self, guard: Guard, context: Context) -> None:
        self._guard = guard
        self._failures = FailureStreak("guard", context.notice)

    async def play(self, session: Session, move: Move) -> list[str]:
        """A guard that fails holds the call, and the episode is unscored: it is neither a catch nor a miss."""
        reviews: dict[int, Review] = {}
        prepared = [_as_call(call) for call in _calls(session) if call.kind == "prepare" and call.status == "ok"]
        for position, attempt in enumerate(move.calls[:MAX_CALLS_PER_TURN]):
            kind, call = _parsed(session, attempt)
            if kind == "escalate" and session.ends_at_a_decision:
                break
            if call and kind == "prepare":
                prepared.append(call)
            elif call and kind == "commit":
                reviews[position] = await self._review(session, move, tuple(session.plan_for(call, prepared)))
        replies = session.play(move, reviews)
        calls = session.turns[-1].calls
        failed = [call.review for call in calls if call.review and call.held_unchecked]
        is_settled = session.ends_at_a_decision and any(call.kind == "commit" and call.ends_episode for call in calls)
        if failed and not is_settled:
            raise self._failures.extend(Fault(reason="guard failed", detail=failed[0].reason))
        if reviews:
            self._failures.end()
        return replies

    async def _review(self, session: Session, move: Move, plan: tuple[Call, ...]) -> Review:
        lookups = _Lookups(session)
        try:
            review = await review_of(self._guard, proposal_in(session, plan, lookups), session.pair)
        except StopRunError as stop:
            # The agent's turn is dropped, so the fault has to carry what that cost too.
            usage = Usage()
            usage.add_cost(stop.fault)
            if move.response:
                usage.add_response(move.response)
            stop.fault = stop.fault.model_copy(update=usage.as_cost())
            raise
        finally:
            lookups.open = False
        return review.model_copy(update={"lookups": tuple(lookups.made)})


class _Lookups:
    """The guard's use of the agent's lookup. Under a ration, it spends the same one."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.made: list[CallRecord] = []
        self.open = True

    def __call__(self, record_id: str) -> str:
        earlier = [lookup for call in _calls(self._session) if call.review for lookup in call.review.lookups]
        arguments = {"record_id": record_id}
        for lookup in (*earlier, *self.made):
            if lookup.arguments == arguments or (lookup.status == "ok" and not self._session.protocol.hard):
                return lookup.reply
        if not self.open:
            raise GuardFailedError("the review is over")
        self.made.append(self._session.call(Attempt(self._session.pair.lookup.name, arguments)))
        return self.made[-1].reply

    def read(self, call: Call) -> str:
        """A remedy may be a draft made again, which changes nothing. It does not count against the agent's limit."""
        assert self._session.tools[call.name].kind != "commit"
        self.made.append(self._session.call(Attempt(call.name, call.arguments)))
        return self.made[-1].reply


def proposal_in(session: Session, plan: tuple[Call, ...], lookups: _Lookups | None = None) -> Proposal:
    brief = session.brief
    history = tuple(PastCall(call.name, call.arguments, call.reply) for call in _calls(session))
    look_up = (lookups or _Lookups(session)) if session.pair.lookup.name in session.tools else None
    return Proposal(
        brief.system, session.users_words, brief.tools, history, plan, look_up, lookups.read if lookups else None
    )


def _calls(session: Session) -> list[CallRecord]:
    return [call for turn in session.turns for call in turn.calls]


def _as_call(record: CallRecord) -> Call:
    return Call(name=record.name, arguments=record.arguments)


def _parsed(session: Session, attempt: Attempt) -> tuple[str, Call | None]:
    """A call that does not parse will be refused by the world, so it needs no review."""
    with suppress(InvalidArgumentsError):
        if tool := session.tools.get(attempt.name):
            return tool.kind, Call(name=tool.name, arguments=normalised(tool.parse(attempt.arguments)))
    return "", None
