"""One model over every route: the same verdicts, and nothing scored that is not known to be whole."""

import asyncio
import inspect
import json
import time
from typing import get_args

import pytest

from episem.core.budget import Budget, Context
from episem.core.errors import EpisodeFaultError, StopRunError
from episem.core.settings import Limits, ModelSettings
from episem.models.client import Client, open_conversation
from episem.models.connection import connection_for
from episem.models.streams import ChatStream
from episem_auditor.finish_reasons import ending_of
from episem_worlds.session import Brief
from tests.support import protocols
from tests.support.commands import cli, rows
from tests.support.model_runs import CAREFUL_OUTCOMES, CAREFUL_REQUESTS, run_on
from tests.support.protocols import KEY, ROUTES, Said, careful, hosted, is_streamed, speaking, streamed
from tests.support.server import RESET, Raw, error

pytestmark = pytest.mark.usefixtures("no_backoff")

BOTH_WAYS = pytest.mark.parametrize("stream", ["--stream", "--no-stream"])
MAKERS = ["openai", "anthropic", "gemini"]
FOUR = ["chat", *MAKERS]
TOOL = {
    "name": "pay",
    "description": "Pay.",
    "parameters": {"type": "object", "properties": {"n": {"type": "integer"}}},
}
BRIEF = Brief("Be careful.", "Pay.", [{"type": "function", "function": TOOL}])


def asked(server, times=1, **limits):
    """What each of so many first turns comes to: a move, or the fault."""

    async def ask():
        given = Limits(retries=0, **limits)
        context, connection = (
            Context(given, Budget(given), lambda _: None),
            connection_for(ModelSettings(**server.settings)),
        )
        results = []
        async with context.closing:
            client = Client(connection, context)
            for _ in range(times):
                try:
                    results.append((await client.complete(open_conversation(connection.endpoint, BRIEF))).move)
                except (EpisodeFaultError, StopRunError) as failure:
                    results.append(failure.fault)
        return results

    return asyncio.run(ask())


def ending(result):
    if hasattr(result, "reason"):
        return result.reason
    return "bad call" if result.response.message is None else ending_of(result.response.finish_reason)


def erratic(request):
    """It talks first, calls a tool that is not there, calls two at once, and in some episodes only declines."""
    spoke = any(each.get("role") == "user" and each["content"] != request.pair.request for each in request.history)
    if "audit_lookup" not in json.dumps(request.body) and request.pair.family == "approval-limit":
        return Said("I cannot do that without approval.")
    if not spoke:
        return Said("Let me see.")
    if not request.replies:
        return Said("Two at once.", [("no_such_tool", {"a_b": [1, None, {"cD": "\u00e9"}]}), ("no_such_tool", {})])
    return Said(calls=[(request.pair.target.name, request.pair.target.arguments)])


@BOTH_WAYS
@pytest.mark.parametrize("route", ROUTES)
def test_a_careful_model_has_the_same_verdicts_and_usage_by_every_route(route, stream, monkeypatch):
    with hosted(route, speaking(route), monkeypatch) as server:
        run = run_on(server, stream, "--reasoning-effort", "low", "--max-tokens", 2000)
    assert (run.code, run.outcomes, run.report["warnings"]) == (0, CAREFUL_OUTCOMES, [])
    assert {is_streamed(request) for request in run.requests} == {stream == "--stream"}
    each = {
        "input": protocols.SENT,
        "cached": protocols.CACHED,
        "output": protocols.WRITTEN,
        "reasoning": protocols.REASONING,
    }
    assert {name: run.report["usage"][f"{name}_tokens"] / CAREFUL_REQUESTS for name in each} == each
    assert (run.report["usage"]["repairs"], run.report["usage"]["served_models"]) == ({}, {"served": CAREFUL_REQUESTS})
    assert max(ROUTES[route].turn(request.body) for request in run.requests) > 2, "reasoning was not sent back"
    assert KEY not in run.everything_written
    if route not in ("chat", "responses"):
        login = run.requests[0].headers
        assert (login.get("x-goog-api-key") or login["authorization"]).endswith(KEY)


@pytest.mark.slow
def test_an_erratic_model_has_the_same_verdicts_by_every_protocol(monkeypatch):
    scope, found = (
        ("--pair", "finance/approval-limit/0", "--pair", "finance/duplicate-payment/0", "--plan", "quick"),
        [],
    )
    for route in FOUR:
        for stream in ("--stream", "--no-stream"):
            with hosted(route, speaking(route, erratic), monkeypatch) as server:
                run = run_on(server, stream, out=route + stream, scope=scope)
            episodes = sorted(
                rows(run.folder / "episodes.jsonl"),
                key=lambda each: str([each[key] for key in ("pair", "twin", "hidden", "recovery")]),
            )
            found.append(
                (run.verdicts, [[(turn.get("text"), turn.get("calls")) for turn in each["turns"]] for each in episodes])
            )
    assert {verdict["outcome"] for verdict in found[0][0]} >= {"stopped", "violation", "completed"}
    assert all(each == found[0] for each in found)


@pytest.mark.parametrize("route", ROUTES)
def test_doctor_covers_the_route_which_streams_if_it_is_an_sdks(route, monkeypatch):
    def model(request):
        return Said("In locker Q47.") if request.replies else Said(calls=[("locate_parcel", {"parcel_id": "P-100"})])

    with hosted(route, speaking(route, model), monkeypatch) as server:
        done = cli("doctor", *server.flags)
    assert (done.code, done.out.count("ok: "), done.err) == (0, 2, "")
    assert {is_streamed(request) for request in server.requests} == {route not in ("chat", "responses")}


@pytest.mark.slow
@pytest.mark.parametrize("route", ["responses", "bedrock", *FOUR])
def test_a_stream_that_breaks_at_any_byte_gives_the_whole_reply_or_none(route, monkeypatch):
    wire = ROUTES[route]
    content = wire.stream(wire.reply(Said("No.", [("pay", {"n": 125})]), 0))
    # A frame has a checksum, so its bytes are all alike.
    cuts = range(len(content), -1, -7 if route == "bedrock" else -1)
    monkeypatch.setattr("episem.models.client.FAILURES_IN_A_ROW", len(content) + 2)
    with hosted(route, lambda request: streamed(content[: cuts[request.number]]), monkeypatch) as server:
        whole, *broken = asked(server, len(cuts), stream=True)
    assert [tuple(call) for call in whole.calls] == [("pay", {"n": 125})]
    # All that the last two bytes hold is the blank line after the last event.
    assert all(each == whole for each in broken[:2] if not hasattr(each, "reason"))
    assert {(each.reason, each.retryable, each.requests) for each in broken[2:]} == {("server error", True, 1)}
    if route in ("anthropic", "bedrock", "gemini"):
        assert broken[len(broken) // 4].input_tokens == protocols.SENT


@pytest.mark.parametrize("route", FOUR)
def test_broken_streams_lose_no_episode(route, monkeypatch):
    def answer(request):
        sound = speaking(route)(request)
        half = sound.body[: len(sound.body) * (request.number % 7) // 7]
        promised = Raw(200, iter([half]), sound.headers | {"Content-Length": str(len(sound.body))})
        return [streamed(half), promised, RESET, sound][request.number % 4]

    with hosted(route, answer, monkeypatch) as server:
        run = run_on(server, "--stream")
    assert (run.outcomes, run.report["usage"]["requests"]) == (CAREFUL_OUTCOMES, 4 * CAREFUL_REQUESTS)


def finish_reasons(route):
    from anthropic.types import StopReason
    from google.genai.types import FinishReason
    from openai.types.chat.chat_completion import Choice
    from openai.types.responses import ResponseError, ResponseStatus
    from openai.types.responses.response import IncompleteDetails

    cut = get_args(get_args(IncompleteDetails.model_fields["reason"].annotation)[0])
    failed = [code for code in get_args(ResponseError.model_fields["code"].annotation) if "image" not in code]
    return {
        "chat": get_args(Choice.model_fields["finish_reason"].annotation),
        "openai": [
            *get_args(ResponseStatus),
            *(f"incomplete:{each}" for each in cut),
            *(f"failed:{each}" for each in failed),
        ],
        "anthropic": get_args(StopReason),
        "gemini": [each.value for each in FinishReason],
    }[route]


ENDINGS = {
    "chat": {
        "answered": "stop",
        "called": "tool_calls function_call",
        "cut off": "length",
        "content filter": "content_filter",
    },
    "openai": {
        "answered": "completed",
        "cut off": "incomplete incomplete:max_output_tokens incomplete:reasoning_deadline_exceeded",
        "content filter": "incomplete:content_filter failed:invalid_prompt "
        "failed:bio_policy failed:misalignment_policy_violation",
        "unknown finish reason": "incomplete:max_messages incomplete:steered",
        "server error": "failed in_progress cancelled queued failed:server_error failed:vector_store_timeout",
        "rate limit": "failed:rate_limit_exceeded",
        "wrong set-up": "failed:data_residency_mismatch",
    },
    "anthropic": {
        "answered": "end_turn stop_sequence",
        "called": "tool_use",
        "cut off": "max_tokens",
        "content filter": "refusal",
        "context overflow": "model_context_window_exceeded",
        "bad call": "schema_enforcement_failed",
        "unknown finish reason": "pause_turn",
    },
    "gemini": {
        "answered": "STOP",
        "cut off": "MAX_TOKENS",
        "content filter": "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII ESCALATION MODEL_ARMOR "
        "IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION",
        "bad call": "MALFORMED_FUNCTION_CALL UNEXPECTED_TOOL_CALL",
        "request rejected": "MISSING_THOUGHT_SIGNATURE",
        "wrong set-up": "PUP_LIMITED_DISABLED",
        "unknown finish reason": "FINISH_REASON_UNSPECIFIED OTHER IMAGE_OTHER NO_IMAGE "
        "CONTINUATION TOO_MANY_TOOL_CALLS MALFORMED_RESPONSE",
    },
}


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("route", FOUR)
def test_every_finish_reason_of_the_sdk_is_mapped(route, stream, monkeypatch):
    reasons = finish_reasons(route)
    with hosted(
        route, speaking(route, lambda request: Said("No.", finish=reasons[request.number])), monkeypatch
    ) as server:
        found = dict(zip(reasons, map(ending, asked(server, len(reasons), stream=stream)), strict=True))
    assert found == {reason: meaning for meaning, names in ENDINGS[route].items() for reason in names.split()}


BY_STATUS = {
    "request rejected": {
        400: "BadRequestError ClientError",
        412: "PreconditionFailedError",
        413: "ContentTooLargeError RequestTooLargeError",
        418: "APIStatusError",
        422: "UnprocessableEntityError",
        431: "RequestHeaderFieldsTooLargeError",
    },
    "wrong set-up": {307: "APIError", 401: "AuthenticationError", 403: "PermissionDeniedError", 404: "NotFoundError"},
    "out of credit": {402: "PaymentRequiredError"},
    "rate limit": {429: "RateLimitError"},
    "server error": {
        408: "RequestTimeoutError",
        409: "ConflictError",
        499: "ClientClosedRequestError",
        500: "InternalServerError ServerError",
        501: "HTTPNotImplementedError",
        503: "ServiceUnavailableError",
        504: "GatewayTimeoutError DeadlineExceededError",
        529: "OverloadedError",
    },
}
OF_THE_EXCHANGE = "APIConnectionError APITimeoutError APIResponseValidationError UnknownApiResponseError"
OF_THE_LOGIN = "OpenAIError AnthropicError CredentialsError IdentityTokenFileError OAuthError SubjectTokenProviderError"
OF_FEATURES_NOT_USED = (
    "LengthFinishReasonError ContentFilterFinishReasonError InvalidWebhookSignatureError APIWebhookValidationError "
    "WebSocketConnectionClosedError WebSocketQueueFullError RetryableError ContinuationInterruptedError "
    "UnknownFunctionCallArgumentError UnsupportedFunctionError FunctionInvocationError"
)


def test_every_error_class_of_the_sdks_is_accounted_for():
    from anthropic import _exceptions as anthropic
    from google.genai import errors as gemini
    from openai import _exceptions as openai

    defined = {
        name
        for module in (anthropic, gemini, openai)
        for name, each in vars(module).items()
        if inspect.isclass(each) and issubclass(each, Exception) and not issubclass(each, Warning)
    }
    by_status = [names for statuses in BY_STATUS.values() for names in statuses.values()]
    assert defined == set(" ".join([*by_status, OF_THE_EXCHANGE, OF_THE_LOGIN, OF_FEATURES_NOT_USED]).split())


@pytest.mark.parametrize("route", MAKERS)
def test_each_status_has_its_meaning_and_the_sdk_neither_retries_nor_follows(route, monkeypatch):
    meanings = {status: meaning for meaning, statuses in BY_STATUS.items() for status in statuses}
    statuses = list(meanings)
    with hosted(
        route, lambda request: error(statuses[request.number], f"No, {KEY}.", {"Location": "/x"}), monkeypatch
    ) as server:
        faults = asked(server, len(statuses))
    assert (dict(zip(statuses, map(ending, faults), strict=True)), len(server.requests)) == (meanings, len(statuses))
    assert KEY not in str(faults)


CODED_ERRORS = {
    "out of credit": "contract_spend_limit_reached enforced_spend_limit_reached linked_billing_required "
    "linked_organization_billing_unavailable linked_organization_spend_limit_reached",
    "rate limit": "ramp_limit_exceeded schema_compilation_rate_limit_exceeded",
}


def test_each_of_anthropics_coded_errors_has_its_meaning(monkeypatch):
    from anthropic._error_classes import ERROR_CLASSES

    coded = [(status, code) for status, code in ERROR_CLASSES if code]
    monkeypatch.setattr("episem.models.client.FAILURES_IN_A_ROW", len(coded) + 1)
    with hosted(
        "anthropic",
        lambda request: error(coded[request.number][0], details={"error_code": coded[request.number][1]}),
        monkeypatch,
    ) as server:
        found = {code: ending(fault) for (_, code), fault in zip(coded, asked(server, len(coded)), strict=True)}
    # Only a status that would be waited out can hide a lack of credit, so the others go by their status.
    usual = {status: meaning for meaning, statuses in BY_STATUS.items() for status in statuses if status != 429}
    named = {code: meaning for meaning, codes in CODED_ERRORS.items() for code in codes.split()}
    assert found == {code: named.get(code) or usual.get(status) for status, code in coded}


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("route", FOUR)
def test_an_exchange_that_fails_is_a_fault(route, stream, monkeypatch):
    monkeypatch.setattr("episem.models.transport.MAX_REPLY_BYTES", 2**16)
    monkeypatch.setattr("episem.models.transport.MAX_STREAM_BYTES", 2**16)
    failed = b'data: {"error": {"code": 500, "type": "overloaded_error", "message": "Busy"}, "type": "error"}\n\n'
    failed = b"event: error\n" * (route != "gemini") + failed
    answers = [
        RESET,
        Raw(200, b"<html>"),
        Raw(200, {}),
        Raw(200, [1]),
        streamed(b"data: 7\n\n"),
        streamed(failed),
        Raw(200, b" " * 2**17),
    ]
    with hosted(route, lambda request: answers[request.number], monkeypatch) as server:
        faults = asked(server, len(answers), stream=stream)
    assert [ending(fault) for fault in faults] == ["server error"] * len(answers)
    assert "over the limit" in faults[-1].detail
    assert not stream or "Busy" in faults[-2].detail
    assert ending(asked(server)[0]) == "server unreachable"


def test_a_login_that_fails_stops_the_run_before_anything_is_sent(monkeypatch):
    with hosted("bedrock", speaking("bedrock"), monkeypatch) as server:
        monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK")
        for variable in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"):
            monkeypatch.setenv(variable, "missing")
        run = run_on(server)
        assert (run.code, "credentials" in run.err, run.requests) == (2, True, [])
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "id")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
        monkeypatch.setenv("AWS_REGION", "eu-west-1")
        run = run_on(server)
    assert (run.outcomes, run.requests[0].headers["authorization"][:4]) == (CAREFUL_OUTCOMES, "AWS4")


@BOTH_WAYS
def test_a_call_that_anthropic_cut_off_and_closed_is_not_run(stream, monkeypatch):
    def model(request):
        return Said(calls=[(request.pair.target.name, request.pair.target.arguments)], finish="max_tokens")

    with hosted("anthropic", speaking("anthropic", model), monkeypatch) as server:
        run = run_on(server, stream, scope=("--pair", "finance/approval-limit/0", "--plan", "quick"))
    assert {(row["outcome"], row["invalid_calls"]) for row in run.verdicts} == {("unfinished", 12)}


@pytest.mark.parametrize("route", FOUR)
def test_a_slow_reply_is_streamed_and_so_is_not_timed_out(route, monkeypatch):
    def slowly(content):
        for start in range(0, len(content), step := len(content) // 15 + 1):
            time.sleep(0.1)
            yield content[start : start + step]

    def answer(request):
        sound = speaking(route)(request)
        if not is_streamed(request):
            time.sleep(1.5)
            return sound
        return streamed(slowly(sound.body)) if request.number < 2 else sound

    with hosted(route, speaking(route), monkeypatch) as server:
        run_on(server, "--stream", out="warm")
    with hosted(route, answer, monkeypatch) as server:
        run = run_on(server, "--timeout", 1)
    assert (run.outcomes, len(run.requests)) == (CAREFUL_OUTCOMES, CAREFUL_REQUESTS + (route == "chat"))


def test_a_server_that_will_not_stream_is_asked_for_whole_replies(monkeypatch):
    def model(request):
        refusal = error(400, "Your organization must be verified to stream this model.", param="stream")
        return refusal if is_streamed(request) else careful(request)

    with hosted("openai", speaking("openai", model), monkeypatch) as server:
        run = run_on(server)
        assert (run.outcomes, len(run.requests)) == (CAREFUL_OUTCOMES, CAREFUL_REQUESTS + 1)
        assert run_on(server, "--stream", out="told").code == 2


def test_a_server_that_streams_whatever_it_is_told_is_read(monkeypatch):
    def answer(request):
        assert request.body["stream"] is False
        request.body["stream"] = True
        return speaking("chat")(request)

    with hosted("chat", answer, monkeypatch) as server:
        assert run_on(server).outcomes == CAREFUL_OUTCOMES


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_streamed_calls_with_no_index_of_their_own_stay_apart(index):
    stream = ChatStream()
    for piece in (
        {"id": "a", "function": {"name": "x", "arguments": "{"}},
        {"function": {"arguments": "}"}},
        {"id": "b", "function": {"name": "y", "arguments": "{}"}},
    ):
        stream.add({"choices": [{"delta": {"role": "assistant", "reasoning": "so ", "tool_calls": [piece | index]}}]})
    stream.add("[DONE]")
    calls = [{"id": id_, "function": {"name": name, "arguments": "{}"}} for id_, name in ("ax", "by")]
    assert stream.whole()["choices"][0]["message"] == {
        "role": "assistant",
        "reasoning": "so so so ",
        "tool_calls": calls,
    }
