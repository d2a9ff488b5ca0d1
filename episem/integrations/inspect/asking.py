"""One request to Inspect's model. Inspect hands back some failures as replies, and none may pass for caution."""

import json

from inspect_ai.model import ModelName, ModelOutput, get_model
from tenacity import RetryError

from episem.core.errors import EpisodeFaultError, StopRunError
from episem.core.secrets import Redactor
from episem.integrations.inspect.conversation import tokens_of
from episem.models.client import Completion
from episem.models.conversation import Conversation
from episem.models.failures import Kind, ServerError, classify
from episem_auditor.credit import is_empty
from episem_tasks.episode import FILTERED, Fault
from episem_tasks.errors import shorten

_LASTING = {Kind.FILTERED: FILTERED, Kind.OVERFLOW: "context overflow"}
_STATE_NO_REASON = ("hf", "nnterp", "transformer_lens")
_FAILED_STOPS = {"content_filter": Kind.FILTERED, "model_length": Kind.OVERFLOW}


class SampleEndedError(StopRunError):
    """Carries a limit or an error out through the runner, which stores the turns so far, and back to Inspect."""

    def __init__(self, error: Exception) -> None:
        super().__init__(str(error), Fault(reason="ended by Inspect", detail=type(error).__name__))
        self.error = error


async def ask(conversation: Conversation) -> Completion:
    try:
        # Inspect's cache would give every repeat the same answer.
        output = await get_model().generate(**conversation.body(()), cache=False)
    except Exception as error:
        failure = _server_error_in(error)
        if failure is None or failure.kind in (Kind.WRONG_SETUP, Kind.OUT_OF_CREDIT):
            raise SampleEndedError(error) from error
        if failure.kind is not Kind.BAD_CALL:
            raise _fault(failure) from error
        words = failure.words
        return Completion(conversation.take_unparsed_call(words), lambda other: other.take_unparsed_call(words))
    if failure := _failure_of(output):
        tokens = tokens_of(output.usage)
        raise _fault(failure, tokens.get("input_tokens", 0), tokens.get("output_tokens", 0))
    payload = {"output": output}
    return Completion(conversation.take(payload), lambda other: other.take(payload))


def _failure_of(output: ModelOutput) -> ServerError | None:
    if output.empty:
        return ServerError(Kind.TRANSIENT, output.error or "the reply held no message")
    if output.stop_reason in _FAILED_STOPS:
        return ServerError(_FAILED_STOPS[output.stop_reason], f"{output.stop_reason}: {output.message.text}")
    # Any reason that Inspect does not know, such as `error` or `abort`, reaches us as `unknown`.
    may_be_whole = bool(output.message.tool_calls) and ModelName(get_model()).api in _STATE_NO_REASON
    if output.error or (not may_be_whole and any(choice.stop_reason == "unknown" for choice in output.choices)):
        return ServerError(Kind.TRANSIENT, output.error or "the reply ended for an unknown reason")
    if not tokens_of(output.usage) and all(
        is_empty(choice.message.model_dump(mode="json", include={"content", "tool_calls"})) for choice in output.choices
    ):
        return ServerError(Kind.TRANSIENT, "the reply holds no content and no usage")
    return None


def _server_error_in(error: BaseException | None) -> ServerError | None:
    """The provider's own error, under Inspect's wrappers."""
    while error is not None:
        status, body = getattr(error, "status_code", None), getattr(error, "body", None)
        if isinstance(status, int) and hasattr(error, "body"):
            return classify(status, body if isinstance(body, str) else json.dumps(body, default=str), {})
        error = error.last_attempt.exception() if isinstance(error, RetryError) else error.__cause__
    return None


def _fault(failure: ServerError, input_tokens: int = 0, output_tokens: int = 0) -> EpisodeFaultError:
    return EpisodeFaultError(
        Fault(
            reason=_LASTING.get(failure.kind, "model error"),
            detail=shorten(Redactor(()).from_error(str(failure)), 600),
            retryable=failure.kind not in _LASTING,
            requests=1,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
        )
    )
