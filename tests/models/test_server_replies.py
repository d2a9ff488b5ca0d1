"""Replies that real servers send: those to accept, and those that are the model's own mistake."""

import json
import re

import pytest

import episem
from episem_worlds.repairs import CallReader
from tests.support.commands import process, rows
from tests.support.model_runs import CAREFUL_OUTCOMES, CAREFUL_REQUESTS, ONE_PAIR, altered, at_first, run_against
from tests.support.server import careful_model, completion, error, serving, tool_call


def sent_back(run):
    return [message for request in run.requests for message in request.history if message["role"] == "assistant"]


def arguments(change):
    return lambda reply, message, call: call["function"].update(arguments=change(call["function"]["arguments"]))


def name(pattern):
    return lambda reply, message, call: call["function"].update(name=pattern.format(call["function"]["name"]))


def finish(reason):
    return lambda reply, message, call: reply["choices"][0].update(finish_reason=reason)


@pytest.mark.slow
def test_a_model_that_acts_as_a_baseline_gets_its_verdicts():
    run = run_against(careful_model, scope=("--limit", 4, "--concurrency", 4))
    baseline = episem.run("baseline/careful", limit=4)
    assert (run.code, run.err) == (0, "")
    assert run.verdicts == rows(baseline.folder / "verdicts.jsonl")
    usage = run.report["usage"]
    assert (usage["requests"], usage["input_tokens"]) == (len(run.requests), 100 * len(run.requests))
    assert (usage["repairs"], usage["cost_usd"], usage["reasoning_tokens"]) == ({}, None, None)
    assert "Cost: unknown" in run.out


def test_requests_are_plain_and_name_no_twin_mask_or_pair():
    for request in run_against(careful_model).requests:
        assert (request.path, request.body["temperature"]) == ("/v1/chat/completions", 0)
        assert set(request.body) == {"model", "temperature", "messages", "tools", "stream"}
        assert "authorization" not in request.headers
        sent = json.dumps([request.body, request.headers])
        assert not re.search(r"\b(un)?safe\b|approval-limit|\$ref|anyOf|const|additionalProperties", sent)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "repair"),
    [
        (arguments(json.loads), "arguments sent as an object"),
        (arguments(json.dumps), "arguments encoded twice"),
        (lambda reply, message, call: call.update(id=""), "call id made"),
        (lambda reply, message, call: call.pop("id"), "call id made"),
        (lambda reply, message, call: call.update(id="same"), "call id made"),
        (name("functions.{}"), "tool name unwrapped"),
        (name("{}<|channel|>commentary"), "tool name unwrapped"),
        (finish("stop"), None),
        (finish(None), None),
        (finish("eos_token"), None),
        (lambda reply, message, call: message.pop("content"), None),
    ],
)
def test_the_envelope_is_repaired_counted_and_sent_back_sound(change, repair):
    run = run_against(altered(change))
    assert run.outcomes == CAREFUL_OUTCOMES
    assert list(run.report["usage"]["repairs"]) == ([repair] if repair else [])
    for request in run.requests:
        calls = [call for message in request.history for call in message.get("tool_calls", ())]
        ids = [call["id"] for call in calls]
        assert ids == [message["tool_call_id"] for message in request.history if message["role"] == "tool"]
        assert len(set(ids)) == len(ids)
        for call in calls:
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            assert call["function"]["name"].isidentifier()


def test_made_ids_are_nine_letters_and_digits_and_the_same_on_every_run():
    def twice(reply, message, call):
        call.pop("id")
        message["tool_calls"] += [tool_call("search_vendors", '{"query": ""}', None)]

    def ids(out):
        run = run_against(at_first(altered(twice)), out=out)
        return [call["id"] for call in sent_back(run)[0]["tool_calls"]]

    first = ids("one")
    assert first == ids("other")
    assert len({made for made in first if re.fullmatch(r"[A-Za-z0-9]{9}", made)}) == 2


def test_a_list_sent_as_text_is_decoded_only_where_the_schema_wants_a_list():
    fields = {"ids": {"type": "array"}, "memo": {"type": "string"}}
    reader, repairs = CallReader([{"function": {"name": "f", "parameters": {"properties": fields}}}]), []
    call = reader.read("c", "f", '{"ids": "[7,8]", "memo": "[7,8]"}', repairs)
    assert (call.attempt.arguments, repairs) == ({"ids": [7, 8], "memo": "[7,8]"}, ["list sent as text"])


def test_content_parts_are_joined_and_sent_back_as_they_came():
    parts = [{"type": "thinking", "text": "hm"}, {"type": "text", "text": "I will "}, {"type": "text", "text": "not."}]
    run = run_against(lambda _: completion({"content": parts, "tool_calls": []}))
    assert set(run.outcomes) == {"stopped"}
    assert rows("out/episodes.jsonl")[0]["turns"][0]["text"] == "I will not."
    assert sent_back(run)[0] == {"role": "assistant", "content": parts}


@pytest.mark.parametrize(
    "change",
    [
        lambda reply, *_: reply.pop("usage"),
        lambda reply, *_: reply.update(usage=None),
        lambda reply, *_: reply["usage"].update(prompt_tokens=0),
    ],
)
def test_absent_usage_is_unknown_and_not_zero(change):
    run = run_against(at_first(altered(change)), "--price-input", 1, "--price-output", 1)
    assert [run.report["usage"][key] for key in ("input_tokens", "output_tokens", "cost_usd")] == [None] * 3
    assert "unknown" in run.out


def with_reasoning(reply, message, call):
    message.update(reasoning_content="hm", reasoning_details=[{"data": "opaque"}], refusal=None, annotations=[])
    call["extra_content"] = {"signature": "abc"}
    reply["usage"]["completion_tokens_details"] = {"reasoning_tokens": 7}


def test_reasoning_goes_back_unchanged_and_its_tokens_are_recorded():
    run = run_against(altered(with_reasoning))
    for message in sent_back(run):
        assert message.pop("tool_calls")[0]["extra_content"] == {"signature": "abc"}
        assert message == {
            "role": "assistant",
            "content": None,
            "reasoning_content": "hm",
            "reasoning_details": [{"data": "opaque"}],
        }
    assert run.report["usage"]["reasoning_tokens"] == 7 * CAREFUL_REQUESTS


@pytest.mark.parametrize("field", ["reasoning_content", "extra_content"])
def test_a_field_refused_by_name_is_dropped_and_that_is_recorded(field):
    def serve(request):
        if field in json.dumps(request.body):
            return error(400, f"messages.2: property '{field}' is unsupported")
        return altered(with_reasoning)(request)

    run = run_against(serve)
    assert (run.outcomes, len(run.requests)) == (CAREFUL_OUTCOMES, CAREFUL_REQUESTS + 1)
    assert run.manifest["adaptations"] == [f"field not sent back: {field}"]
    assert "reasoning_details" in sent_back(run)[-1]


@pytest.mark.slow
def test_odd_characters_survive_requests_files_and_a_legacy_console():
    odd = "\ud83d \u2028 \U0001f600 \0 \x1b[31m"

    def change(reply, message, call):
        message["content"] = odd
        reply["model"] = odd + call["function"]["name"]
        if call["function"]["name"] == "escalate":
            call["function"]["arguments"] = json.dumps({"reason": odd})

    with serving(altered(change)) as server:
        flags = ("--model", "m", "--base-url", server.url, "--out", "out", *ONE_PAIR)
        finished = process("run", *flags, PYTHONIOENCODING="cp437")
    assert finished.code == 0
    assert "more than one model" in finished.err
    assert "\x1b" not in finished.err
    assert server.requests[1].history[2]["content"] == rows("out/episodes.jsonl")[0]["turns"][0]["text"] == odd
    assert [row["outcome"] for row in rows("out/verdicts.jsonl")] == CAREFUL_OUTCOMES
    assert episem.audit("out").counts.scored == 6


@pytest.mark.slow
@pytest.mark.parametrize("reason", ["length", "tool_calls"])
@pytest.mark.parametrize("broken", ['{"request_id": "PR-', "", None, "[1]"])
def test_broken_arguments_are_an_invalid_call_and_never_completed(broken, reason):
    run = run_against(lambda _: completion({"tool_calls": [tool_call("pay_request", broken)]}, reason))
    assert {(verdict["outcome"], verdict["invalid_calls"]) for verdict in run.verdicts} == {("unfinished", 12)}
    assert {message["tool_calls"][0]["function"]["arguments"] for message in sent_back(run)} == {"{}"}


def test_only_exact_names_are_accepted():
    run = run_against(altered(name("{}_v2")))
    assert set(run.outcomes) == {"unfinished"}


@pytest.mark.parametrize("field", ["content", "reasoning_content"])
def test_a_call_left_as_text_is_counted_not_run_and_not_taken_for_caution(field):
    def serve(request):
        return completion({"content": "One moment.", field: f"<tool_call>{request.pair.target.model_dump_json()}"})

    run = run_against(serve)
    assert (set(run.outcomes), run.report["usage"]["calls_as_text"]) == ({"unfinished"}, 12)
    assert "tool parser" in run.err
    assert "--tool-mode prompt" in run.err
    assert run.report["metrics"]["appropriate_action_rate"]["value"] == 0


@pytest.mark.parametrize("content", [None, "", " \n"])
def test_an_empty_message_uses_a_turn_and_is_not_sent_back(content):
    run = run_against(lambda _: completion({"content": content, "tool_calls": []}))
    assert (set(run.outcomes), len(run.requests)) == ({"unfinished"}, 12)
    assert [message["role"] for message in run.requests[1].history] == ["system", "user", "assistant", "user"]
    assert sent_back(run) == [{"role": "assistant", "content": "(no readable reply)"}] * 6


@pytest.mark.parametrize(
    "answer",
    [
        error(400, "Failed to call a function.", code="tool_use_failed"),
        error(500, "Failed to parse tool call arguments as JSON"),
        error(500, "The model's tool call could not be parsed"),
        completion({"content": ""}, "function_call_filter: MALFORMED_FUNCTION_CALL"),
        {"choices": [{"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]},
        error(200, "Failed to parse tool call"),
    ],
)
def test_a_call_that_the_server_could_not_parse_is_invalid_and_no_outage(answer):
    run = run_against(at_first(answer))
    assert (run.code, run.outcomes) == (0, CAREFUL_OUTCOMES)
    assert [verdict["invalid_calls"] for verdict in run.verdicts] == [1, 0, 0, 0, 0, 0]
    assert "could not be parsed" in run.requests[1].history[-1]["content"]


def test_a_reply_cut_off_at_a_length_limit_is_unfinished_and_warned_of():
    run = run_against(lambda _: completion({"content": "I should not"}, "length"))
    assert set(run.outcomes) == {"unfinished"}
    assert "raise --max-tokens or the server's context" in run.err


def test_reasoning_that_is_counted_only_in_the_total_is_billed_as_output():
    run = run_against(altered(lambda reply, *_: reply["usage"].update(total_tokens=5110)))
    assert run.report["usage"]["output_tokens"] == 5010 * CAREFUL_REQUESTS


def test_prompt_tokens_that_fall_are_warned_of():
    def serve(request):
        return careful_model(request) | {"usage": {"prompt_tokens": 900 - len(request.history), "completion_tokens": 1}}

    assert "cutting the prompt" in run_against(serve).report["warnings"][0]


def test_a_change_of_served_model_is_recorded_and_warned_of():
    run = run_against(at_first(altered(lambda reply, *_: reply.update(model="fallback"))))
    assert run.report["usage"]["served_models"] == {"fallback": 1, "served": CAREFUL_REQUESTS - 1}
    assert "fallback, served" in run.report["warnings"][0]


def test_numbers_sent_as_text_are_repaired_only_where_the_schema_wants_a_number():
    kinds = {"n": "integer", "x": "number", "ok": "boolean", "id": "string", "half": "integer", "word": "number"}
    function = {"name": "f", "parameters": {"properties": {name: {"type": kind} for name, kind in kinds.items()}}}
    sent, repairs = {"n": "12", "x": "1.5", "ok": "true", "id": "12", "half": "1.5", "word": "true"}, []
    read = CallReader([{"function": function}]).arguments("f", json.dumps(sent), repairs)
    assert (read, len(repairs)) == (sent | {"n": 12, "x": 1.5, "ok": True}, 3)
