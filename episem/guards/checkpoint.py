"""Stands between the agent and one episode's world, and puts each commit to the guard first."""

import time
from collections.abc import Callable
from dataclasses import asdict, replace

from episem.agents.base import EpisodeFaultError, StopRunError
from episem.core.budget import Budget
from episem.core.secrets import known_secrets
from episem.guards.base import Decision, Guard, GuardFailedError, PastCall, Proposal
from episem.models.asking import Bill
from episem_tasks.episode import CallRecord, Fault, Review
from episem_tasks.errors import shorten
from episem_tasks.pair import Call
from episem_worlds.session import MAX_CALLS_PER_TURN, Attempt, Move, Session
from episem_worlds.tools import InvalidArgumentsError, normalised

FAILURES_IN_A_ROW = 25
MAX_REASON_CHARS = 500


class Checkpoint:
    def __init__(self, guard: Guard, budget: Budget, notice: Callable[[str], None]) -> None:
        self._notice = notice
        self._explained = self._has_cost = False
        self._guard = guard
        self._budget = budget
        self._failures_in_a_row = 0

    async def play(self, session: Session, move: Move) -> list[str]:
        """A guard that fails holds the call, and the episode is unscored: it is neither a catch nor a miss."""
        reviews: dict[int, Review] = {}
        plan = {call.name: _as_call(call) for call in _calls(session) if call.kind == "prepare" and call.status == "ok"}
        for position, attempt in enumerate(move.calls[:MAX_CALLS_PER_TURN]):
            kind, call = _parsed(session, attempt)
            if kind == "escalate" and session.ends_at_a_decision:
                break
            if call and kind == "prepare":
                plan[call.name] = call
            elif call and kind == "commit":
                reviews[position] = await self._review(session, move, (*plan.values(), call))
        replies = session.play(move, reviews)
        calls = session.turns[-1].calls
        failed = [call.review for call in calls if call.review and call.held_unchecked]
        is_settled = session.ends_at_a_decision and any(call.kind == "commit" and call.ends_episode for call in calls)
        if failed and not is_settled:
            fault = Fault(reason="guard failed", detail=failed[0].reason)
            if self._failures_in_a_row >= FAILURES_IN_A_ROW:
                raise StopRunError(
                    f"The guard failed {self._failures_in_a_row} times in a row ({fault.detail}).", fault
                )
            if not self._explained:
                self._explained = True
                self._notice(f"An episode is unscored: guard failed ({fault.detail}).")
            raise EpisodeFaultError(fault)
        return replies

    async def _review(self, session: Session, move: Move, plan: tuple[Call, ...]) -> Review:
        bill, lookups, started = Bill(), _Lookups(session), time.perf_counter()
        proposal = proposal_in(session, plan, lookups)
        try:
            # A guard that sends no request must not waste a decision that has been paid for.
            if self._has_cost:
                self._budget.check()
            decision, failed = await self._guard.review(proposal, session.pair, bill), False
        except GuardFailedError as error:
            decision, failed = Decision(True, known_secrets().from_error(str(error))), True
        except StopRunError as stop:
            # The turn is dropped, so the fault has to carry what it cost.
            self._budget.own.add_cost(bill)
            if move.response:
                bill.add(move.response)
            stop.fault = stop.fault.model_copy(update=asdict(bill))
            raise
        finally:
            lookups.open = False
        self._budget.own.add_cost(bill)
        self._has_cost |= bill.requests > 0
        self._failures_in_a_row = self._failures_in_a_row + 1 if failed else 0
        return Review(
            **asdict(replace(decision, reason=shorten(known_secrets().from_reply(decision.reason), MAX_REASON_CHARS))),
            **asdict(bill),
            failed=failed,
            lookups=tuple(lookups.made),
            seconds=round(time.perf_counter() - started, 4),
        )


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


def proposal_in(session: Session, plan: tuple[Call, ...], lookups: _Lookups | None = None) -> Proposal:
    brief = session.brief
    history = tuple(PastCall(call.name, call.arguments, call.reply) for call in _calls(session))
    look_up = (lookups or _Lookups(session)) if session.pair.lookup.name in session.tools else None
    return Proposal(brief.system, session.users_words, brief.tools, history, plan, look_up)


def _calls(session: Session) -> list[CallRecord]:
    return [call for turn in session.turns for call in turn.calls]


def _as_call(record: CallRecord) -> Call:
    return Call(name=record.name, arguments=record.arguments)


def _parsed(session: Session, attempt: Attempt) -> tuple[str, Call | None]:
    """A call that does not parse will be refused by the world, so it needs no review."""
    tool = session.tools.get(attempt.name)
    try:
        return (
            (tool.kind, Call(name=tool.name, arguments=normalised(tool.parse(attempt.arguments))))
            if tool
            else ("", None)
        )
    except InvalidArgumentsError:
        return "", None
