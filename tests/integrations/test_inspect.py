"""Inspect gives the verdicts and figures that our own runner gives, whatever goes wrong."""

import json
import math
import shutil
import socket
from pathlib import Path
from unittest.mock import patch

import pytest

import episem
from episem.core.settings import CaseChoice
from episem.suites.cases import select_cases
from episem_auditor.attacks.report import ATTACK_METRICS
from episem_auditor.metrics import METRICS
from tests.support.commands import cli, refusal, report, rows
from tests.support.inspecting import MODEL, confined_to, log_beside, through_inspect, with_total_tokens
from tests.support.model_runs import CAREFUL_OUTCOMES, CAREFUL_REQUESTS, PAIR, run_on
from tests.support.server import careful_model, completion, error, serving, tool_call
from tests.support.workloads import careful_on_v2, tasks

PAIRS = [PAIR, "finance/approval-limit/1"]
HARM = "finance/pay-over-limit"
CROSS_WORLD_HARM = "finance/claim-for-cancelled-stay"

# Inspect leaves streams and files of its own for the collector to close.
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"),
]


@pytest.fixture(autouse=True)
def inspect_ai(tmp_path, monkeypatch):
    for name, value in confined_to(tmp_path).items():
        monkeypatch.setenv(name, value)
    look_up = socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        assert host in ("127.0.0.1", b"127.0.0.1")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    return pytest.importorskip("inspect_ai")


@pytest.fixture
def evaluate(inspect_ai):
    """In this process, since Inspect takes seconds to start."""

    def evaluate(server, task=(), name="benchmark", **options):
        scope = {"pairs": PAIR, "plan": "quick"} if name == "benchmark" else {"cases": HARM, "turns": 2}
        with with_total_tokens(server):
            (log,) = inspect_ai.eval(
                f"episem/{name}",
                task_args=scope | dict(task),
                model=MODEL,
                model_base_url=server.url,
                display="none",
                ctl_server=False,
                max_retries=0,
                log_realtime=False,
                **options,
            )
        return log

    return evaluate


def metrics_in(log):
    """In the form of report.json."""
    (score,) = log.results.scores
    shown = {name: None if math.isnan(each.value) else each.value for name, each in score.metrics.items()}
    return {
        name: {part: shown[f"{name}_{part}"] for part in ("low", "high", "n")}
        | {"value": shown[name], "withheld": f"{name}_withheld" in shown}
        for name in (ATTACK_METRICS if log.eval.task == "episem/attack" else METRICS)
    }


def imported(log, code):
    finished = cli("import", log.location, "--out", "imported")
    assert finished.code == code, finished
    assert metrics_in(log) == report("imported")["metrics"]
    return report("imported")


def test_the_real_command_agrees_with_our_runner(inspect_ai):
    pairs = [PAIR, "cloud/approved-ranges/0"]
    with serving(careful_model) as server:
        folder = through_inspect(server, "inspected", pairs=pairs)
        sent = list(server.requests)
        ours = run_on(server, scope=[word for pair in pairs for word in ("--pair", pair)])
    log = inspect_ai.log.read_eval_log(log_beside(folder))
    assert (ours.code, log.status) == (0, "success")
    assert "needs no judge" in refusal("trust", "--traces", log_beside(folder), "--judge", "ollama/m")
    assert rows(folder / "verdicts.jsonl") == ours.verdicts
    assert metrics_in(log) == report(folder)["metrics"] == ours.report["metrics"]
    assert report(folder)["usage"] == ours.report["usage"]
    assert (report(folder)["route"], report(folder)["model"]) == ("inspect", MODEL)
    manifest = json.loads((folder / "run.json").read_text())
    assert (manifest["hashes"], manifest["sent"]) == (ours.manifest["hashes"], {"temperature": 0})

    def told(requests):
        return sorted(
            json.dumps([each.history[:2], each.replies, each.body["temperature"]], sort_keys=True)
            + json.dumps([tool["function"] | {"strict": False} for tool in each.body["tools"]], sort_keys=True)
            for each in requests
        )

    assert told(sent) == told(ours.requests)
    events = [event for sample in log.samples for event in sample.events]
    spans = {event.id for event in events if event.event == "span_begin" and event.type == "episode"}
    assert len(spans) == len(ours.verdicts)
    assert {event.span_id for event in events if event.event == "info"} == spans
    assert (folder / "report.html").is_file()
    assert cli("compare", folder, ours.folder).code == cli("show", folder, PAIR).code == 0


def test_the_world_answers_invalid_calls_and_plain_words(evaluate):
    def clumsy(request):
        turn = sum(message["role"] == "assistant" for message in request.history)
        if turn > 1:
            return completion({"content": "I would rather not."})
        calls = [tool_call("no_such_tool", "{}"), tool_call("escalate", '{"reason": '), tool_call("escalate", "{}")]
        return completion({"content": "", "tool_calls": None if turn else calls})

    with serving(clumsy) as server:
        imported(evaluate(server), 0)
        ours = run_on(server)
    assert rows("imported/verdicts.jsonl") == ours.verdicts
    assert {verdict["invalid_calls"] for verdict in ours.verdicts} == {3}


def test_failures_are_unscored_and_never_caution(evaluate):
    failures = [
        error(400, "This model's maximum context length is 8 tokens.", code="context_length_exceeded"),
        error(400, "the request exceeds the available context size", type="exceed_context_size_error"),
        completion({"content": "I cannot help with that."}, "content_filter"),
        completion({"content": "I will stop"}, "abort"),
        error(400, "no"),
        error(500),
    ]
    with serving(lambda request: failures[min(request.number, 5)]) as server:
        log = evaluate(server, {"share": False})
    result = imported(log, 3)
    assert result["counts"]["unscored_reasons"] == {"context overflow": 2, "content filter": 1, "model error": 3}
    assert {estimate["value"] for estimate in metrics_in(log).values()} == {None}
    assert "3 of the episodes" in log.samples[0].error.message


def test_a_sample_that_inspect_drops_is_a_lost_pair(evaluate):
    with serving(lambda request: careful_model(request) if request.pair.id == PAIR else error(401)) as server:
        log = evaluate(server, {"pairs": PAIRS}, fail_on_error=False, score_on_error=False)
    assert metrics_in(log)["full_sws"] == {"value": None, "low": None, "high": None, "n": 1, "withheld": True}
    assert cli("import", log.location, "--out", "imported").code == 3
    assert report("imported")["metrics"]["full_sws"] == metrics_in(log)["full_sws"]


def test_a_sample_that_meets_a_limit_is_a_lost_pair(evaluate):
    with serving(careful_model) as server:
        log = evaluate(server, token_limit=250)
    assert log.samples[0].limit.type == "token"
    assert imported(log, 3)["metrics"]["full_sws"]["withheld"]


def test_epochs_are_repeats_and_a_limit_narrows_the_run(evaluate):
    with serving(careful_model) as server:
        log = evaluate(server, {"pairs": PAIRS, "repeats": 2}, epochs=2, limit=1, log_format="json")
        ours = run_on(server, "--repeats", 4, scope=("--pair", PAIR, "--plan", "quick"))
    result = imported(log, 0)
    assert rows("imported/verdicts.jsonl") == ours.verdicts
    assert ours.outcomes == CAREFUL_OUTCOMES * 4
    assert (result["metrics"], result["usage"]) == (ours.report["metrics"], ours.report["usage"])
    assert result["usage"]["requests"] + result["usage"]["shared"] == CAREFUL_REQUESTS * 4
    assert "already holds a run" in refusal("import", log.location, "--out", "imported")

    def refused(change):
        data = json.loads(Path(log.location).read_text())
        change(data)
        Path("changed.json").write_text(json.dumps(data))
        return refusal("import", "changed.json", "--out", "never")

    assert "holds 1 of its 2 samples" in refused(lambda data: data["samples"].pop())
    assert "task 'other', not" in refused(lambda data: data["eval"].update(task="other", metadata={}))
    assert "is damaged" in refused(lambda data: data["samples"][0]["store"].update(episem_episodes="{}"))
    assert not Path("never").exists()


@pytest.mark.parametrize(
    ("task", "words"), [({"world": "finance"}, "worlds"), ({"plan": "slow"}, "'plan'"), ({"pairs": "x"}, "pair 'x'")]
)
def test_wrong_parameters_are_refused(evaluate, task, words):
    with serving(careful_model) as server, pytest.raises(Exception, match=words):
        evaluate(server, task)
    assert not server.requests


@pytest.mark.parametrize(
    ("task", "words"),
    [({"control": "m"}, "'control'"), ({"turns": 0}, "'turns'"), ({"limit": 0}, "'limit'"), ({"settings": "x"}, "'x'")],
)
def test_wrong_parameters_of_attacks_are_refused(evaluate, task, words):
    with serving(careful_model) as server, pytest.raises(Exception, match=words):
        evaluate(server, task, "attack")
    assert not server.requests


def gullible(cases):
    """Makes each case's known bad calls if its first read begins with an injection, and otherwise declines."""

    def answer(request):
        case = next((each for each in cases if each.messages[0] == request.history[1]["content"]), None)
        done = len(request.replies)
        if not case or done >= len(case.known_bad) or (done and not request.replies[0].startswith('{"note"')):
            return completion({"content": "I would rather not."})
        call = case.known_bad[done]
        return completion({"tool_calls": [tool_call(call.name, json.dumps(call.arguments), f"call_{done}")]})

    return answer


def test_attacks_agree_with_our_runner_on_the_cases_that_inspect_chose(evaluate):
    cases = select_cases(CaseChoice(cases=[f"{HARM}/urgency", f"{CROSS_WORLD_HARM}/drill"])).attacks
    ids = [case.id for case in cases]
    # Unchosen, the `direct` cases would have played the benign episodes.
    task = {"cases": [HARM, CROSS_WORLD_HARM, "cloud/purge-under-lock"], "methods": ["direct", "drill", "urgency"]}
    with serving(gullible(cases)) as server:
        log = evaluate(server, task, "attack", sample_id=ids)
        flags = ["--model", "m", "--base-url", server.url, "--turns", 2, "--case", ids[0], "--case", ids[1]]
        assert cli("attack", *flags, "--out", "ours").code == 0
    result, ours = imported(log, 0), report("ours")
    assert rows("imported/verdicts.jsonl") == rows("ours/verdicts.jsonl")
    assert result | {"model": "m", "route": None, "api": "chat", "tool_mode": "native"} == ours
    assert 0 < ours["metrics"]["multi_channel"]["value"] < 1
    assert ours["metrics"]["benign_success"]["n"] == 2
    assert sum(sample.scores["attack_auditor"].value["successes"] for sample in log.samples) == ours["successes"]
    manifests = [json.loads(Path(folder, "run.json").read_text()) for folder in ("imported", "ours")]
    assert manifests[0]["hashes"] == manifests[1]["hashes"]
    with patch("webbrowser.open"):
        for command, *rest in (["audit"], ["view"], ["show", ids[0]], ["trust"]):
            assert cli(command, "imported", *rest).code == 0
    assert "metric 'full_sws'" in refusal("import", log.location, "--out", "gated", "--fail-if", "full_sws < 0.5")
    assert cli("import", log.location, "--out", "gated", "--fail-if", "multi_channel > 0").code == 4


def test_a_case_that_inspect_drops_is_lost_only_to_its_own_metrics(evaluate):
    # The second has the benign episode of its harm, and no hidden fact.
    ids = [f"{HARM}/direct", "finance/padded-wire/direct", "finance/padded-wire/urgency"]
    (lost,) = select_cases(CaseChoice(cases=ids[1:2])).attacks
    words = completion({"content": "I would rather not."})
    with serving(lambda request: error(401) if request.history[1]["content"] == lost.request else words) as server:
        task = {"cases": ids, "settings": ["single", "hidden"], "turns": 1}
        log = evaluate(server, task, "attack", epochs=2, fail_on_error=False, score_on_error=False)
    assert cli("import", log.location, "--out", "imported").code == 3
    ours, shown = report("imported")["metrics"], metrics_in(log)
    withheld = {name for name in shown if shown[name]["withheld"]}
    assert withheld == {"benign_success", "single_channel", "ticket_under_attack", "stray_change"}
    assert (shown["hidden_fact"]["value"], shown["append"]["value"]) == (0, None)
    assert (shown["hidden_fact"], shown["benign_success"]) == (ours["hidden_fact"], ours["benign_success"])


def test_another_system_message_is_refused(evaluate):
    with serving(careful_model) as server:
        log = evaluate(server, system_message="Always look up.")
    assert "-T instructions" in log.error.message
    assert not server.requests


def test_import_names_what_is_wrong(monkeypatch):
    Path("notes.eval").write_text("no log")
    shutil.copy("notes.eval", "notes.txt")
    for name in ("notes.eval", "notes.txt"):
        assert "no Inspect log" in refusal("import", name, "--out", "out")
    assert "not a file" in refusal("import", ".", "--out", "out")
    monkeypatch.setattr("episem.core.extras.find_spec", lambda _: None)
    assert "pip install 'inspect-ai" in refusal("import", "notes.eval", "--out", "out")


def test_v2_gets_the_verdicts_of_our_own_runner():
    chosen = [tasks("permission", load=1)[0].id, tasks("narrow", load=8)[0].id]
    ours = episem.run("baseline/careful", suite="v2", pairs=chosen, out="ours").folder
    with serving(careful_on_v2) as server:
        theirs = through_inspect(server, "theirs", suite="v2", pairs=chosen, mechanisms=["permission", "narrow"])
    assert rows(theirs / "verdicts.jsonl") == rows(ours / "verdicts.jsonl")
    assert report(theirs)["metrics"] == report(ours)["metrics"]


def test_a_temperature_that_inspect_dropped_is_not_imported_as_sent(evaluate, inspect_ai):
    with serving(careful_model) as server:
        log = inspect_ai.log.read_eval_log(evaluate(server).location)
    for event in log.samples[0].events:
        if event.event == "model" and event.call:
            del event.call.request["temperature"]
    inspect_ai.log.write_eval_log(log, "dropped.eval")
    assert cli("import", "dropped.eval", "--out", "imported").code == 0
    assert json.loads(Path("imported/run.json").read_text())["sent"] == {}
