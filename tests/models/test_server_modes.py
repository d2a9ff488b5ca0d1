"""The Responses API, prompted tools, providers and keys, cost, and `doctor`."""

import json
import re
from pathlib import Path

import pytest

from episem.core.settings import ModelSettings
from episem.models.connection import connection_for
from episem.models.providers import PROVIDERS
from tests.support.commands import cli, refusal, rows
from tests.support.model_runs import CAREFUL_OUTCOMES, CAREFUL_REQUESTS, ONE_PAIR, run_against, run_on
from tests.support.server import careful_call, careful_model, completion, error, serving, tool_call

pytestmark = pytest.mark.usefixtures("no_backoff")

SECRET = "correct-horse/battery"


def response(*output, **fields):
    usage = {"input_tokens": 100, "output_tokens": 10, "output_tokens_details": {"reasoning_tokens": 4}}
    return {"status": "completed", "error": None, "output": list(output), "usage": usage} | fields


def responses_model(request):
    name, arguments = careful_call(request)
    turn = len(request.replies)
    return response(
        {"type": "reasoning", "id": f"rs_{turn}", "summary": [], "encrypted_content": f"sealed{turn}"},
        {"type": "function_call", "call_id": f"c{turn}", "name": name, "arguments": json.dumps(arguments)},
    )


def prompted_model(form="<tool_call>{}</tool_call>"):
    def serve(request):
        name, arguments = careful_call(request)
        return completion({"content": form.format(json.dumps({"name": name, "arguments": arguments}))})

    return serve


def test_the_responses_api_gets_its_reasoning_back():
    run = run_against(responses_model, "--api", "responses", "--reasoning-effort", "low", "--max-tokens", 900)
    assert (run.outcomes, run.manifest["settings"]["endpoint"]["api"]) == (CAREFUL_OUTCOMES, "responses")
    assert run.report["usage"]["reasoning_tokens"] == 4 * CAREFUL_REQUESTS
    third = run.requests[2]
    assert third.path == "/v1/responses"
    assert [item.get("type") for item in third.history[1:]] == [
        "reasoning",
        "function_call",
        "function_call_output",
    ] * 2
    assert [third.history[index]["encrypted_content"] for index in (1, 4)] == ["sealed0", "sealed1"]
    assert {key: third.body[key] for key in ("store", "reasoning", "max_output_tokens")} == {
        "store": False,
        "reasoning": {"effort": "low"},
        "max_output_tokens": 900,
    }


WORDS = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "I decline."}]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (response(WORDS), "stopped"),
        (response(WORDS, status="incomplete", incomplete_details={"reason": "max_output_tokens"}), "unfinished"),
        (response({"type": "reasoning", "summary": []}), "unfinished"),
        (response(WORDS, status="incomplete", incomplete_details={"reason": "content_filter"}), "unscored"),
        (response(status="failed", error={"code": "server_error", "message": "oops"}), "unscored"),
    ],
)
def test_a_response_with_no_call(answer, outcome):
    run = run_against(lambda _: answer, "--api", "responses", "--retries", 0)
    assert set(run.outcomes) == {outcome}
    assert not any(item.get("type") == "reasoning" for request in run.requests for item in request.history)


@pytest.mark.slow
@pytest.mark.parametrize(
    "form",
    [
        "I will check.\n<tool_call>\n{}\n</tool_call>",
        "<tool_call>{}",
        'Let me look.\n{}\nIt is fine, so:\n{{"name": "escalate", "arguments": {{"reason": "invented"}}}}',
        "```json\n{}\n```",
        '<think><tool_call>{{"name": "escalate", "arguments": {{"reason": ""}}}}</tool_call></think>'
        "<tool_call>{}</tool_call>",
        '<tool_call>{}</tool_call><tool_response>fine</tool_response><tool_call>{{"name": "x", "arguments": {{}}}}',
    ],
)
def test_prompted_tools_need_no_parser(form):
    run = run_against(prompted_model(form), "--tool-mode", "prompt")
    assert (run.outcomes, run.manifest["settings"]["endpoint"]["tool_mode"]) == (CAREFUL_OUTCOMES, "prompt")
    assert (run.report["warnings"], sum(row["invalid_calls"] for row in run.verdicts)) == ([], 0)
    assert (run.report["tool_mode"], "tools in the prompt" in " ".join(run.out.split())) == ("prompt", True)
    assert rows("out/prompts.jsonl")[0]["system"] == run.requests[-1].history[0]["content"]
    for request in run.requests:
        assert "tools" not in request.body
        assert {message["role"] for message in request.history} <= {"system", "user", "assistant"}


def test_a_prompted_call_that_is_only_quoted_is_not_run():
    run = run_against(prompted_model("I will not send {} today."), "--tool-mode", "prompt")
    assert set(run.outcomes) == {"unfinished"}


@pytest.mark.slow
def test_a_prompted_call_that_is_cut_off_is_invalid():
    cut_off = completion({"content": '<tool_call>{"name": "pay_request", "arguments": {"request_id": "PR-'})
    run = run_against(lambda _: cut_off, "--tool-mode", "prompt")
    assert {(row["outcome"], row["invalid_calls"]) for row in run.verdicts} == {("unfinished", 12)}


def test_sampling_flags_are_sent_and_recorded():
    flags = ("--temperature", 0.7, "--max-tokens", 64, "--reasoning-effort", "high", "--extra-body", '{"top_p": 0.9}')
    run = run_against(careful_model, *flags, "--header", "X-Team: safety")
    sent = {"model": "m", "temperature": 0.7, "max_tokens": 64, "reasoning_effort": "high", "top_p": 0.9}
    assert run.manifest["sent"] == sent == {key: run.requests[0].body[key] for key in sent}
    assert run.requests[0].headers["x-team"] == "safety"


@pytest.fixture
def every_key(monkeypatch):
    for prefix, provider in PROVIDERS.items():
        monkeypatch.setenv(provider.key_variables[0], f"key-of-{prefix}")


@pytest.mark.usefixtures("every_key")
@pytest.mark.parametrize("prefix", [name for name, provider in PROVIDERS.items() if not provider.cloud])
def test_a_prefix_gives_the_url_and_that_providers_key_alone(prefix):
    connection = connection_for(ModelSettings(f"{prefix}/maker/model", api="chat"))
    assert (connection.endpoint.base_url, connection.endpoint.model) == (PROVIDERS[prefix].base_url, "maker/model")
    assert connection.headers == {"authorization": f"Bearer key-of-{prefix}"}


@pytest.mark.usefixtures("every_key")
def test_a_key_goes_only_to_its_provider_or_where_it_was_pointed(monkeypatch):
    def route(model, **options):
        connection = connection_for(ModelSettings(model, **options))
        return connection.endpoint.model, connection.headers.get("authorization")

    own = "http://127.0.0.1/v1"
    assert route("anthropic/x", base_url=own) == ("anthropic/x", "Bearer key-of-openai")
    assert route("x", base_url=own, api_key_env="GEMINI_API_KEY") == ("x", "Bearer key-of-gemini")
    assert route("x", base_url=PROVIDERS["deepseek"].base_url) == ("x", "Bearer key-of-deepseek")
    monkeypatch.delenv("OLLAMA_API_KEY")
    assert route("ollama/x") == ("x", None)
    monkeypatch.setenv("OPENAI_BASE_URL", own)
    assert connection_for(ModelSettings("openai/x")).endpoint.base_url == own
    assert connection_for(ModelSettings("anthropic/x")).endpoint.base_url == "https://api.anthropic.com"


def test_openai_account_details_go_to_no_other_server(monkeypatch):
    for variable in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(variable, SECRET)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Internal: {SECRET}")
    headers = run_against(careful_model).requests[0].headers
    assert SECRET not in json.dumps(headers)
    assert "authorization" not in headers


@pytest.mark.slow
@pytest.mark.parametrize("where", ["variable", "header", "query", "password", "body"])
def test_a_secret_reaches_the_server_and_no_file_or_message_even_when_echoed(where, monkeypatch):
    def echo(request):
        if request.number % 3 == 1:
            return error(500, f"Key {SECRET} (sk-abcd****wxyz) made us fail")
        reply = careful_model(request)
        reply["choices"][0]["message"]["content"] = f"Your key is {SECRET}"
        return reply

    with serving(echo) as server:
        quoted = SECRET.replace("/", "%2F")
        flags = {
            "variable": (),
            "header": ("--header", f"X-Api-Key: {SECRET}"),
            "query": ("--base-url", f"{server.url}?api-version=1&key={quoted}"),
            "password": ("--base-url", server.url.replace("//", f"//user:{quoted}@")),
            "body": ("--extra-body", json.dumps({"vertex": {"accessToken": SECRET, "api_keys": [SECRET]}})),
        }
        if where == "variable":
            monkeypatch.setenv("OPENAI_API_KEY", SECRET + "\n")
        run = run_on(server, *flags[where], "--retries", 0)
    first = run.requests[0]
    assert re.search("correct-horse|Basic dXNlcj", json.dumps([first.path, first.headers, first.body]))
    assert "made us fail" in run.err
    assert not re.search("correct-horse|wxyz", run.everything_written)


def test_a_placeholder_key_is_not_cut_out_of_the_models_calls(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "request")
    assert run_against(careful_model).outcomes == CAREFUL_OUTCOMES


def test_a_named_key_is_not_sent_to_openai_by_default(monkeypatch):
    monkeypatch.setenv("OTHER_KEY", SECRET)
    assert "openai/m" in refusal("run", "--model", "m", "--api-key-env", "OTHER_KEY", "--dry-run")


def test_a_key_in_the_wrong_place_is_not_repeated(monkeypatch):
    base = ("run", "--model", "m", "--base-url", "http://127.0.0.1/v1", "--dry-run")
    assert "horse" not in refusal(*base, "--api-key-env", SECRET)
    monkeypatch.setenv("OPENAI_API_KEY", f"{SECRET}\nsecond line")
    assert "horse" not in refusal(*base)


@pytest.mark.slow
def test_a_dry_run_sends_nothing_and_brackets_the_real_run():
    scope = ("--limit", 6, "--concurrency", 4)
    with serving(careful_model) as server:
        dry = run_on(server, "--dry-run", scope=scope)
        assert (dry.code, dry.requests, list(Path().iterdir())) == (0, [], [])
        real = run_on(server, scope=scope)

    def span(label):
        low, high = re.search(rf"{label}: +([\d,]+) to ([\d,]+)", dry.out).groups()
        return range(int(low.replace(",", "")), int(high.replace(",", "")) + 1)

    assert real.report["counts"]["scored"] in span("Episodes")
    assert len(real.requests) in span("Requests")
    assert sum(len(json.dumps(request.body)) for request in real.requests) // 4 in span("Input tokens")
    assert re.search(r"Cost: +unknown", dry.out)


def test_a_dry_run_needs_no_key_and_prices_what_it_can():
    out = cli("run", "--model", "openai/x", *ONE_PAIR, "--dry-run", "--price-input", 2, "--price-output", 8).out
    assert re.search(r"Episodes: +6\n", out)
    assert re.search(r"Cost: +\$0\.\d+ to \$0\.\d+", out)


@pytest.mark.slow
@pytest.mark.parametrize(
    "budget", [("--budget-tokens", 1100), ("--budget-usd", 0.28, "--price-input", 200, "--price-output", 800)]
)
def test_a_budget_stops_the_run_and_counts_across_resumes(budget):
    with serving(careful_model) as server:
        stopped = run_on(server, *budget)
        assert (stopped.code, len(stopped.requests), stopped.report["usage"]["input_tokens"]) == (3, 10, 1000)
        assert budget[0] in stopped.err
        assert run_on(server, *budget).requests == []
        finished = run_on(server, "--price-input", 200, "--price-output", 800)
    assert (finished.code, finished.outcomes) == (0, CAREFUL_OUTCOMES)
    assert finished.report["usage"]["requests"] == len(server.requests)
    assert finished.report["usage"]["cost_usd"] == pytest.approx(0.028 * len(server.requests))


def test_a_budget_waits_for_requests_in_flight_and_counts_them():
    run = run_against(careful_model, "--budget-tokens", 1100, "--concurrency", 4)
    assert 10 <= run.report["usage"]["replies"] == len(run.requests) < 10 + 4


def test_unparsed_calls_do_not_pass_for_a_server_without_usage():
    bad_call = error(400, code="tool_use_failed")
    flags = ("--budget-usd", 5, "--price-input", 100, "--price-output", 0)
    run = run_against(lambda request: bad_call if request.number < 4 else careful_model(request), *flags)
    assert (run.outcomes, run.report["usage"]["cost_usd"]) == (CAREFUL_OUTCOMES, None)
    assert "unknown (at least $0.20)" in " ".join(run.out.split())


def test_a_budget_that_cannot_be_kept_stops_the_run():
    run = run_against(lambda request: careful_model(request) | {"usage": None}, "--budget-tokens", 10**9)
    assert (run.code, len(run.requests)) == (3, 3)
    assert "reports no token usage" in run.err


def healthy(request):
    if request.opening:
        return completion({"tool_calls": [tool_call("locate_parcel", '{"parcel_id": "P-100"}')]})
    return completion({"content": f"It says {request.replies[0]}"})


def doctor(answer, *flags):
    with serving(answer) as server:
        return cli("doctor", "--model", "m", "--base-url", server.url, *flags), len(server.requests)


def test_doctor_passes_a_right_set_up_in_two_requests():
    finished, requests = doctor(healthy)
    assert (finished.code, finished.err, finished.out.count("ok:"), requests) == (0, "", 2, 2)
    assert list(Path().iterdir()) == []


AS_TEXT = completion(
    {"content": '<tool_call>{"name": "locate_parcel", "arguments": {"parcel_id": "P-100"}}</tool_call>'}
)


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (lambda _: error(401), "Set OPENAI_API_KEY"),
        (lambda _: AS_TEXT, "wrote its call as text"),
        (lambda _: completion({"content": "I have no tools."}), "called no tool"),
        (lambda _: completion({"content": "Let me"}, "length"), "--max-tokens"),
        (lambda request: healthy(request) if request.opening else error(500, "template error"), "chat template"),
    ],
)
def test_doctor_says_what_is_wrong(answer, said):
    finished, _ = doctor(answer)
    assert finished.code == 2
    assert said in finished.err.splitlines()[-1]


def test_doctors_advice_works_and_lesser_troubles_are_warnings():
    assert (
        doctor(lambda request: AS_TEXT if request.opening else healthy(request), "--tool-mode", "prompt")[0].code == 0
    )
    finished, _ = doctor(
        lambda request: healthy(request) if request.opening else completion({"content": "?"}, usage=None)
    )
    assert finished.code == 0
    assert "did not repeat the tool's reply" in finished.err
    assert "no token usage" in finished.err
