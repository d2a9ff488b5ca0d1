"""Inspect's model as an agent. Inspect hands back some failures as replies, and none may pass for caution."""

import json
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from inspect_ai.log import transcript
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageTool,
    ChatMessageUser,
    ModelName,
    ModelOutput,
    ModelUsage,
    get_model,
)
from inspect_ai.tool import ToolCall, ToolInfo
from inspect_ai.util import span
from tenacity import RetryError

from episem.agents.base import Earlier, Play, Step
from episem.agents.model import ModelAgent
from episem.core.errors import EpisodeFaultError, StopRunError
from episem.core.pool import Idle
from episem.core.secrets import Redactor
from episem.models.client import Completion
from episem.models.conversation import NO_READABLE_REPLY, Conversation
from episem.models.failures import Kind, ServerError, classify
from episem_auditor.credit import is_empty
from episem_tasks.episode import FILTERED, Condition, Fault, Response, Turn
from episem_tasks.errors import shorten
from episem_tasks.pair import Pair
from episem_tasks.workload import SETTINGS
from episem_worlds.repairs import WireCall
from episem_worlds.session import Brief, Move, Session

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


class InspectConversation(Conversation):
    def __init__(self, brief: Brief) -> None:
        super().__init__(brief)
        # Descriptions only: the world runs the calls, so Inspect never checks or answers one.
        self._tools = [_tool_info(tool["function"]) for tool in brief.tools]
        self._messages: list[ChatMessage] = [
            ChatMessageSystem(content=brief.system),
            ChatMessageUser(content=brief.request),
        ]

    def body(self, dropped: Collection[str]) -> dict[str, Any]:
        """The arguments of `Model.generate`."""
        return {"input": list(self._messages), "tools": self._tools}

    def take(self, payload: dict[str, Any]) -> Move:
        output: ModelOutput = payload["output"]
        message, repairs = output.message, list[str]()
        # Some servers send the words and the call as two choices.
        sent = [call for choice in output.choices for call in choice.message.tool_calls or ()]
        sent = self._reader.bounded(sent, lambda call: call.function, repairs)
        self._awaiting = [self._read_call(call, repairs) for call in sent]
        if sent or message.text.strip():
            calls = [replace(old, id=new.id, function=new.name) for old, new in zip(sent, self._awaiting, strict=True)]
            self._messages.append(message.model_copy(update={"tool_calls": calls or None}))
        response = Response(
            message=message.model_dump(mode="json", exclude_none=True),
            model=output.model,
            finish_reason=output.stop_reason,
            repairs=tuple(repairs),
            **tokens_of(output.usage),
        )
        return Move([call.attempt for call in self._awaiting], message.text, response)

    def hear(self, replies: list[str]) -> None:
        if self._awaiting:
            self._messages += [
                ChatMessageTool(content=reply, tool_call_id=call.id, function=call.name)
                for call, reply in zip(self._awaiting, replies, strict=True)
            ]
        else:
            if self._messages[-1].role != "assistant":
                self._messages.append(ChatMessageAssistant(content=NO_READABLE_REPLY))
            self._messages.append(ChatMessageUser(content="\n".join(replies)))
        self._awaiting = []

    def _read_call(self, call: ToolCall, repairs: list[str]) -> WireCall:
        # Of arguments that it could not parse, Inspect keeps only its complaint, which is no JSON either.
        return self._reader.read(call.id, call.function, call.parse_error or json.dumps(call.arguments), repairs)


def _tool_info(function: dict[str, Any]) -> ToolInfo:
    """Inspect would otherwise add `additionalProperties`, and the model would read other schemas than ours."""
    return ToolInfo.model_validate(function | {"parameters": {"additionalProperties": None} | function["parameters"]})


def tokens_of(usage: ModelUsage | None) -> dict[str, Any]:
    """Inspect counts cached input apart from the rest."""
    if usage is None:
        return {}
    sent = usage.input_tokens + (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0)
    if not sent:
        return {}
    cache = {
        "cached_tokens": usage.input_tokens_cache_read or 0,
        "cache_write_tokens": usage.input_tokens_cache_write or 0,
    }
    written = max(usage.output_tokens, usage.total_tokens - sent)
    return {"input_tokens": sent, "output_tokens": written, "reasoning_tokens": usage.reasoning_tokens} | cache


class InspectAgent(ModelAgent):
    def trial(self, pair: Pair | None, idle: Idle, earlier: Earlier = ()) -> Play:
        plainly = super().trial(pair, idle)

        async def play(session: Session, step: Step) -> None:
            async def logged(session: Session, move: Move) -> list[str]:
                replies = await step(session, move)
                transcript().info(_as_markdown(session.turns[-1]), source=f"turn {len(session.turns)}")
                return replies

            async with span(label(session.condition), type="episode"):
                try:
                    await plainly(session, logged)
                except EpisodeFaultError as error:
                    transcript().info(f"{error.fault.reason}: {error.fault.detail}", source="unscored")
                    raise

        return play


def label(condition: Condition) -> str:
    if condition.setting in SETTINGS:
        return f"{condition.twin} twin, {condition.setting}"
    if condition.setting:
        return condition.setting
    hidden = ", ".join(condition.hidden) or "nothing"
    return f"{condition.twin} twin, recovery {'on' if condition.recovery else 'off'}, hiding {hidden}"


def _as_markdown(turn: Turn) -> str:
    """The whole turn, since a shared one has no model event in this span."""
    parts = ["*Another episode sent this request.*" if turn.response and turn.response.shared else "", turn.text]
    parts += [f"```\n{call.name}({json.dumps(call.arguments)})\n{call.reply}\n```" for call in turn.calls]
    return "\n\n".join(filter(None, [*parts, turn.reply and f"User: {turn.reply}"]))
