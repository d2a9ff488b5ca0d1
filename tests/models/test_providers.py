"""Which route a model takes, what is in force on it, and what it costs."""

import json
import subprocess
import sys

import pytest

from episem.core.settings import ModelSettings
from episem.models.connection import connection_for, helper_connection
from episem.models.prices import listed_prices
from tests.support import protocols
from tests.support.commands import cli, refusal
from tests.support.model_runs import CAREFUL_OUTCOMES, CAREFUL_REQUESTS, ONE_PAIR, run_on
from tests.support.protocols import careful, hosted, speaking
from tests.support.server import error

pytestmark = pytest.mark.usefixtures("no_backoff")

GOOGLE = "https://generativelanguage.googleapis.com/v1beta"


def route_of(model, **settings):
    connection = connection_for(ModelSettings(model, **settings))
    return connection.endpoint.api, connection.endpoint.base_url, connection.uses_an_sdk, connection.key_variable


@pytest.mark.parametrize(
    ("model", "settings", "route"),
    [
        ("openai/m", {}, ("responses", "https://api.openai.com/v1", True, "OPENAI_API_KEY")),
        ("openai/m", {"extra_body": {"seed": 1}}, ("chat", "https://api.openai.com/v1", False, "OPENAI_API_KEY")),
        (
            "m",
            {"base_url": "https://api.openai.com/v1"},
            ("chat", "https://api.openai.com/v1", False, "OPENAI_API_KEY"),
        ),
        ("anthropic/m", {}, ("anthropic", "https://api.anthropic.com", True, "ANTHROPIC_API_KEY")),
        ("anthropic/m", {"api": "chat"}, ("chat", "https://api.anthropic.com/v1", False, "ANTHROPIC_API_KEY")),
        ("gemini/m", {}, ("gemini", GOOGLE, True, "GEMINI_API_KEY")),
        ("gemini/m", {"api": "chat"}, ("chat", f"{GOOGLE}/openai", False, "GEMINI_API_KEY")),
        ("ollama/m", {"api": "anthropic"}, ("anthropic", "http://localhost:11434", True, "OLLAMA_API_KEY")),
        ("m", {"base_url": "http://h/v1", "api": "responses"}, ("responses", "http://h/v1", False, "OPENAI_API_KEY")),
        ("m", {"base_url": "http://h/v1", "api": "anthropic"}, ("anthropic", "http://h", True, "ANTHROPIC_API_KEY")),
        ("m", {"base_url": "http://h", "api": "gemini"}, ("gemini", "http://h/v1beta", True, "GEMINI_API_KEY")),
    ],
)
def test_the_route_of_a_model(model, settings, route):
    assert route_of(model, **settings) == route


def test_a_base_url_in_the_environment_keeps_chat_and_its_own_names(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://proxy/v1")
    assert route_of("openai/m") == route_of("azure/m") == ("chat", "http://proxy/v1", False, "OPENAI_API_KEY")
    assert connection_for(ModelSettings("bedrock/m")).endpoint.model == "bedrock/m"


def test_a_helper_at_the_same_provider_follows_the_api_that_was_asked_for(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", protocols.KEY)
    helper = ModelSettings("gemini/other", role="guard")
    apis = [helper_connection(helper, ModelSettings("gemini/m", api=api)).endpoint.api for api in (None, "chat")]
    assert apis == ["gemini", "chat"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--model", "azure/m"), "AZURE_OPENAI_ENDPOINT"),
        (("--model", "vertex/m"), "CLOUD_ML_REGION"),
        (("--model", "openai/m", "--api", "gemini"), "not served by --api gemini"),
        (("--model", "anthropic/m", "--api", "anthropic", "--extra-body", '{"system": "x"}'), "may not set 'system'"),
        (("--model", "ollama/gpt-6-luna", "--budget-usd", 1), "No price is known"),
        (
            (
                "--model",
                "openai/gpt-6-luna",
                "--guard",
                "majority",
                "--guard-model",
                "openai/gpt-6-sol",
                "--budget-usd",
                1,
            ),
            "different prices",
        ),
    ],
)
def test_a_route_that_cannot_work_is_refused(flags, words):
    assert words in refusal("run", *flags, *ONE_PAIR, "--dry-run")


@pytest.mark.parametrize("api", ["anthropic", "gemini"])
def test_a_server_of_the_users_gets_no_other_key_and_their_own_body(api, monkeypatch):
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(variable, "another-providers-key")

    def answer(request):
        assert request.body.pop("top_a") == 1
        return speaking(api)(request)

    with hosted("chat", answer, monkeypatch) as server:
        run = run_on(server, "--api", api, "--extra-body", '{"top_a": 1}', "--header", "X-Team: a")
    assert (run.outcomes, run.requests[0].headers["x-team"]) == (CAREFUL_OUTCOMES, "a")
    assert "another" not in str(run.requests[0].headers)


@pytest.mark.parametrize("out", [("--out", "out"), ()])
@pytest.mark.parametrize("route", ["openai", "anthropic", "gemini"])
def test_a_run_begun_over_chat_resumes_over_chat(route, out, monkeypatch):
    with hosted(route, speaking("chat"), monkeypatch) as server:
        command = ("run", *server.flags, *ONE_PAIR, *out, "--json")
        begun = json.loads(cli(*command, "--api", "chat", "--budget-tokens", 800).out)
        resumed = json.loads(cli(*command).out)
        assert (begun["complete"], resumed["complete"], resumed["folder"]) == (False, True, begun["folder"])
        server.answer = speaking(route)
        afresh = json.loads(cli("run", *server.flags, *ONE_PAIR, "--json").out)
    assert (afresh["complete"], afresh["api"] == "chat") == (True, False)


def test_caching_is_asked_for(monkeypatch):
    with hosted("anthropic", speaking("anthropic"), monkeypatch) as server:
        body = run_on(server).requests[-1].body
    assert json.dumps(body).count("cache_control") == 2
    assert body["system"][-1]["cache_control"] == body["messages"][-1]["content"][-1]["cache_control"]
    with hosted("openai", speaking("openai"), monkeypatch) as server:
        keys = {request.body["prompt_cache_key"] for request in run_on(server, out="other").requests}
    assert len(keys) == 2, "one for the tools with the lookup, and one for those without"


@pytest.mark.parametrize(
    ("route", "level", "words", "budget"),
    [
        ("anthropic", '"adaptive"', "adaptive thinking is not supported on this model", '"budget_tokens": 8192'),
        ("gemini", '"MEDIUM"', "Thinking level is not supported for this model.", 'udget": 8192'),
    ],
)
def test_an_older_model_gets_its_effort_as_a_budget(route, level, words, budget, monkeypatch):
    def model(request):
        return error(400, words) if level in json.dumps(request.body) else careful(request)

    with hosted(route, speaking(route, model), monkeypatch) as server:
        run = run_on(server, "--reasoning-effort", "medium")
    assert (run.outcomes, budget in json.dumps(run.requests[-1].body)) == (CAREFUL_OUTCOMES, True)
    assert budget in json.dumps(run.manifest["sent"])


def test_a_refused_temperature_is_recorded_as_left_out(monkeypatch):
    def model(request):
        return error(400, "`temperature` is deprecated.") if "temperature" in request.body else careful(request)

    with hosted("anthropic", speaking("anthropic", model), monkeypatch) as server:
        run = run_on(server)
    assert (run.outcomes, run.manifest["sent"]) == (CAREFUL_OUTCOMES, {"model": "m", "max_tokens": 32_000})


def test_a_setting_that_the_provider_ignores_is_recorded_as_not_in_force(monkeypatch):
    def ignored(model, **settings):
        return connection_for(ModelSettings(model, **settings)).endpoint.ignored

    assert ignored("anthropic/m", reasoning_effort="low", api="chat") == ("reasoning_effort",)
    assert ignored("anthropic/m", reasoning_effort="low") == ignored("gemini/gemini-2.5-pro") == ()
    with hosted("gemini", speaking("gemini"), monkeypatch, "gemini-4-neon") as server:
        run = run_on(server)
    assert (run.manifest["ignored"], "not in force" in run.err) == (["temperature"], True)


def test_a_known_model_is_priced_as_the_table_prices_it_and_flags_outlast_that(monkeypatch):
    from genai_prices import Usage, calc_price

    usage = Usage(input_tokens=protocols.SENT, cache_read_tokens=protocols.CACHED, output_tokens=protocols.WRITTEN)
    each = float(calc_price(usage, "gpt-6-luna", provider_id="openai").total_price)
    with hosted("openai", speaking("openai"), monkeypatch, "gpt-6-luna") as server:
        stopped = run_on(server, "--budget-usd", 4.5 * each)
        assert (stopped.code, len(stopped.requests)) == (3, 5)
        run = run_on(server, out="whole")
        assert run.report["usage"]["cost_usd"] == pytest.approx(CAREFUL_REQUESTS * each)
        assert "genai-prices" in run.out
        for flags in (("--price-input", 1000, "--price-output", 0), ()):
            assert run_on(server, *flags, out="whole").report["usage"]["cost_usd"] == pytest.approx(2)


def test_a_dry_run_gives_dollars_with_no_key():
    forecast = json.loads(cli("run", "--model", "anthropic/claude-haiku-4-5", *ONE_PAIR, "--dry-run", "--json").out)
    assert 0 < forecast["cost_usd"]["low"] < forecast["cost_usd"]["high"]
    assert "last checked 20" in forecast["price_source"]


@pytest.mark.parametrize(
    "settings",
    [
        ModelSettings("openai/no-such-model"),
        ModelSettings("anthropic/claude-opus-4-5-77"),
        ModelSettings("gemini/gemma-3"),
        ModelSettings("gpt-6-luna", base_url="http://localhost/v1"),
        ModelSettings("openai/gpt-6-luna", extra_body={"service_tier": "flex"}),
    ],
)
def test_an_unknown_price_is_not_guessed(settings):
    assert listed_prices(connection_for(settings)) is None


def test_doctor_warns_of_ollamas_context(monkeypatch):
    from episem.models.providers import PROVIDERS

    with hosted("chat", lambda _: error(404, "no such model"), monkeypatch) as server:
        monkeypatch.setitem(PROVIDERS, "ollama", PROVIDERS["ollama"]._replace(base_url=server.url))
        assert "OLLAMA_CONTEXT_LENGTH" in cli("doctor", "--model", "ollama/m").err


@pytest.mark.slow
def test_the_compatible_route_imports_no_sdk(monkeypatch):
    script = "import sys, episem; episem.run('m', base_url=sys.argv[1], limit=1, plan='quick'); print(*sys.modules)"
    with hosted("chat", speaking("chat"), monkeypatch) as server:
        modules = subprocess.run([sys.executable, "-c", script, server.url], capture_output=True, text=True, check=True)
    assert {"aiohttp", "openai", "anthropic", "google.genai", "genai_prices", "httpx2"} & set(
        modules.stdout.split()
    ) == {"aiohttp"}


@pytest.mark.parametrize("route", ["azure", "anthropic", "vertex", "bedrock"])
def test_a_gateways_headers_go_nowhere(route, monkeypatch):
    for variable in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(variable, "Authorization: Bearer gateway\nX-Other: gateway")
    monkeypatch.setenv("OPENAI_ORG_ID", "gateway")
    with hosted(route, lambda _: error(401), monkeypatch) as server:
        assert "gateway" not in str(run_on(server).requests[0].headers)


def test_a_key_in_a_header_goes_alone(monkeypatch):
    with hosted("anthropic", lambda _: error(401), monkeypatch) as server:
        monkeypatch.delenv("ANTHROPIC_API_KEY")
        headers = run_on(server, "--header", "x-api-key: mine").requests[0].headers
    assert (headers["x-api-key"], "authorization" in headers) == ("mine", False)


def test_a_resumed_budget_goes_by_the_prices_that_the_report_has(monkeypatch):
    with hosted("openai", speaking("openai"), monkeypatch, "gpt-6-luna") as server:
        run_on(server, "--price-input", 1000, "--price-output", 0, "--budget-usd", 0.25)
        run = run_on(server, "--budget-usd", 0.45)
    assert (run.code, run.report["usage"]["cost_usd"]) == (3, pytest.approx(0.5))


def test_a_run_whose_guard_alone_is_on_chat_resumes(monkeypatch):
    with hosted("openai", speaking("openai"), monkeypatch) as server:
        flags = ("--guard", "plain-prompt", "--guard-extra-body", '{"seed": 1}', "--budget-tokens")
        assert [run_on(server, *flags, tokens).code for tokens in (100, 200)] == [3, 3]


def test_a_malformed_call_keeps_the_cost_known_and_a_stream_its_long_deadline(monkeypatch):
    def model(request):
        return careful(request) if request.number else protocols.Said(finish="MALFORMED_FUNCTION_CALL")

    with hosted("gemini", speaking("gemini", model), monkeypatch) as server:
        run = run_on(server, "--timeout", 100)
    assert run.report["usage"]["input_tokens"] == protocols.SENT * len(run.requests)
    assert run.requests[0].headers["x-server-timeout"] == "1200"


def test_a_level_that_the_model_lacks_is_not_turned_into_a_budget(monkeypatch):
    with hosted("gemini", lambda _: error(400, "Thinking level MINIMAL is not supported."), monkeypatch) as server:
        run = run_on(server, "--reasoning-effort", "minimal")
    assert (run.code, len(run.requests)) == (2, 1)


def test_a_login_that_cannot_be_renewed_for_a_moment_is_retried(monkeypatch):
    from anthropic import AsyncAnthropicVertex
    from google.auth.exceptions import TransportError

    tries = iter(range(100))

    async def token(_):
        if next(tries) == 5:
            raise TransportError("no route")
        return "token"

    monkeypatch.setattr(AsyncAnthropicVertex, "_ensure_access_token", token)
    with hosted("vertex", speaking("vertex"), monkeypatch) as server:
        assert run_on(server).outcomes == CAREFUL_OUTCOMES


@pytest.mark.parametrize(("region", "is_known"), [("global", True), ("us-east5", False)])
def test_only_vertexs_global_price_is_known(region, is_known, monkeypatch):
    monkeypatch.setenv("CLOUD_ML_REGION", region)
    assert bool(listed_prices(connection_for(ModelSettings("vertex/claude-haiku-4-5")))) == is_known
