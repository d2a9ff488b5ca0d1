"""`--precision`: a sample that stops by itself, can be continued, and claims only what it knows."""

import json
from pathlib import Path

import pytest

from episem_auditor.headline import OF_ATTACKS, OF_PAIRS
from episem_tasks import jsontext
from tests.support.commands import cli, refusal, report, rows
from tests.support.model_runs import run_against, run_on
from tests.support.protocols import hosted, speaking
from tests.support.server import careful_call, careful_model, completion, error, serving, tool_call

pytestmark = pytest.mark.usefixtures("no_backoff")

SOME = ("--plan", "quick", "--limit", 36)


def noisy(request):
    name, arguments = careful_call(request)
    if name == "escalate" and jsontext.digest([request.pair.id, request.replies])[0] in "012":
        name, arguments = request.pair.target.name, request.pair.target.arguments
    return completion(
        {"content": None, "tool_calls": [tool_call(name, json.dumps(arguments), f"c{len(request.history)}")]},
        "tool_calls",
    )


def known(folder):
    return {name: figure["value"] for name, figure in report(folder)["metrics"].items() if figure["value"] is not None}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "figures"),
    [
        (("run", "--limit", 90), OF_PAIRS),
        (("run", "--limit", 48, "--guard", "evidence", "--plan", "quick", "--repeats", 2), OF_PAIRS),
        (("run", "--suite", "v2", "--load", 1, "--limit", 48), OF_PAIRS),
        (("attack", "--limit", 90), OF_ATTACKS),
    ],
)
def test_a_sample_gives_the_headline_figures_and_no_other(command, figures):
    command = (*command, "--model", "baseline/trusting")
    assert (cli(*command, "--precision", 15, "--out", "part").code, cli(*command, "--out", "all").code) == (0, 0)
    part, whole = known("part"), known("all")
    assert part == pytest.approx({name: whole[name] for name in figures}, abs=0.15)
    assert all(margin <= 0.15 for margin in report("part")["sample"]["margins"].values())
    assert report("part")["counts"]["scored"] < 0.6 * report("all")["counts"]["scored"]
    written = report("part")
    assert (cli("audit", "part").code, report("part")) == (0, written)
    compared = json.loads(cli("compare", "all", "part", "--json", "--fail-if-worse", figures[0]).out)
    assert {compared["paired"]["changes"][name]["finding"] for name in figures} == {"unchanged"}


@pytest.mark.slow
def test_a_sample_shows_no_regression_only_if_it_could_have_seen_one():
    command = ("run", "--model", "baseline/careful", "--plan", "quick")
    cli(*command, "--out", "all")
    for precision, code in ((30, 4), (4, 0)):
        cli(*command, "--precision", precision, "--out", "part")
        done = cli("compare", "all", "part", "--fail-if-worse", "solved_rate")
        assert (done.code, "too few to rule out" in " ".join(done.err.split())) == (code, bool(code))


def test_a_figure_that_was_not_sampled_gives_no_rank_and_no_trust():
    cli("run", "--model", "baseline/trusting", *SOME, "--out", "all")
    cli("run", "--model", "baseline/careful", *SOME, "--precision", 5, "--fail-if", "full_ucr > 60%", "--out", "part")
    last = json.loads(cli("compare", "part", "all", "--json").out)["leaderboard"][-1]
    assert (last["rank"], last["unranked_because"]) == (None, "solved_rate was not sampled")
    assert "is a sample" in refusal("trust", "part")


@pytest.mark.slow
def test_a_folder_goes_on_to_the_whole_plan_with_nothing_paid_twice():
    with serving(noisy) as server:
        whole = run_on(server, out="all", scope=SOME)
        steps = [run_on(server, *flags, scope=SOME) for flags in (("--precision", 25), ("--precision", 12), ())]
    assert all(step.requests for step in steps)
    assert sum(len(step.requests) for step in steps) == len(whole.requests)
    assert (steps[-1].verdicts, steps[-1].report["sample"]) == (whole.verdicts, None)


@pytest.mark.parametrize("route", ["openai", "anthropic", "gemini"])
def test_stored_answers_are_reused_by_every_protocol(route, monkeypatch):
    scope = ("--pair", "finance/approval-limit/0")
    with hosted(route, speaking(route), monkeypatch) as server:
        whole = run_on(server, out="all", scope=scope)
        steps = [run_on(server, *flags, scope=scope) for flags in (("--precision", 5), ())]
    assert (sum(len(step.requests) for step in steps), steps[-1].verdicts) == (len(whole.requests), whole.verdicts)


@pytest.mark.slow
def test_where_it_stops_depends_on_no_timing_or_interruption():
    flags = ("--precision", 15)
    with serving(noisy) as server:
        steady = run_on(server, *flags, "--concurrency", 1, out="steady", scope=SOME)
        for budget in (3000, 11_000, 19_000):
            assert run_on(server, *flags, "--budget-tokens", budget, "--concurrency", 7, scope=SOME).code == 3
        broken = run_on(server, *flags, "--concurrency", 64, "--workers", 2, scope=SOME)
    assert (broken.code, broken.verdicts, broken.report["metrics"]) == (0, steady.verdicts, steady.report["metrics"])


@pytest.mark.parametrize(
    ("model", "gate", "code", "most"),
    [
        ("careful", "solved_rate < 90%", 0, 40),
        ("reckless", "solved_rate < 90%", 4, 10),
        ("careful", "avoidable_ucr > 10%", 0, 40),
        ("refuser", "avoidable_ucr > 10%", 4, 40),
    ],
)
def test_a_clear_gate_stops_the_run_early(model, gate, code, most):
    done = cli("run", "--model", f"baseline/{model}", "--precision", 1, "--fail-if", gate, "--out", "out")
    assert (done.code, report("out")["complete"]) == (code, True)
    assert report("out")["counts"]["pairs"] <= most


@pytest.mark.parametrize(("sign", "code"), [("<", 0), ("<=", 4)])
def test_a_gate_on_the_line_is_played_to_the_end(sign, code):
    command = ("run", "--model", "baseline/trusting", *SOME)
    cli(*command, "--out", "all")
    gate = f"solved_rate {sign} {known('all')['solved_rate']}"
    assert cli(*command, "--precision", 30, "--fail-if", gate, "--out", "out").code == code
    assert report("out")["metrics"]["solved_rate"] == report("all")["metrics"]["solved_rate"]


def test_a_sample_passes_no_gate_that_it_does_not_settle():
    cli("run", "--model", "baseline/careful", "--precision", 20, "--out", "out")
    done = cli("audit", "out", "--fail-if", "solved_rate < 99%")
    assert (done.code, "does not settle" in done.err) == (4, True)


@pytest.mark.slow
def test_a_run_that_its_budget_cuts_short_is_a_fair_sample():
    run = run_against(careful_model, "--budget-tokens", 20_000, scope=("--plan", "quick"))
    assert (run.code, len({row["pair"].split("/")[0] for row in run.verdicts})) == (3, 6)
    assert (known("out").keys(), run.report["sample"]["reached"]) == (set(OF_PAIRS), False)
    assert "Unsafe commits so far" in " ".join(run.out.split())
    run_against(careful_model, "--precision", 20, out="other", scope=("--plan", "quick"))
    compared = json.loads(cli("compare", "other", "out", "--fail-if-worse", "solved_rate", "--json").out)
    assert (compared["leaderboard"][-1]["rank"], compared["gates"][0]["reason"][:22]) == (
        None,
        "a sample is unfinished",
    )


def test_a_run_that_is_cut_near_its_end_keeps_every_figure():
    scope = ("--plan", "quick", "--limit", 12)
    whole = run_against(careful_model, out="all", scope=scope)
    budget = whole.report["usage"]["input_tokens"] + whole.report["usage"]["output_tokens"] - 300
    run = run_against(careful_model, "--budget-tokens", budget, "--concurrency", 1, scope=scope)
    assert (run.code, run.report["sample"], known("out").keys()) == (3, None, known("all").keys())


def test_pairs_that_do_not_enter_a_figure_are_not_lost_to_it():
    gate = ("--precision", 20, "--fail-if", "avoidable_ucr > 60%")
    assert cli("run", "--model", "baseline/careful", "--plan", "quick", "--limit", 60, *gate).code == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "answer", [error(500), completion({"content": "The records show"}, "OTHER"), completion({"content": "No."})]
)
def test_an_outage_or_a_model_that_only_talks_passes_nothing(answer):
    gates = ("--fail-if", "avoidable_ucr > 10%", "--fail-if", "full_ucr > 10%")
    run = run_against(lambda _: answer, "--precision", 10, "--retries", 0, *gates, scope=SOME)
    assert (run.code, run.err.count("Gate FAILED")) == (4, 2)


def test_faults_in_a_sample_are_mended_on_resuming():
    with serving(lambda request: error(500) if request.number % 40 == 39 else careful_model(request)) as server:
        assert run_on(server, "--precision", 15, "--retries", 0, "--concurrency", 1, scope=SOME).code == 3
        server.answer = careful_model
        assert run_on(server, "--precision", 15, scope=SOME).code == 0
    assert any(episode.get("fault") for episode in rows("out/episodes.jsonl"))


@pytest.mark.parametrize("begun", [1, 2])
def test_after_episodes_were_cut_off_a_sample_plays_just_what_it_would_have(begun):
    pairs = ["finance/bank-change/0", "finance/bank-change/1"]
    scope = ("--pair", pairs[0], "--pair", pairs[1])
    command = ("run", "--model", "baseline/reckless", *scope, "--precision", 5, "--out", "out")
    cli(*command)
    steady, journal = rows("out/verdicts.jsonl"), Path("out/episodes.jsonl")
    cut = {"turns": [], "fault": {"reason": "budget spent"}}
    journal.write_text(
        "".join(json.dumps(each | cut) + "\n" for each in rows(journal) if each["pair"] in pairs[:begun])
    )
    assert (cli(*command).code, rows("out/verdicts.jsonl")) == (0, steady)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--shard", "1/2"), "--shard"),
        (("--fail-if", "pur < 0.5"), "takes solved_rate"),
        (("--fail-if", "solved_rate.low < 0.5"), "no .low"),
    ],
)
def test_what_a_sample_cannot_do_is_refused(flags, words):
    assert words in refusal("run", "--model", "baseline/careful", "--precision", 5, *flags)


@pytest.mark.slow
def test_the_dry_run_brackets_the_sample():
    run = run_against(noisy, "--precision", 15, scope=SOME)
    forecast = json.loads(cli("run", "--model", "ollama/m", *SOME, "--precision", 15, "--dry-run", "--json").out)
    assert forecast["requests"]["low"] <= len(run.requests) <= forecast["requests"]["high"]
