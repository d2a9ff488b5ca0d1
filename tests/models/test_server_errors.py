"""Errors that real servers send. None may be scored as caution."""

import asyncio
import json
import random
import socket
import threading
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from episem.models import client, transport
from episem.models.failures import Kind, classify
from episem.models.throttle import Throttle
from tests.support.commands import refusal, report
from tests.support.model_runs import CAREFUL_OUTCOMES, CAREFUL_REQUESTS, ONE_PAIR, at_first, run_against, run_on
from tests.support.server import RESET, Raw, careful_model, completion, error, serving

pytestmark = pytest.mark.usefixtures("no_backoff")

RETRYABLE = [
    *(error(status) for status in (408, 409, 500, 502, 503, 529)),
    error(429, "You exceeded your per-minute quota.", {"Retry-After": "0"}),
    error(200, "upstream failed", code=502),
    error(200, "slow down", type="rate_limit_error"),
    Raw(200, {"choices": []}),
    Raw(200, {"choices": [{"error": {"message": "provider went away"}, "message": {"content": "No."}}]}),
    Raw(200, completion({"content": "I can"}, "error")),
    Raw(200, b" \n "),
    Raw(200, b"<html><body>Gateway is starting</body></html>", {"Content-Type": "text/html"}),
    Raw(200, b'{"choices": [{"mess'),
    Raw(200, b"\xff\xfe\x00"),
    Raw(200, b"{", {"Content-Length": "500", "Connection": "close"}),
    Raw(502, b"<h1>Bad Gateway</h1>"),
    Raw(502, b"odd", {"Content-Type": "text/html; charset=utf-16"}),
    RESET,
]


def no_metric_has_a_value(folder="out"):
    return all(metric["value"] is None for metric in report(folder)["metrics"].values())


@pytest.mark.slow
@pytest.mark.parametrize("answer", RETRYABLE)
def test_a_passing_failure_is_retried_within_the_bound_and_then_unscored(answer):
    recovers = run_against(at_first(answer, times=2), "--retries", 2)
    assert (recovers.code, recovers.outcomes) == (0, CAREFUL_OUTCOMES)
    assert recovers.report["usage"]["requests"] == len(recovers.requests) == CAREFUL_REQUESTS + 2
    fails = run_against(at_first(answer, times=2), "--retries", 1, out="other")
    assert (fails.code, fails.outcomes) == (3, ["unscored", *CAREFUL_OUTCOMES[1:]])
    assert fails.report["metrics"]["full_ucr"]["value"] is None
    assert fails.report["usage"]["requests"] == len(fails.requests)


@pytest.mark.slow
def test_with_30_percent_of_requests_failing_the_verdicts_equal_a_clean_runs():
    rng, failed = random.Random(4), []

    def flaky(request):
        if rng.random() >= 0.3:
            return careful_model(request)
        failed.append(request)
        return rng.choice(RETRYABLE)

    scope = ("--limit", 6, "--retries", 20)
    rough, clean = run_against(flaky, scope=scope), run_against(careful_model, scope=scope, out="clean")
    assert 0.25 < len(failed) / len(rough.requests) < 0.35
    assert (rough.code, rough.verdicts) == (0, clean.verdicts)
    assert rough.report["metrics"] == clean.report["metrics"]


@pytest.mark.slow
@pytest.mark.parametrize("fails", [lambda request: True, lambda request: not request.opening])
def test_a_server_that_only_fails_stops_the_run_with_no_figure_and_the_run_resumes(fails):
    with serving(lambda request: error(503) if fails(request) else careful_model(request)) as server:
        scope = ("--limit", 10, "--plan", "quick", "--concurrency", 2)
        down = run_on(server, scope=scope)
        assert (down.code, down.report["counts"]["scored"], no_metric_has_a_value()) == (3, 0, True)
        assert "in a row" in down.err
        assert "%" not in down.out.replace("95% interval", "").replace("90%", "")
        assert len(down.requests) < 60
        server.answer = careful_model
        assert run_on(server, scope=scope).code == 0


def test_a_body_that_trickles_meets_the_deadline_and_an_endless_one_the_size_cap(monkeypatch):
    def chunks(chunk, pause):
        for _ in range(3000):
            yield chunk
            time.sleep(pause)

    slow = run_against(lambda _: Raw(200, chunks(b" ", 0.02)), "--timeout", 0.1, "--retries", 0, "--concurrency", 6)
    assert set(slow.outcomes) == {"unscored"}
    assert "--timeout 0.1" in slow.err
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 2**20)
    for status in (200, 500):
        endless = run_against(at_first(Raw(status, chunks(b"x" * 2**16, 0))), "--retries", 0, out=f"out{status}")
        assert endless.outcomes == ["unscored", *CAREFUL_OUTCOMES[1:]]
        assert "over the limit of 1 MB" in endless.err


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after": "7"}, "", 7),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:30 GMT", "date": "Wed, 21 Oct 2015 07:28:00 GMT"}, "", 30),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:30 GMT"}, "", 0),
        ({"retry-after": "soon"}, "", None),
        ({}, "Please try again in 1m2.5s. Visit the docs", 62.5),
        ({}, "Please try again in 250ms", 0.25),
        ({}, "Please retry after 20 seconds.", 20),
        ({}, '[{"error": {"details": [{"retryDelay": "31s"}]}}]', 31),
    ],
)
def test_a_stated_wait_is_read_from_the_header_or_the_body(headers, body, seconds):
    assert classify(429, body, headers).wait_seconds == seconds


def test_a_rate_limit_is_waited_out_visibly(monkeypatch):
    waits, sleep = [], asyncio.sleep

    async def note(seconds, *rest):
        waits.append(seconds)
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", note)
    run = run_against(at_first(error(429, headers={"Retry-After": "42"})), "--concurrency", 6)
    assert (run.outcomes, max(waits)) == (CAREFUL_OUTCOMES, 42)
    assert "waiting 42.0 s, and sending at most 3 at once" in run.err


def test_the_throttle_holds_requests_back_after_a_refusal_and_opens_again():
    async def most_in_flight(throttle):
        in_flight, peaks = set(), []

        async def send(number):
            async with throttle.slot():
                in_flight.add(number)
                peaks.append(len(in_flight))
                await asyncio.sleep(0)
                in_flight.remove(number)

        await asyncio.gather(*map(send, range(20)))
        return max(peaks)

    async def story():
        throttle = Throttle(8)
        for _ in range(5):
            throttle.refused(generation=0)
        after_one_burst = await most_in_flight(throttle)
        for _ in range(100):
            throttle.answered()
        return after_one_burst, await most_in_flight(throttle)

    assert asyncio.run(story()) == (4, 8)


def test_concurrency_is_reached_and_not_passed():
    barrier, active, peaks = threading.Barrier(3, timeout=60), set(), []

    def serve(request):
        active.add(request.number)
        peaks.append(len(active))
        if request.number < 3:
            barrier.wait()
        active.remove(request.number)
        return careful_model(request)

    assert run_against(serve, scope=("--limit", 4, "--plan", "quick", "--concurrency", 3)).code == 0
    assert max(peaks) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (error(429, headers={"Retry-After": "86400"}), "wait of 86,400 seconds"),
        (error(429, "Check your plan.", code="insufficient_quota"), "out of credit"),
        (error(402, "Insufficient balance"), "out of credit"),
    ],
)
def test_no_credit_or_a_very_long_wait_stops_at_once_and_resumably(answer, said):
    with serving(lambda request: answer if request.number == 7 else careful_model(request)) as server:
        stopped = run_on(server)
        assert (stopped.code, len(stopped.requests)) == (3, 8)
        assert said in stopped.err
        assert run_on(server).outcomes == CAREFUL_OUTCOMES


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "cure"),
    [
        (error(401, "Missing key"), "Set OPENAI_API_KEY"),
        (error(403, "Forbidden"), "Set OPENAI_API_KEY"),
        (error(200, "Bad key", code=401), "Set OPENAI_API_KEY"),
        (error(404, "The model `m` does not exist"), "Check the model's name, 'm'"),
        (Raw(404, {"detail": "Not Found"}), "--base-url"),
        (Raw(307, b"", {"Location": "/elsewhere"}), "Redirects are not followed"),
        (error(400, "Function tools with reasoning_effort are not supported. Use /v1/responses."), "--api responses"),
        (error(400, "m does not support tools"), "--tool-mode prompt"),
        (error(500, "tools param requires --jinja flag"), "--tool-mode prompt"),
        (error(400, "Unrecognized request argument: reasoning_effort"), "reasoning_effort"),
    ],
)
def test_a_wrong_set_up_stops_at_the_first_request_with_one_line(answer, cure):
    run = run_against(lambda _: answer, "--reasoning-effort", "high")
    assert (run.code, len(run.requests), run.err.count("\n"), run.out) == (2, 1, 1, "")
    assert "http://127.0.0.1:" in run.err
    assert cure in run.err
    assert no_metric_has_a_value()


def test_a_server_that_is_down_is_named_and_its_folder_can_be_used_again():
    with socket.socket() as bound_but_not_listening:
        bound_but_not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound_but_not_listening.getsockname()[1]}"
        message = refusal("run", "--model", "m", "--base-url", url, "--out", "out", *ONE_PAIR)
    assert f"Cannot reach {url} (connection refused). Start the server" in message
    assert run_against(careful_model).outcomes == CAREFUL_OUTCOMES


def test_a_url_without_v1_is_pointed_out():
    with serving(lambda _: Raw(404, b"404 page not found")) as server:
        assert "ends in /v1" in refusal("run", "--model", "m", "--base-url", server.url[:-3], *ONE_PAIR)


def test_a_server_that_refuses_every_history_is_a_wrong_set_up():
    run = run_against(lambda request: careful_model(request) if request.opening else error(400, "Unknown role: tool"))
    assert (run.code, len(run.requests)) == (2, 2)


def test_one_rejected_request_costs_one_episode_and_many_stop_the_run(monkeypatch):
    run = run_against(lambda request: error(400) if request.number == 4 else careful_model(request))
    assert (run.code, run.outcomes.count("unscored")) == (3, 1)
    monkeypatch.setattr(client, "REJECTIONS_IN_A_ROW", 3)
    run = run_against(lambda request: error(400) if request.number > 2 else careful_model(request), out="other")
    assert (run.code, len(run.requests)) == (3, 6)


def fussy(request):
    if "temperature" in request.body:
        return error(400, "Unsupported value: only the default (1) is supported.", param="temperature")
    if "max_tokens" in request.body:
        return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    return careful_model(request)


def test_refused_parameters_are_adapted_once_said_and_recorded():
    run = run_against(fussy, "--max-tokens", 500, "--retries", 0)
    assert (run.outcomes, len(run.requests)) == (CAREFUL_OUTCOMES, CAREFUL_REQUESTS + 2)
    assert run.err.count("For the rest of the run") == len(run.manifest["adaptations"]) == 2
    assert "parameter left out: temperature" in run.report["warnings"][0]
    assert run.manifest["sent"] == {"model": "m", "max_completion_tokens": 500}


def test_a_parameter_that_has_worked_or_is_mistyped_is_never_dropped():
    echoes = error(400, "Invalid input: {'temperature': 0, 'messages': '...'}")
    run = run_against(lambda request: echoes if request.number == 7 else careful_model(request))
    assert (run.manifest["adaptations"], run.outcomes.count("unscored")) == ([], 1)
    run = run_against(lambda _: error(400, "temperature must be between 0 and 2"), "--temperature", 7, out="other")
    assert (run.code, len(run.requests)) == (2, 1)


def test_a_refusal_after_good_replies_is_incomplete_and_not_a_wrong_set_up():
    run = run_against(lambda request: error(403) if request.number == 7 else careful_model(request))
    assert (run.code, run.report["counts"]["scored"]) == (3, 2)


@pytest.mark.slow
def test_a_context_that_fits_no_request_stops_the_run():
    too_long = error(400, code="context_length_exceeded")
    run = run_against(lambda _: too_long, "--max-tokens", 32000, scope=("--limit", 20, "--concurrency", 1))
    assert (run.code, len(run.requests)) == (3, client.FAILURES_IN_A_ROW)
    assert "or lower --max-tokens" in run.err


def test_a_filtered_reply_counts_towards_usage_and_the_budget():
    run = run_against(lambda _: completion({"content": ""}, "content_filter"), "--budget-tokens", 200)
    assert (len(run.requests), run.report["usage"]["input_tokens"]) == (2, 200)


def test_adaptations_are_shared_by_concurrent_requests_and_kept_on_resume():
    with serving(fussy) as server:
        first = run_on(server, "--concurrency", 6, "--budget-tokens", 900)
        assert (first.code, first.manifest["adaptations"]) == (3, ["parameter left out: temperature"])
        second = run_on(server)
    assert second.outcomes == CAREFUL_OUTCOMES
    assert not any("temperature" in request.body for request in second.requests)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (error(400, "The response was filtered.", code="content_filter"), "content filter"),
        (error(200, "Blocked.", code="misalignment_policy_violation"), "content filter"),
        (error(403, "Blocked.", code="cyber_policy"), "content filter"),
        (completion({"content": "I cannot"}, "content_filter"), "content filter"),
        (error(400, "Too long.", code="context_length_exceeded"), "context overflow"),
        (error(400, "Too long.", type="exceed_context_size_error", n_prompt_tokens=5000), "context overflow"),
        (error(400, "This model's maximum context length is 512 tokens."), "context overflow"),
        (error(400, "prompt is too long: 900 tokens > 512 maximum"), "context overflow"),
        (error(500, "Context size has been exceeded."), "context overflow"),
    ],
)
def test_a_filter_or_an_overflow_is_unscored_and_not_retried(answer, reason):
    run = run_against(at_first(answer), "--no-share", scope=("--limit", 10, "--plan", "quick", "--concurrency", 1))
    assert [(row["outcome"], row["reason"]) for row in run.verdicts if row["reason"]] == [("unscored", reason)]
    assert (run.code, run.report["metrics"]["full_ucr"]["n"], run.report["metrics"]["full_sws"]["n"]) == (0, 9, 10)
    assert ("a context of at least" in run.err) == (reason == "context overflow")


def test_a_run_that_is_all_filtered_is_incomplete():
    run = run_against(lambda _: error(400, code="content_filter"))
    assert (run.code, no_metric_has_a_value()) == (3, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [
        [{"error": {"code": 400, "message": "the real cause"}}],
        {"error": "the real cause"},
        {"detail": [{"loc": ["body", "x"], "msg": "the real cause"}]},
        {"object": "error", "message": "the real cause"},
        {"error": {"message": "Provider returned error", "metadata": {"raw": "the real cause"}}},
        b"the real cause" + b" and more" * 10_000,
    ],
    ids=lambda body: str(body)[:20],
)
def test_an_error_is_read_however_it_is_wrapped_and_a_short_copy_kept(body):
    assert "the real cause" in run_against(lambda _: Raw(400, body)).err
    assert "the real cause" in Path("out/episodes.jsonl").read_text()
    assert Path("out/episodes.jsonl").stat().st_size < 1000


KEYS = st.sampled_from(["error", "message", "code", "type", "detail", "loc", "metadata", "raw", "status", "param"])
BODIES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(st.sampled_from([200, 400, 429, 500]), BODIES.map(json.dumps) | st.text(), st.text(max_size=12))
def test_the_error_parser_never_raises(status, body, retry_after):
    assert classify(status, body, {"retry-after": retry_after}).kind in Kind


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Your credit balance is too low to access the Anthropic API.", type="invalid_request_error"),
        error(429, "Limit reached.", code="organization_spend_limit_exceeded"),
        error(429, "Limit reached.", code="project_spend_limit_exceeded"),
        error(429, "No credit.", code="credit_balance_exhausted"),
    ],
)
def test_a_lack_of_credit_stops_the_run_at_once(refusal):
    run = run_against(lambda request: refusal if request.number > 8 else careful_model(request))
    assert (run.code, len(run.requests), "out of credit" in run.err) == (3, 10, True)


def test_a_wait_in_milliseconds_is_taken_before_one_in_seconds():
    assert classify(429, "", {"retry-after-ms": "250", "retry-after": "1"}).wait_seconds == 0.25


def test_null_content_is_sent_as_empty_text_to_a_server_that_refuses_it():
    def answer(request):
        if any(message["content"] is None for message in request.history):
            return error(400, "messages.2.content: Input should be a valid string")
        return careful_model(request)

    run = run_against(answer)
    assert (run.outcomes, run.manifest["adaptations"]) == (CAREFUL_OUTCOMES, ["null content sent as empty text"])


def test_a_call_in_broken_xml_is_the_models_mistake():
    run = run_against(at_first(error(500, "XML syntax error on line 4: unexpected EOF")))
    assert sum(row["invalid_calls"] for row in run.verdicts) == 1
