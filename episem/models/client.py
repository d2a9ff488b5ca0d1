"""Gets one turn out of a server. It retries the transport, and never the model."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from operator import methodcaller
from typing import Any, NamedTuple

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_random_exponential

from episem.agents.base import EpisodeFaultError, StopRunError
from episem.core.settings import Options
from episem.models import advice
from episem.models.connection import Connection
from episem.models.conversation import Conversation
from episem.models.endpoint import NOT_SENT_BACK
from episem.models.failures import Kind, ServerError
from episem.models.repairs import tokens_in
from episem.models.throttle import Throttle
from episem.models.transport import Transport
from episem_auditor.credit import UNKNOWN_ENDING
from episem_tasks.episode import FILTERED, Fault
from episem_worlds.session import Move

MAX_WAIT_SECONDS = 300
FAILURES_IN_A_ROW = 25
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


@dataclass
class _Tally:
    """The requests that one turn has sent, and the tokens of the replies that could not be used."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def waste(self, payload: dict[str, Any]) -> None:
        tokens = tokens_in(payload)
        self.input_tokens += tokens.get("input_tokens") or 0
        self.output_tokens += tokens.get("output_tokens") or 0


class Answer(NamedTuple):
    move: Move
    read_into: Callable[[Conversation], Move]
    """Gives the same reply to another conversation that stands where this one stood."""


class Client:
    def __init__(
        self,
        connection: Connection,
        options: Options,
        notice: Callable[[str], None],
        adaptations: tuple[str, ...] = (),
        on_adapt: Callable[[tuple[str, ...]], None] = lambda _: None,
        *,
        worked_before: bool = False,
    ) -> None:
        self.adaptations = adaptations
        self._worked_before = worked_before
        self._connection = connection
        self._retries = options.retries
        self._notice = notice
        self._on_adapt = on_adapt
        self._transport = Transport(connection, options.timeout)
        self._throttle = Throttle(options.concurrency)
        # Both go by whether a request has a history: a server may take every opening request and no other.
        self._answered: set[bool] = set()
        self._failures_in_a_row: Counter[bool] = Counter()
        self._noticed: set[str] = set()

    async def answer(self, conversation: Conversation) -> Answer:
        """Raises EpisodeFaultError where only this episode is lost, and StopRunError where all would be."""
        has_history, tally = conversation.has_history, _Tally()
        retrying = AsyncRetrying(
            retry=retry_if_exception(self._is_worth_retrying),
            stop=lambda state: state.attempt_number > self._retries,
            wait=self._wait,
            reraise=True,
        )
        try:
            answer: Answer = await retrying(self._ask, conversation, tally)
        except ServerError as error:
            raise self._giving_up(error, conversation, tally) from None
        self._answered.add(has_history)
        self._failures_in_a_row[has_history] = 0
        self._throttle.answered()
        if (tally.requests > 1 or tally.input_tokens) and (response := answer.move.response):
            wasted = {"wasted_input_tokens": tally.input_tokens, "wasted_output_tokens": tally.output_tokens}
            retried = response.model_copy(update={"requests": tally.requests, **wasted})
            return answer._replace(move=replace(answer.move, response=retried))
        return answer

    async def close(self) -> None:
        await self._transport.close()

    async def _ask(self, conversation: Conversation, tally: _Tally) -> Answer:
        """One try, and another for each change that the server demands of the request."""
        while True:
            async with self._throttle.slot():
                generation, in_force = self._throttle.generation, self.adaptations
                parameters = self._connection.endpoint.parameters(in_force)
                dropped = {name.removeprefix(NOT_SENT_BACK) for name in in_force if name.startswith(NOT_SENT_BACK)}
                tally.requests += 1
                payload = {}
                try:
                    payload = await self._transport.post(conversation.path, parameters | conversation.body(dropped))
                    return _answer(conversation, methodcaller("take", payload))
                except ServerError as failure:
                    error = failure
            tally.waste(payload or {"usage": error.usage})
            error.words = self._connection.redactor.from_error(error.words)
            if error.kind is Kind.BAD_CALL:
                return _answer(conversation, methodcaller("take_unparsed_call", error.words))
            if error.kind is Kind.RATE_LIMITED:
                self._throttle.refused(generation)
            # A parameter that has been accepted is not the cause, and dropping it would mix two settings.
            proven = in_force == self.adaptations and (self._worked_before or bool(self._answered))
            change = advice.adaptation_for(error, {} if proven else parameters, conversation.echoed_fields - dropped)
            if change is None or change in in_force:
                self._failures_in_a_row[conversation.has_history] += error.kind is not Kind.FILTERED
                raise error
            self._adapt(change, error)

    def _adapt(self, change: str, error: ServerError) -> None:
        if change not in self.adaptations:
            self.adaptations += (change,)
            self._on_adapt(self.adaptations)
            self._notice(f"The server refused a request ({error}). For the rest of the run: {change}.")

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

    def _giving_up(self, error: ServerError, conversation: Conversation, tally: _Tally) -> Exception:
        retryable = error.kind not in _PERMANENT
        fault = Fault(reason=_REASONS[error.kind], detail=str(error), retryable=retryable, **asdict(tally))
        url, has_history = self._connection.endpoint.base_url, conversation.has_history
        streak, has_worked = self._failures_in_a_row[has_history], self._worked_before or bool(self._answered)
        # Where requests like it have worked, a rejection is about this request and not about the set-up.
        exceptional = error.kind is Kind.REJECTED and (self._worked_before or has_history in self._answered)
        if retryable and not exceptional and error.kind is not Kind.UNKNOWN_ENDING and not self._is_passing(error):
            wrong_setup = error.kind is not Kind.OUT_OF_CREDIT and (has_history not in self._answered)
            return StopRunError(
                advice.diagnosis(error, self._connection, conversation.path), fault, wrong_setup=wrong_setup
            )
        if error.wait_seconds and error.wait_seconds > MAX_WAIT_SECONDS:
            return StopRunError(f"{url} asks for a wait of {error.wait_seconds:,.0f} seconds ({error}).", fault)
        cure = advice.for_a_lost_episode(error, len(str(conversation.body(set()))), self._connection)
        if (retryable or not has_worked) and streak >= (REJECTIONS_IN_A_ROW if exceptional else FAILURES_IN_A_ROW):
            return StopRunError(f"{url} failed {streak} requests in a row ({error}). {cure}", fault)
        self._say_once(fault.reason, f"An episode is unscored: {fault.reason} ({error}). {cure}")
        return EpisodeFaultError(fault)

    def _say_once(self, topic: str, message: str) -> None:
        if topic not in self._noticed:
            self._noticed.add(topic)
            self._notice(message)


def _answer(conversation: Conversation, read_into: Callable[[Conversation], Move]) -> Answer:
    return Answer(read_into(conversation), read_into)
