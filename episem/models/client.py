"""Gets one turn out of a server. It retries the transport, and never the model."""

import asyncio
import marshal
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from operator import methodcaller
from typing import Any, NamedTuple

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_random_exponential

from episem.core.budget import Context
from episem.core.errors import FAILURES_IN_A_ROW, EpisodeFaultError, StopRunError
from episem.models import advice
from episem.models.chat import Chat
from episem.models.connection import Connection
from episem.models.conversation import Conversation, tokens_in
from episem.models.endpoint import EMPTY_CONTENT, NOT_SENT_BACK, Endpoint
from episem.models.failures import Kind, ServerError
from episem.models.gemini import Gemini
from episem.models.messages import Messages
from episem.models.prompted import Prompted
from episem.models.responses import Responses
from episem.models.structured import Shape, UnreadableError, read_answer
from episem.models.throttle import Throttle
from episem.models.transport import LeanTransport, Transport
from episem_auditor.credit import UNKNOWN_ENDING
from episem_auditor.plain_words import was_cut_off
from episem_auditor.usage import Usage
from episem_tasks.episode import FILTERED, Cost, Fault, Response, Turn
from episem_worlds.session import Brief, Move

APIS: dict[str, Callable[[Brief], Conversation]] = {
    "chat": Chat,
    "responses": Responses,
    "anthropic": Messages,
    "gemini": Gemini,
}

MAX_WAIT_SECONDS = 300
# More than one pair has episodes, so that a pair which the server will not take stops nothing.
REJECTIONS_IN_A_ROW = 100
BACKOFF = wait_random_exponential(multiplier=0.25, max=8)
# Long enough, over the default retries, to outlast a limit that is counted by the minute.
RATE_LIMIT_BACKOFF = wait_random_exponential(multiplier=0.5, max=40)

_SHORT_WAIT_SECONDS = 5
_PERMANENT = (Kind.FILTERED, Kind.OVERFLOW)
_REASONS = {
    Kind.TRANSIENT: "server error",
    Kind.RATE_LIMITED: "rate limit",
    Kind.UNREACHABLE: "server unreachable",
    Kind.OUT_OF_CREDIT: "out of credit",
    Kind.WRONG_SETUP: "wrong set-up",
    Kind.REJECTED: "request rejected",
    Kind.FILTERED: FILTERED,
    Kind.UNKNOWN_ENDING: UNKNOWN_ENDING,
    Kind.OVERFLOW: "context overflow",
}


def open_conversation(endpoint: Endpoint, brief: Brief) -> Conversation:
    api = APIS[endpoint.api]
    return Prompted(brief, api) if endpoint.tool_mode == "prompt" else api(brief)


def _transport_for(connection: Connection, context: Context) -> Transport:
    if not connection.uses_an_sdk:
        return LeanTransport(connection, context)
    from episem.models.sdks import SDKS

    return SDKS[connection.endpoint.api](connection, context)


class Completion(NamedTuple):
    move: Move
    read_into: Callable[[Conversation], Move]
    """Gives the same reply to another conversation that stands where this one stood."""


class Client:
    """Make it inside the event loop. Every request is checked against the budget and charged to it."""

    def __init__(self, connection: Connection, context: Context, *, worked_before: bool = False) -> None:
        connection.require_key()
        self.adaptations = () if connection.role else context.adaptations
        self._worked_before = worked_before
        self._connection = connection
        self._context = context
        self._retries = context.limits.retries
        self._transport = _transport_for(connection, context)
        self._streams = connection.uses_an_sdk if context.limits.stream is None else context.limits.stream
        self._may_stream = True
        self._parameters = cache(connection.endpoint.parameters)
        self._turns = asyncio.Semaphore(context.limits.concurrency)
        self._throttle = Throttle(context.limits.concurrency)
        # Both go by whether a request has a history: a server may take every opening request and no other.
        self._answered: set[bool] = set()
        self._failures_in_a_row: Counter[bool] = Counter()
        self._noticed: set[str] = set()

    async def complete(self, conversation: Conversation) -> Completion:
        """Raises EpisodeFaultError where only this turn is lost, and StopRunError where all would be."""
        has_history, wasted = conversation.has_history, list[Cost]()
        try:
            async with self._turns:
                completion = await self._with_retries(conversation, wasted)
        except (ServerError, StopRunError) as error:
            failure = self._giving_up(error, conversation) if isinstance(error, ServerError) else error
            failure.fault = failure.fault.model_copy(update=_total(wasted))
            raise failure from None
        self._answered.add(has_history)
        self._failures_in_a_row[has_history] = 0
        self._throttle.answered()
        if wasted and (response := completion.move.response):
            lost = _total(wasted)
            tries = {f"wasted_{name}": lost.pop(name) for name in ("input_tokens", "output_tokens")}
            tries |= {name: getattr(response, name) + more for name, more in lost.items()}
            return completion._replace(move=replace(completion.move, response=response.model_copy(update=tries)))
        return completion

    async def ask(self, system: str, question: str, shape: type[Shape], usage: Usage) -> Shape:
        """One question with no tools, whose cost is added to `usage`. It may also raise UnreadableError."""
        try:
            move = (await self.complete(APIS[self._connection.endpoint.api](Brief(system, question, [])))).move
        except (EpisodeFaultError, StopRunError) as error:
            usage.add_cost(error.fault)
            raise
        if move.response:
            usage.add_response(move.response)
        if was_cut_off(Turn(response=move.response)):
            raise UnreadableError("the answer was cut off at a length limit")
        return read_answer(move.text, shape)

    async def _with_retries(self, conversation: Conversation, wasted: list[Cost]) -> Completion:
        """Setting the retries up costs a tenth of a request's CPU, so that waits for the first failure."""
        try:
            return await self._try(conversation, wasted)
        except ServerError as error:
            first = [error]

        async def again() -> Completion:
            if first:
                raise first.pop()
            return await self._try(conversation, wasted)

        retrying = AsyncRetrying(
            retry=retry_if_exception(self._is_worth_retrying),
            stop=lambda state: state.attempt_number > self._retries,
            wait=self._wait,
            reraise=True,
        )
        completion: Completion = await retrying(again)
        return completion

    async def _try(self, conversation: Conversation, wasted: list[Cost]) -> Completion:
        """One try, and another for each change that the server demands of the request."""
        budget = self._context.budget
        while True:
            async with self._throttle.slot():
                # Last of all, so that only requests in flight can pass it.
                budget.check()
                generation, in_force = self._throttle.generation, self.adaptations
                parameters = self._parameters(in_force)
                dropped = {
                    name.removeprefix(NOT_SENT_BACK)
                    for name in in_force
                    if name.startswith((NOT_SENT_BACK, EMPTY_CONTENT))
                }
                payload, streamed = {}, self._streams
                try:
                    body = parameters | conversation.body(dropped)
                    payload = await self._transport.post(conversation.path, body, stream=streamed)
                    return self._taken(conversation, payload)
                except ServerError as failure:
                    error = failure
            billed = tokens_in(payload or {"usage": error.usage})
            tokens = {name: billed.get(name) or 0 for name in Cost.model_fields if name != "requests"}
            error.words = self._connection.redactor.from_error(error.words)
            if error.kind is Kind.BAD_CALL:
                # It is still the model's turn, and is counted as one.
                return self._charged(conversation, methodcaller("take_unparsed_call", error.words, **billed))
            wasted.append(Cost(requests=1, **tokens))
            budget.own.add_cost(wasted[-1])
            if error.kind is Kind.RATE_LIMITED:
                self._throttle.refused(generation)
            if self._switched_streaming(error, streamed):
                continue
            # A parameter that has been accepted is not the cause, and dropping it would mix two settings.
            proven = in_force == self.adaptations and (self._worked_before or bool(self._answered))
            change = advice.adaptation_for(error, {} if proven else parameters, conversation, dropped)
            if change is None or change in in_force:
                self._failures_in_a_row[conversation.has_history] += error.kind is not Kind.FILTERED
                raise error
            self._adapt(change, error)

    def _taken(self, conversation: Conversation, payload: dict[str, Any]) -> Completion:
        move = conversation.take(payload)
        response = move.response
        assert response
        self._context.budget.own.add_response(response)
        # It is kept until the trial ends, and as bytes takes a fifth of the room.
        return Completion(
            move, partial(_take_again, marshal.dumps((response.message, response.model, response.finish_reason)))
        )

    def _charged(self, conversation: Conversation, read_into: Callable[[Conversation], Move]) -> Completion:
        move = read_into(conversation)
        if move.response:
            self._context.budget.own.add_response(move.response)
        return Completion(move, read_into)

    def _switched_streaming(self, error: ServerError, streamed: bool) -> bool:
        """Gives whether to send the request again at once."""
        if self._context.limits.stream is not None:
            return False
        if streamed and advice.refuses_to_stream(error):
            self._streams = self._may_stream = False
            self._say_once("whole", f"The server will not stream ({error}). Replies now come in one piece.")
            return True
        if error.timed_out and self._may_stream and not self._streams:
            self._streams = True
            self._say_once("streamed", "A reply timed out. Replies are now streamed, so that a long one can finish.")
        return False

    def _adapt(self, change: str, error: ServerError) -> None:
        if change not in self.adaptations:
            self.adaptations += (change,)
            if not self._connection.role:
                self._context.on_adapt(self.adaptations)
            self._say_once(change, f"The server refused a request ({error}). For the rest of the run: {change}.")

    def _is_passing(self, error: ServerError) -> bool:
        """A server that has answered before and cannot be reached now is probably restarting."""
        return error.kind in (Kind.TRANSIENT, Kind.RATE_LIMITED) or (
            error.kind is Kind.UNREACHABLE and bool(self._answered)
        )

    def _is_worth_retrying(self, error: BaseException) -> bool:
        return (
            isinstance(error, ServerError) and self._is_passing(error) and (error.wait_seconds or 0) <= MAX_WAIT_SECONDS
        )

    def _wait(self, state: RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        assert isinstance(error, ServerError)
        if error.wait_seconds is None:
            seconds = (RATE_LIMIT_BACKOFF if error.kind is Kind.RATE_LIMITED else BACKOFF)(state)
        else:
            # Jitter here too, or every request would come back in the same instant.
            seconds = error.wait_seconds + BACKOFF(state) / 8
        if state.attempt_number <= self._retries:
            if error.kind is Kind.RATE_LIMITED:
                self._say_once(
                    f"wait {round(seconds / _SHORT_WAIT_SECONDS)}",
                    f"Rate limited: waiting {seconds:.1f} s, and sending at most {self._throttle.limit} at once.",
                )
            else:
                self._say_once(f"retry {error.status}", f"A request failed ({error}). Retrying.")
        return seconds

    def _giving_up(self, error: ServerError, conversation: Conversation) -> EpisodeFaultError | StopRunError:
        retryable = error.kind not in _PERMANENT
        fault = Fault(reason=_REASONS[error.kind], detail=str(error), retryable=retryable)
        url, about, has_history = self._connection.endpoint.base_url, self._connection.about, conversation.has_history
        streak, has_worked = self._failures_in_a_row[has_history], self._worked_before or bool(self._answered)
        # Where requests like it have worked, a rejection is about this request and not about the set-up.
        exceptional = error.kind is Kind.REJECTED and (self._worked_before or has_history in self._answered)
        if retryable and not exceptional and error.kind is not Kind.UNKNOWN_ENDING and not self._is_passing(error):
            wrong_setup = error.kind is not Kind.OUT_OF_CREDIT and (has_history not in self._answered)
            return StopRunError(
                about(advice.diagnosis(error, self._connection, conversation.path)), fault, wrong_setup=wrong_setup
            )
        if error.wait_seconds and error.wait_seconds > MAX_WAIT_SECONDS:
            return StopRunError(about(f"{url} asks for a wait of {error.wait_seconds:,.0f} seconds ({error})."), fault)
        cure = advice.for_a_lost_episode(error, len(str(conversation.body(set()))), self._connection)
        if (retryable or not has_worked) and streak >= (REJECTIONS_IN_A_ROW if exceptional else FAILURES_IN_A_ROW):
            return StopRunError(about(f"{url} failed {streak} requests in a row ({error}). {cure}"), fault)
        loss = "A question went unanswered" if self._connection.role else "An episode is unscored"
        self._say_once(fault.reason, f"{loss}: {fault.reason} ({error}). {cure}")
        return EpisodeFaultError(fault)

    def _say_once(self, topic: str, message: str) -> None:
        if topic not in self._noticed:
            self._noticed.add(topic)
            self._context.notice(self._connection.about(message))


def _take_again(packed: bytes, conversation: Conversation) -> Move:
    message, model, finish_reason = marshal.loads(packed)
    return conversation.take_stored(Response(message=message, model=model, finish_reason=finish_reason))


def _total(costs: list[Cost]) -> dict[str, int]:
    return {name: sum(getattr(cost, name) for cost in costs) for name in Cost.model_fields}
